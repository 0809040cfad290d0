"""Splits delimited text into cells. Arrow's CSV parser does all of the splitting."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from tfnpca._io.numbers import Block, Form, Line

_WHOLE_TEXT = 2**30  # as Arrow's block size, so that it never has to find a row's end
_NULLS = ("NA", "nan", "NaN", "?")  # the marks of a missing number that Arrow is told of
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_END = "end of text"  # a last line, which is a row of its own unless a quote is still open


class Split(NamedTuple):
    """Rows of any length. If `is_open`, the text ended within a quoted cell of the last one."""

    lines: list[Line]
    is_open: bool


def _parse(
    data: bytes,
    mark: str,
    width: int,
    convert: ConvertOptions | None = None,
    on_other_width: Callable[[InvalidRow], str] | None = None,
) -> pa.Table:
    """The rows that have `width` cells, as text unless `convert` says otherwise."""
    names = list(map(str, range(width)))
    read = ReadOptions(use_threads=False, block_size=_WHOLE_TEXT, column_names=names)
    parse = ParseOptions(
        delimiter=mark, ignore_empty_lines=False, invalid_row_handler=on_other_width
    )
    convert = convert or ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return read_csv(pa.py_buffer(data), read, parse, convert)


def _is_padded(data: bytes, mark: str) -> bool:
    """Whether spaces align the cells, or may stand before a cell's opening quote."""
    if mark != " ":
        return b'"' in data and f"{mark} ".encode() in data and b' "' in data
    is_space = np.frombuffer(data, np.uint8) <= ord(" ")
    return bool(is_space[0] or b"\t" in data or (is_space[1:] & is_space[:-1]).any())


def _unpadded(text: str, mark: str) -> str:
    """Without the spaces that only align the cells. Quoted cells are skipped over."""
    if not _is_padded(text.encode(), mark):
        return text
    if mark != " ":
        return re.sub(rf"(?m)(^|{re.escape(mark)}) *({_QUOTED})", r"\1\2", text)
    if '"' not in text:
        return "\n".join(" ".join(filter(None, line.split(" "))) for line in _spaced_lines(text))
    pattern = rf"(?m)((?<!\S){_QUOTED})|^ +| +$|( ) *"
    return re.sub(pattern, r"\1\2", "\n".join(_spaced_lines(text)))


def _spaced_lines(text: str) -> list[str]:
    return text.replace("\t", " ").split("\n")


def last_line(text: str) -> str:
    return text[text.rfind("\n", 0, -1) + 1 :]


def even_block(text: str, mark: str, first: int, form: Form) -> Block | None:
    """The fast way: if each line is a row of `form.width` cells, they never become objects."""
    data = text.encode()
    last = last_line(text)
    if last.count('"') % 2:  # a quoted cell may run on
        return None
    if _is_padded(data, mark):
        data = _unpadded(text, mark).encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    spare = int(last.count(mark) == form.width and last.endswith(f"{mark}\n"))  # a trailing mark
    types = dict.fromkeys(map(str, range(form.width + spare)), pa.string())
    types |= dict.fromkeys(map(str, form.floats), pa.float64())
    point = "," if form.spelling.decimal == "comma" else "."
    convert = ConvertOptions(column_types=types, null_values=["", *_NULLS], decimal_point=point)
    try:
        table = _parse(data, mark, form.width + spare, convert).combine_chunks()
    except pa.ArrowInvalid:
        return even_block(text, mark, first, form._replace(floats=())) if form.floats else None
    columns = [column.chunk(0) for column in table.columns]
    if len(table) != len(ends) or (spare and pc.max(pc.binary_length(columns.pop())).as_py()):
        return None
    is_row = np.diff(ends, prepend=-1) > 1  # an empty line is none
    block = Block(first + np.arange(len(ends)), columns).only(is_row)
    floats = [block.columns[j] for j in form.floats]
    has_bare_row = (
        floats and all(one.null_count for one in floats) and pc.coalesce(*floats).null_count
    )
    if has_bare_row and any(word in text for word in _NULLS):  # or NA,NA would pass for blank
        return even_block(text, mark, first, form._replace(floats=()))
    return block


def split(
    text: str, mark: str, first: int = 1, check_width: Callable[[int], None] | None = None
) -> Split:
    """The general way. Rows are numbered by their lines, from `first`. An empty line is no row."""
    by_width: dict[int, list[tuple[int, str]]] = defaultdict(list)

    def set_aside(row: InvalidRow) -> str:
        by_width[row.actual_columns].append((row.number, row.text))
        return "skip"

    end = _END.replace(mark, "")
    text = _unpadded(text, mark) + end + "\n"
    # Arrow takes rows of one width at a time, and tells the width of each that it skips.
    single = _parse(text.encode(), mark, 1, on_other_width=set_aside)[0].to_pylist()
    if check_width:
        check_width(max(by_width, default=1))
    records: dict[int, list[str]] = {}
    for width, group in by_width.items():
        table = _parse("\n".join(row for _, row in group).encode() + b"\n", mark, width)
        by_column = pa.concat_arrays([column.chunk(0) for column in table.columns]).to_pylist()
        for i, (number, _) in enumerate(group):
            records[number] = by_column[i :: len(group)]
    count = len(single) + len(records)
    singles = iter(single)
    rows = [records.get(number) or [next(singles)] for number in range(1, count + 1)]
    is_open = rows[-1] != [end]

    raw = text.split("\n")
    lines = []
    number = first
    for row in rows if is_open else rows[:-1]:
        if raw[number - first].strip(" "):
            lines.append((number, row))
        number += 1 + "".join(row).count("\n")
    return Split(lines, is_open)
