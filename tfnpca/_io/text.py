"""Delimited text: finds the encoding and the separator, and leaves the parsing to `csv`."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from tfnpca._errors import InputError
from tfnpca._io.layout import Line, sheet_of
from tfnpca._io.numbers import is_number
from tfnpca._io.table import Reading, Sheet

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _decodes(path: Path, encoding: str) -> bool:
    try:
        with path.open(encoding=encoding) as file:
            while file.read(2**20):
                pass
    except UnicodeError:
        return False
    return True


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    candidates = [encoding for mark, encoding in _MARKS if head.startswith(mark)][:1]
    if not candidates and b"\0" not in head:
        candidates = ["utf-8-sig", "cp1252", "latin-1"]
    elif not candidates and 0.4 * len(head) < max(head[::2].count(0), head[1::2].count(0)):
        candidates = ["utf-16-le" if head[0] else "utf-16-be"]
    for encoding in candidates:
        if _decodes(path, encoding):
            return encoding
    raise InputError(
        "This is not text. The formats are CSV, TSV, space-separated text, Parquet, xlsx, npy, "
        "npz and a folder of images."
    )


def _split(lines: Iterable[str], separator: str) -> Iterator[Line]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Row {start} cannot be read ({error}). Look for a stray quote."
        ) from error


def _fit(lines: list[str], separator: str) -> tuple[bool, float]:
    """Whether this separator gives all rows one width, and how well it isolates their numbers."""
    rows = [cells for _, cells in _split(lines, separator) if any(cells)]
    last = rows[-50:]
    width, count = Counter(map(len, last)).most_common(1)[0] if rows else (1, 0)
    if width == 1:
        return False, 0.0
    cells = [cell.strip() for row in last if len(row) == width for cell in row[:200]]

    def digits(some: Iterable[str]) -> int:
        return sum(map(str.isdigit, "".join(some)))

    share = digits(filter(is_number, cells)) / max(digits(cells), 1)
    return share > 0 and all(len(row) == width for row in rows), count / len(last) * (0.01 + share)


def _separator(lines: list[str]) -> str:
    # Commas and spaces also occur inside numbers, so the others come first and win a tie.
    fits = {separator: _fit(lines, separator) for separator in "\t;|, "}
    # One width throughout, header included, is strong evidence; only a title spoils it.
    return max(fits, key=lambda separator: fits[separator][1] + fits[separator][0] * 0.9)


def open_text(path: Path, reading: Reading) -> Sheet:
    encoding = _encoding(path)

    def lines() -> Iterator[str]:
        with path.open(encoding=encoding, newline="") as file:
            yield from (line.rstrip("\x1a") for line in file)  # DOS ends a file with Ctrl-Z

    head = list(islice(lines(), 200))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    separator = declared[1] if declared else _separator(head)
    filled = [line.strip() for line in head if line.strip()]
    pairs = len(filled) > 1 and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in filled[1:])
    if separator == "," and pairs and reading.decimal == "comma":
        separator = "\t"
    elif separator == "," and pairs and "," not in filled[0] and not reading.decimal:
        raise InputError(
            f"{filled[1]!r} could be two columns, or one with a decimal comma. Name the decimal "
            "mark with --decimal=point or --decimal=comma."
        )
    rows = islice(_split(lines(), separator), bool(declared), None)
    sheet = sheet_of(_whole_rows(rows), reading, semicolons=separator == ";")
    if encoding in ("cp1252", "latin-1"):
        sheet.notes.append(f"The text is not UTF-8, and was read as {encoding}.")
    return sheet


def _whole_rows(rows: Iterable[Line]) -> Iterator[Line]:
    """A quote that never closes would swallow the rows below it into one cell."""
    for number, cells in rows:
        for cell in cells:
            if "\n" in cell and len(cells) > 1:
                inner = cell.splitlines()[1:]
                if any(
                    len(re.findall(r"[,;\t|]", line)) >= max(len(cells) - 1, 2) for line in inner
                ):
                    raise InputError(f"Row {number} opens a quote that runs into the rows below.")
        yield number, cells
