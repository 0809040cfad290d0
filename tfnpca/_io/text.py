"""Delimited text and ARFF. Arrow parses blocks of even rows, and `csv` any others."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice, takewhile
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from tfnpca._errors import InputError
from tfnpca._io.layout import Line, block_of, data_chunks, sheet_of
from tfnpca._io.numbers import CHOOSE, Block, Form, is_number
from tfnpca._io.table import Chunk, Reading, Sheet

_BLOCK = 2**21  # characters
_LONG = 50_000  # characters in a line
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 latin-1"
_ENDS = "\ufeff\x1a"  # a byte order mark, and the Ctrl-Z with which DOS ends a file
_NOT_UTF = "The text is not UTF-8, and was read as {} (see --encoding)."
_NULLS = ("NA", "nan", "NaN", "?")
_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(numeric|real|int|{)?""")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        pieces = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        telling = next((p for p in pieces if not p.isascii() or b"\0" in p), b"\n")
    if not (found := chardet.detect(telling, include_encodings=_ENCODINGS.split())["encoding"]):
        raise InputError("This is not text, or it needs --encoding. --help lists the formats.")
    return found


def _split(lines: Iterable[str], mark: str, quote: str = '"', first: int = 1) -> Iterator[Line]:
    lines = (line.replace("\t", " ").strip() + "\n" for line in lines) if mark == " " else lines
    lines, number = (line.strip(_ENDS) for line in lines), first
    reader = csv.reader(lines, delimiter=mark, quotechar=quote, skipinitialspace=True)
    try:
        for cells in reader:
            yield number, list(map(str.strip, cells))
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"Row {number} is unreadable ({error}). Look for a quote.") from error


def _even(text: str, mark: str, quote: str, form: Form) -> list[pa.Array]:
    """The columns, if each line is one row and all are equally long. Otherwise none."""
    loose = [f"{mark} {quote}"] * (quote in text) + ["  ", "\t", "\n ", " \n"] * (mark == " ")
    last = text[text.rfind("\n", 0, -1) + 1 :]
    if last.count(quote) % 2 or text[0] == " " == mark or any(gap in text for gap in loose):
        return []
    data, width, point = text.encode(), form.width, "," if form.decimal == "comma" else "."
    rows = np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    types = {f"f{j}": "string" for j in range(width)} | {f"f{j}": "double" for j in form.floats}
    reading = ReadOptions(use_threads=False, block_size=2**30, autogenerate_column_names=True)
    parsing = ParseOptions(delimiter=mark, quote_char=quote, ignore_empty_lines=False)
    converting = ConvertOptions(column_types=types, null_values=["", *_NULLS], decimal_point=point)
    with suppress(pa.ArrowInvalid):
        table = read_csv(pa.py_buffer(data), reading, parsing, converting).combine_chunks()
        columns = [column.chunk(0) for column in table.columns]
        spare = sum(column.null_count == rows for column in columns[width:])
        if table.shape != (rows, width + spare):
            return []
        bare = form.floats and pc.coalesce(*(columns[j] for j in form.floats)).null_count
        if not (bare and any(word in text for word in _NULLS)):  # or NA,NA would pass for blank
            return columns[:width]
    return _even(text, mark, quote, form._replace(floats=())) if form.floats else []


def _blocks(path: Path, code: str, mark: str, quote: str, form: Form) -> Iterator[Block]:
    start, size = form.start, _BLOCK * min(1 + form.width // 256, 8)  # a column has a fixed cost
    with path.open(encoding=code) as file:
        deque(islice(file, start - 1), 0)
        while text := (file.read(size) + file.readline()).strip(_ENDS):
            if columns := _even(text, mark, quote, form):
                yield Block(np.arange(start, start := start + len(columns[0])), columns)
                continue
            rest, numbers, lines = io.StringIO(text), count(start), []
            source = (line for line, _ in zip(chain(rest, file), numbers, strict=False))
            for number, cells in _split(source, mark, quote, start):
                least = 1 if len(cells) < form.width else max(form.width - 1, 2)
                inner = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
                if any(line.count(mark) >= least for line in inner):
                    raise InputError(f"Row {number} opens a quote that runs into the rows below.")
                lines.append((number, cells))
                if rest.tell() == len(text):  # a quoted cell may have run on, into `file`
                    break
            yield block_of(lines, form.width)
            start = next(numbers)


def _fit(head: list[str], mark: str) -> float:
    """How well this separator gives all rows one width, and isolates their numbers."""
    if max(map(len, head), default=0) > _LONG:  # with a wrong mark, `csv` would refuse the cell
        starts = (line[:_LONG].split(mark.strip(" ") or None, 1000)[:1000] for line in head)
        head = [mark.join(cells) for cells in starts]
    last = (rows := [cells for _, cells in _split(head, mark) if any(cells)])[-50:]
    width, even = Counter(map(len, last)).most_common(1)[0] if rows else (1, 0)
    cells = [cell for row in last if len(row) == width for cell in row[:100]]
    digits = [sum(map(str.isdigit, "".join(some))) for some in (filter(is_number, cells), cells)]
    share = digits[0] / max(digits[1], 1)
    # One width throughout, header included, is strong evidence; only a title spoils it.
    throughout = share > 0 and all(len(row) == width for row in rows)
    return even / len(last) * (0.01 + share) + 0.9 * throughout if width > 1 else 0


def _separator(head: list[str], decimal: str | None, notes: list[str]) -> str:
    filled = [line.strip() for line in head if line.strip()]
    numeric = [line for line in filled if re.search(r"\d", line)]
    spaced = any(" " in line or "\t\t" in line for line in numeric[len(numeric) // 2 :])
    mark = max(
        "\t;|," + " " * spaced, key=partial(_fit, head)
    )  # the last two also occur in numbers
    pairs = [line for line in numeric if re.fullmatch(r"-?\d+(,\d+)?", line)]
    if mark != "," or 2 * len(pairs) <= len(numeric) or decimal == "point":
        return mark
    doubt = f"{pairs[0]!r} could be two columns, or one with a fraction. {CHOOSE}"
    if not decimal and "," not in filled[max(filled.index(pairs[0]) - 1, 0)]:
        raise InputError(doubt)
    notes += [doubt] if not decimal and filled[0] == pairs[0] else []  # no header tells
    return "\t" if decimal else mark


def open_text(path: Path, reading: Reading) -> Sheet:
    code, skip = reading.encoding or _encoding(path), reading.skip_rows
    notes = [] if reading.encoding or re.match("(?i)utf|ascii", code) else [_NOT_UTF.format(code)]
    with path.open(encoding=code) as file:
        head = [line.strip(_ENDS) for line in islice(file, skip, skip + 200)]
        declared = re.findall(r'^"?sep=(.)"?\s*$', "".join(head[:1]))
        mark = reading.separator or "".join(declared) or _separator(head, reading.decimal, notes)
        lines = islice(_split(chain(head, file), mark, first=skip + 1), len(declared), None)
        blocks = partial(_blocks, path, code, mark, '"')
        return sheet_of(lines, blocks, replace(reading, separator=mark), notes)


def open_arff(path: Path, reading: Reading) -> Sheet:
    """Weka's format: declarations, then CSV. Only what is declared a number is read as one."""
    with path.open(encoding=(code := reading.encoding or _encoding(path))) as file:
        head = list(takewhile(lambda line: line.strip().lower() != "@data", file))
        data = "".join(line for line in islice(file, 200) if line[0] != "%").lstrip()
    if not (declared := _ATTRIBUTE.findall("".join(head))) or data[:1] in "{":
        raise InputError("This is not ARFF with @attribute lines and dense rows below @data.")
    quote = '"' if re.search('(?m)(^|,) *"', data) else "'"
    form, names = Form(len(head) + 2, len(declared)), [name.strip("'\"") for name, _ in declared]
    labels = np.array([kind.lower() not in ("numeric", "real", "int") for _, kind in declared])

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        blocks = _blocks(path, code, reading.separator or ",", quote, form)
        for chunk in data_chunks(blocks, "point", sheet, summaries=reading.summaries):
            is_text = chunk.is_text | labels & ~np.isnan(chunk.values)
            yield chunk._replace(values=np.where(labels, np.nan, chunk.values), is_text=is_text)

    nominal = {j: True for j, (_, kind) in enumerate(declared) if kind == "{"}
    sheet = Sheet(names, chunks, header=names, declared=nominal, separator=",")
    return sheet
