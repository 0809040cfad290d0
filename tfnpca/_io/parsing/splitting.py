"""Splits lines of delimited text into cells, with Arrow's CSV parser.

`split_uniform` is the fast way, for the usual text in which each line is a row of one width. Its
cells never become Python objects. `split_rows` takes any text.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from tfnpca._io.parsing.blocks import Block, BlockRequest
from tfnpca._io.parsing.lines import last_line
from tfnpca._io.parsing.rows import Row

_WHOLE_TEXT = 2**30  # as Arrow's block size, so that it never has to find a row's end
_ARROW_NULLS = ("NA", "nan", "NaN", "?")  # the marks of a missing number that Arrow is told of
_QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"'
_END_MARKER = "end of text"  # added as a last line, which is a row unless a quote is still open


class SplitText(NamedTuple):
    rows: list[Row]
    ends_in_quotes: bool  # whether the text ended within a quoted cell of the last row


def split_uniform(text: str, separator: str, first_row: int, request: BlockRequest) -> Block | None:
    """A block, or None unless each line is empty or is a row of `request.width` cells."""
    last = last_line(text)
    if last.count('"') % 2:  # a quoted cell may run on
        return None
    content = text.encode()
    if _is_padded(content, separator):
        content = _without_padding(text, separator).encode()
    ends_in_separator = last.count(separator) == request.width and last.endswith(f"{separator}\n")
    width = request.width + 1 if ends_in_separator else request.width
    all_text = request._replace(float_columns=())

    try:
        table = _read_csv(content, separator, width, _conversion(request, width)).combine_chunks()
    except pa.ArrowInvalid:
        if request.float_columns:  # perhaps only a number was one that Arrow cannot parse
            return split_uniform(text, separator, first_row, all_text)
        return None
    line_ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    if len(table) != len(line_ends):  # a quoted cell has several lines
        return None
    columns = [column.chunk(0) for column in table.columns]
    if ends_in_separator:
        extra_cells = columns.pop()
        if pc.max(pc.binary_length(extra_cells)).as_py():
            return None

    is_not_empty = np.diff(line_ends, prepend=-1) > 1
    block = Block(first_row + np.arange(len(line_ends)), columns).only(is_not_empty)
    # As floats, a row of NA,NA could not be told from a blank row.
    floats = [block.columns[column] for column in request.float_columns]
    if _has_row_of_nulls(floats) and any(null in text for null in _ARROW_NULLS):
        return split_uniform(text, separator, first_row, all_text)
    return block


def _conversion(request: BlockRequest, width: int) -> ConvertOptions:
    types = {str(column): pa.string() for column in range(width)}
    types |= {str(column): pa.float64() for column in request.float_columns}
    return ConvertOptions(
        column_types=types,
        null_values=["", *_ARROW_NULLS],
        decimal_point="," if request.number_format.decimal == "comma" else ".",
    )


def _has_row_of_nulls(columns: list[pa.Array]) -> bool:
    if not columns or not all(column.null_count for column in columns):
        return False
    return pc.coalesce(*columns).null_count > 0


def split_rows(
    text: str, separator: str, first_row: int = 1, check_width: Callable[[int], None] | None = None
) -> SplitText:
    """Rows of any length, numbered by their lines from `first_row`. An empty line is no row.

    `check_width` is given the length of the longest row, before its cells are made.
    """
    if _is_padded(text.encode(), separator):
        text = _without_padding(text, separator)
    end_marker = _END_MARKER.replace(separator, "")
    text += end_marker + "\n"
    records = _read_records(text, separator, check_width)
    ends_in_quotes = records[-1] != [end_marker]
    if not ends_in_quotes:
        records.pop()

    lines = text.split("\n")
    rows = []
    offset = 0
    for cells in records:
        if lines[offset].strip(" "):
            rows.append(Row(first_row + offset, cells))
        offset += 1 + "".join(cells).count("\n")
    return SplitText(rows, ends_in_quotes)


def _read_records(
    text: str, separator: str, check_width: Callable[[int], None] | None
) -> list[list[str]]:
    """The cells of each record, in order.

    Arrow takes records of one width at a time, and reports each that it skips, with its width. So
    one call for a width of 1 sorts them by width, and then there is one call for each width.
    """
    skipped_by_width: dict[int, list[InvalidRow]] = defaultdict(list)

    def set_aside(record: InvalidRow) -> str:
        skipped_by_width[record.actual_columns].append(record)
        return "skip"

    single_cells = _read_csv(text.encode(), separator, 1, on_other_width=set_aside)[0].to_pylist()
    if check_width:
        check_width(max(skipped_by_width, default=1))

    cells_by_number: dict[int, list[str]] = {}
    for width, records in skipped_by_width.items():
        content = "".join(f"{record.text}\n" for record in records).encode()
        table = _read_csv(content, separator, width)
        by_column = pa.concat_arrays([column.chunk(0) for column in table.columns]).to_pylist()
        for i, record in enumerate(records):
            cells_by_number[record.number] = by_column[i :: len(records)]

    count = len(single_cells) + len(cells_by_number)
    singles = iter(single_cells)
    return [cells_by_number.get(number) or [next(singles)] for number in range(1, count + 1)]


def _read_csv(
    content: bytes,
    separator: str,
    width: int,
    conversion: ConvertOptions | None = None,
    on_other_width: Callable[[InvalidRow], str] | None = None,
) -> pa.Table:
    """The records that have `width` cells, as strings unless `conversion` says otherwise."""
    names = [str(column) for column in range(width)]
    return read_csv(
        pa.py_buffer(content),
        ReadOptions(use_threads=False, block_size=_WHOLE_TEXT, column_names=names),
        ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=on_other_width
        ),
        conversion or ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _is_padded(content: bytes, separator: str) -> bool:
    """Whether spaces align the cells, or may stand before a cell's opening quote."""
    if separator != " ":
        return b'"' in content and f"{separator} ".encode() in content and b' "' in content
    is_space = np.frombuffer(content, np.uint8) <= ord(" ")
    return bool(is_space[0] or b"\t" in content or (is_space[1:] & is_space[:-1]).any())


def _without_padding(text: str, separator: str) -> str:
    """Removes those spaces, which Arrow would take for cells or for part of one."""
    if separator != " ":
        return re.sub(rf"(?m)(^|{re.escape(separator)}) *({_QUOTED_CELL})", r"\1\2", text)
    text = text.replace("\t", " ")
    if '"' not in text:  # then splitting is enough
        return "\n".join(" ".join(filter(None, line.split(" "))) for line in text.split("\n"))
    # Keep each quoted cell, drop the spaces at a line's ends, and keep one of each other run.
    return re.sub(rf"(?m)((?<!\S){_QUOTED_CELL})|^ +| +$|( ) *", r"\1\2", text)
