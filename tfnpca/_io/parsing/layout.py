"""Makes a `Table` of the rows of a text file or a sheet. Its first rows decide its layout."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._io.parsing.blocks import Block, BlockRequest
from tfnpca._io.parsing.body import data_chunks
from tfnpca._io.parsing.column_names import table_with_header, table_without_header
from tfnpca._io.parsing.decimal_mark import detect_decimal_mark
from tfnpca._io.parsing.header import has_header
from tfnpca._io.parsing.numbers import NumberFormat, in_brackets, is_number, is_text, without_marks
from tfnpca._io.parsing.row_types import RowTypes, columns_that_are
from tfnpca._io.parsing.rows import Row
from tfnpca._io.parsing.titles import without_titles
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table


class _Step(NamedTuple):
    rows: int
    cells: int


@dataclass(frozen=True)
class SampleSizes:
    """How much of a file decides its layout: 200 rows, or fewer of a wide table.

    Attributes:
        min_rows: These are always read.
        steps: Each adds this many rows, or as many as hold this many cells if that is fewer.
        decimal_characters: The size of the block in which the decimal mark is looked for.
    """

    min_rows: int = 16
    steps: tuple[_Step, ...] = (_Step(rows=34, cells=200_000), _Step(rows=150, cells=20_000))
    decimal_characters: int = 2**21


SAMPLE_SIZES = SampleSizes()


def find_table(
    rows: Iterable[Row],
    read_blocks: Callable[[BlockRequest], Iterator[Block]],
    settings: ReadSettings,
    notes: list[str],
) -> Table:
    """Finds the table's first row, its names and its decimal mark.

    Args:
        rows: The file's rows from the top. Only the first few hundred are taken.
        read_blocks: Starts a pass over the file, for the table's chunks.
        settings: With the separator, if the file has one.
        notes: The notes so far, which become the table's.
    """
    sample, blank_rows = _read_sample(rows, settings)
    sample = _in_plain_spelling(sample, settings)
    types = RowTypes.learn(sample[len(sample) // 2 :])  # titles and headers stand above these
    table, body = _read_header(without_titles(sample, types, settings, notes), settings, notes)

    first_row = _first_row(body, sample, blank_rows)
    numeric = {column for column in columns_that_are(is_number, body) if column < table.width}
    to_parse = numeric - _dropped_columns(table, settings)
    decimal = settings.decimal
    if not decimal and to_parse:
        request = BlockRequest(first_row, table.width, size=SAMPLE_SIZES.decimal_characters)
        first_block = next(block for block in read_blocks(request) if block.height)
        decimal = detect_decimal_mark(first_block, sorted(to_parse), settings, notes)
    number_format = NumberFormat(decimal, numeric, settings.strip_marks)
    captioned_rows = _captioned_rows(body, types)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        float_columns = sorted(to_parse.difference(verbatim))
        blocks = read_blocks(BlockRequest(first_row, table.width, float_columns, number_format))
        return data_chunks(blocks, number_format, table, settings, captioned_rows)

    return replace(table, chunks=chunks, separator=settings.separator, decimal=decimal)


def _read_sample(rows: Iterable[Row], settings: ReadSettings) -> tuple[list[Row], list[int]]:
    """The first rows that hold anything, and the numbers of the blank ones among them."""
    blank_rows = []

    def nonblank_rows() -> Iterator[Row]:
        for row in rows:
            is_dropped = not settings.keeps(np.array([row.number]))[0]
            if row.number <= settings.skip_rows or is_dropped:
                continue
            cells = [cell.strip() for cell in row.cells]
            if any(cells):
                yield Row(row.number, cells)
            else:
                blank_rows.append(row.number)

    remaining = nonblank_rows()
    sample = list(islice(remaining, SAMPLE_SIZES.min_rows))
    if not sample:
        raise InputError("The file has no rows.")
    for step in SAMPLE_SIZES.steps:
        width = len(sample[-1].cells)
        sample += islice(remaining, min(step.rows, step.cells // width))
    return sample, blank_rows


def _in_plain_spelling(sample: list[Row], settings: ReadSettings) -> list[Row]:
    """Applies `--strip-marks` and `--na-values`, and writes an accountant's (5) as -5."""
    na_words = {value for value in settings.na_values or () if is_text(value)}
    # Only the lower half counts, since right below the names (1) and (2) number the columns.
    lower_half = sample[len(sample) // 2 :]
    uses_brackets = any(in_brackets(cell) for row in lower_half for cell in row.cells)
    if not (na_words or uses_brackets or settings.strip_marks):
        return sample

    def respelled(cell: str) -> str:
        unmarked = without_marks(cell, settings.strip_marks)
        if uses_brackets and in_brackets(unmarked):
            return f"-{unmarked[1:-1]}"
        return "NA" if cell in na_words else unmarked

    return [Row(row.number, [respelled(cell) for cell in row.cells]) for row in sample]


def _read_header(
    rows: list[Row], settings: ReadSettings, notes: list[str]
) -> tuple[Table, list[Row]]:
    """A table with its columns' names, and the rows that are data."""
    if not has_header(rows, settings, notes):
        return table_without_header(rows, notes), rows
    header, *body = rows
    if not body:
        raise InputError("The file has no rows below its header.")
    return table_with_header(header, body, settings, notes), body


def _first_row(body: list[Row], sample: list[Row], blank_rows: list[int]) -> int:
    """The number of the first row of data. Blank rows between it and the header count as data."""
    first = body[0].number
    above = max((row.number for row in sample if row.number < first), default=first)
    return min((number for number in blank_rows if above < number < first), default=first)


def _dropped_columns(table: Table, settings: ReadSettings) -> set[int]:
    if settings.transpose:  # then --drop-columns names rows of the file too
        return set()
    without_notes = Table(table.names)  # selecting the columns will write them
    return {without_notes.locate(key) for key in settings.drop_columns}


def _captioned_rows(body: list[Row], types: RowTypes) -> list[int]:
    """The numbers of the first rows, if only their numeric cells look like data."""

    def is_captioned(row: Row) -> bool:
        return types.has_caption(row) and types.count_numbers(row) > 0

    upper_half = body[: len(body) // 2]
    return [row.number for row in takewhile(is_captioned, upper_half)]
