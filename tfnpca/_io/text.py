"""Delimited text and ARFF. Arrow parses blocks of even rows, and `csv` any others."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice, takewhile
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from tfnpca._errors import InputError
from tfnpca._io.header import Line
from tfnpca._io.layout import Block, block_of, data_chunks, sheet_of
from tfnpca._io.numbers import CHOOSE, is_number
from tfnpca._io.table import Chunk, Reading, Sheet

_BLOCK = 2**21  # characters
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 latin-1"
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\S+)""")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        pieces = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        telling = next((p for p in pieces if not p.isascii() or b"\0" in p), b"\n")
    found = chardet.detect(
        telling, include_encodings=_ENCODINGS.split(), no_match_encoding="latin-1"
    )
    if found["encoding"] is None:
        formats = "CSV, TSV, ARFF, Parquet, xlsx, npy, npz, gzip, zip and a folder of images"
        raise InputError(f"This is not text, or it needs --encoding. The formats are {formats}.")
    return found["encoding"]


@dataclass(frozen=True)
class _Text:
    path: Path
    encoding: str
    separator: str = ","
    quote: str = '"'

    def split(self, lines: Iterable[str], first: int = 1) -> Iterator[Line]:
        lines = (line.rstrip("\x1a") for line in lines)  # DOS ends a file with Ctrl-Z
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True
        )
        number = first
        try:
            for cells in reader:
                yield number, [cell.strip() for cell in cells]
                number = first + reader.line_num
        except csv.Error as error:
            raise InputError(f"Row {number} is unreadable ({error}). Look for a quote.") from error

    def lines(self) -> Iterator[str]:
        with self.path.open(encoding=self.encoding) as file:
            yield from (line.lstrip("\ufeff") for line in file)

    def _even(self, text: str, rows: int, width: int) -> list[pa.Array] | None:
        """The columns, if each line is one row and all are equally long."""
        last, quote = text[text.rfind("\n", 0, -1) + 1 :], self.quote
        loose = quote in text and (last.count(quote) % 2 or f"{self.separator} {quote}" in text)
        if loose or self.separator == " ":
            return None
        types = {f"f{j}": pa.string() for j in range(width)}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data := text.encode()),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, quote_char=quote, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        even = len(table) == rows and len(columns) >= width
        return (
            columns[:width] if even and all(c.null_count == rows for c in columns[width:]) else None
        )

    def blocks(self, start: int, width: int) -> Iterator[Block]:
        size = _BLOCK * min(1 + width // 256, 8)  # each column of each block has a fixed cost
        with self.path.open(encoding=self.encoding) as file:
            deque(islice(file, start - 1), 0)
            while text := (file.read(size) + file.readline()).strip("\ufeff\x1a"):
                end = start + text.count("\n") + (not text.endswith("\n"))
                if columns := self._even(text, end - start, width):
                    yield Block(np.arange(start, end), columns)
                else:  # a quoted cell may run on past the block, so the file follows it
                    rest, numbers, lines = io.StringIO(text), count(start), []
                    source = (line for line, _ in zip(chain(rest, file), numbers, strict=False))
                    rows = self.split(source, start)
                    while rest.tell() < len(text):
                        lines.append(self._closed(next(rows), width))
                    end = next(numbers)
                    yield block_of(lines, width)
                start = end

    def _closed(self, line: Line, width: int) -> Line:
        """A quote that never closes would swallow the rows below it into one cell."""
        least = 1 if len(line[1]) < width else max(width - 1, 2)
        inner = (part for cell in line[1] for part in cell.split("\n")[1:])
        if "\n" in "".join(line[1]) and any(p.count(self.separator) >= least for p in inner):
            raise InputError(f"Row {line[0]} opens a quote that runs into the rows below.")
        return line


def _fit(text: _Text, head: list[str]) -> float:
    """How well the separator gives all rows one width, and isolates their numbers."""
    rows = [cells for _, cells in text.split(head) if any(cells)]
    last = rows[-50:]
    width, even = Counter(map(len, last)).most_common(1)[0] if rows else (1, 0)
    cells = [cell for row in last if len(row) == width for cell in row[:100]]
    digits = [sum(map(str.isdigit, "".join(some))) for some in (filter(is_number, cells), cells)]
    share = digits[0] / max(digits[1], 1)
    # One width throughout, header included, is strong evidence; only a title spoils it.
    throughout = share > 0 and all(len(row) == width for row in rows)
    return even / len(last) * (0.01 + share) + 0.9 * throughout if width > 1 else 0


def _separator(text: _Text, head: list[str], decimal: str | None) -> str:
    # Commas and spaces also occur inside numbers, so the others come first and win a tie.
    separator = max("\t;|, ", key=lambda mark: _fit(replace(text, separator=mark), head))
    filled = [line.strip() for line in head if line.strip()]
    pairs = len(filled) > 1 and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in filled[1:])
    if separator == "," and pairs and "," not in filled[0] and not decimal:
        raise InputError(f"{filled[1]!r} could be two columns, or one with a fraction. {CHOOSE}")
    return "\t" if separator == "," and pairs and decimal == "comma" else separator


def open_text(path: Path, reading: Reading) -> Sheet:
    text = _Text(path, reading.encoding or _encoding(path))
    head = list(islice(text.lines(), reading.skip_rows, reading.skip_rows + 200))
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', "".join(head[:1])):
        reading = replace(reading, skip_rows=reading.skip_rows + 1)
    separator = reading.separator or (declared and declared[1])
    text = replace(text, separator=separator or _separator(text, head, reading.decimal))
    lines = text.split(islice(text.lines(), reading.skip_rows, None), reading.skip_rows + 1)
    sheet = sheet_of(lines, text.blocks, reading, text.separator)
    if not reading.encoding and not re.match("(?i)utf|ascii", text.encoding):
        sheet.notes.append(f"The text is not UTF-8, and was read as {text.encoding} (--encoding).")
    return sheet


def open_arff(path: Path, reading: Reading) -> Sheet:
    """Weka's format: declarations, then CSV. Only what is declared a number is read as one."""
    text = _Text(path, reading.encoding or _encoding(path), reading.separator or ",")
    lines = text.lines()
    head = list(takewhile(lambda line: line.strip().lower() != "@data", lines))
    declared = [match for line in head if (match := _ATTRIBUTE.match(line))]
    first = [line for line in islice(lines, 200) if line.strip() and line[0] != "%"]
    if not declared or not first or first[0].startswith("{"):
        raise InputError("This is not ARFF with @attribute lines and dense rows below @data.")
    text = replace(text, quote='"' if re.search('(?m)(^|,) *"', "".join(first)) else "'")
    sheet = Sheet([match[1].strip("'\"") for match in declared], ())
    labels = np.array([not re.match("(?i)numeric|real|integer", match[2]) for match in declared])
    chunks = data_chunks(text.blocks(len(head) + 2, len(declared)), "point", [], sheet)
    sheet.chunks = (
        Chunk(rows, np.where(labels, np.nan, values), is_text | labels & ~np.isnan(values), cells)
        for rows, values, is_text, cells in chunks
    )
    return sheet
