"""Blocks of rows whose cells are still text, and how one is parsed into a `Chunk` of a table."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._core.errors import InputError
from tfnpca._core.names import plain
from tfnpca._io.parsing.numbers import (
    MISSING_SIGNS,
    MISSING_WORDS,
    NumberFormat,
    cleaned,
    is_number,
    parse_numbers,
)
from tfnpca._io.parsing.rows import Row, preview
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk

REMARK_START = re.compile(
    r"(?i)#(?!n/a|[a-z/0]+[!?])"  # a comment, but not a spreadsheet's error such as #DIV/0!
    r"|[%*]|```"
    r"|[^\W\d][\w ]*:( |$)"  # a caption such as "Source: ..."
)


class BlockRequest(NamedTuple):
    """Which rows of a file to give as blocks, and how.

    Attributes:
        first_row: The number of the row to start at.
        width: The number of columns.
        float_columns: Those that may come already parsed, which is faster.
        number_format: What to parse them with.
        size: About how many characters a block of a text file has, or 0 for what reads fastest.
    """

    first_row: int
    width: int
    float_columns: Sequence[int] = ()
    number_format: NumberFormat = NumberFormat()
    size: int = 0


class Block(NamedTuple):
    """Consecutive rows of one width.

    Attributes:
        row_numbers: `[rows]`.
        columns: Strings or, where the request allowed it, floats.
        stored_numbers: Only for a workbook: `[columns, rows]`, with the cells that it stores as
            numbers, and NaN elsewhere. Their text is never parsed.
    """

    row_numbers: np.ndarray
    columns: list[pa.Array]
    stored_numbers: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: list[Row], width: int, settings: ReadSettings) -> "Block":
        """Of rows of any length, but for those that the user drops."""
        row_numbers = np.array([row.number for row in rows], int)
        keep = settings.keeps(row_numbers)
        cells = [_fitted_to_width(row, width) for row in compress(rows, keep)]
        columns = zip(*cells, strict=True) if cells else [()] * width
        return cls(row_numbers[keep], [pa.array(column, pa.string()) for column in columns])

    @property
    def height(self) -> int:
        return len(self.row_numbers)

    def only(self, keep: np.ndarray) -> "Block":
        """The rows that the mask `keep` marks."""
        if keep.all():
            return self
        columns = [column.filter(keep) for column in self.columns]
        stored = None if self.stored_numbers is None else self.stored_numbers[:, keep]
        return Block(self.row_numbers[keep], columns, stored)

    def head(self, count: int) -> "Block":
        columns = [column[:count] for column in self.columns]
        stored = None if self.stored_numbers is None else self.stored_numbers[:, :count]
        return Block(self.row_numbers[:count], columns, stored)

    def row(self, position: int) -> Row:
        cells = [plain(column[position].as_py()).strip() for column in self.columns]
        return Row(int(self.row_numbers[position]), cells)

    def cells_to_parse(self, columns: list[int], marks: Sequence[str]) -> pa.Array:
        """These columns, cleaned and end to end, since Arrow compiles a pattern for each call."""
        cells = pa.concat_arrays([self.columns[column] for column in columns])
        if self.stored_numbers is not None:
            cells = pc.if_else(np.isnan(self.stored_numbers[columns]).ravel(), cells, "")
        return cleaned(cells, marks)

    def parse(self, number_format: NumberFormat) -> Chunk:
        values = np.empty((len(self.columns), self.height))
        is_text = np.zeros(values.shape, bool)
        unparsed = []
        for column, cells in enumerate(self.columns):
            if cells.type == pa.string():
                unparsed.append(column)
            else:
                values[column] = cells.to_numpy(zero_copy_only=False)
        if unparsed:
            parsed_values, parsed_is_text = self._parse_strings(unparsed, number_format)
            values[unparsed] = parsed_values.reshape(len(unparsed), -1)
            is_text[unparsed] = parsed_is_text.reshape(len(unparsed), -1)
        if self.stored_numbers is not None:
            values = np.fmax(values, self.stored_numbers)  # whichever is not NaN

        def text(column: int) -> list[str]:
            missing = list(MISSING_WORDS)
            if column in number_format.numeric_columns:
                missing += MISSING_SIGNS
            cells = as_strings(self.columns[column])
            is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(missing))
            return pc.if_else(is_missing, "", cells).to_pylist()

        return Chunk(self.row_numbers, values.T, is_text.T, text, self.columns.__getitem__)

    def _parse_strings(
        self, columns: list[int], number_format: NumberFormat
    ) -> tuple[np.ndarray, np.ndarray]:
        has_numeric_columns = not set(columns).isdisjoint(number_format.numeric_columns)
        if has_numeric_columns or self.stored_numbers is not None:
            cells = self.cells_to_parse(columns, number_format.marks)
            return parse_numbers(cells, number_format.decimal)
        # Words repeat, so each distinct one is tried only once.
        encoded = pa.concat_arrays([self.columns[column] for column in columns]).dictionary_encode()
        distinct = cleaned(encoded.dictionary, number_format.marks)
        values, is_text = parse_numbers(distinct, number_format.decimal)
        indices = encoded.indices.to_numpy()
        return values[indices], is_text[indices]


def as_strings(cells: pa.Array) -> pa.Array:
    """A block's column as strings, with no nulls, and no spaces around them."""
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))


def _fitted_to_width(row: Row, width: int) -> list[str]:
    """Pads a short row. A remark that was split at its commas is joined into the first cell."""
    cells = row.cells
    is_long = len(cells) > width and row.length > width
    is_short = 0 < len(cells) < width
    if (is_long or is_short) and _is_remark(cells, is_long):
        cells = [" ".join(cell.strip() for cell in cells)]
    elif is_long:
        raise InputError(
            f"Row {row.number} has {row.length} cells, and the table has {width} columns. "
            f"{preview([row])} Mend it, or use --drop-rows={row.number}, --separator, "
            "--skip-rows or --row-names=yes."
        )
    return cells[:width] + [""] * (width - len(cells))


def _is_remark(cells: list[str], is_long: bool) -> bool:
    """For a row of the wrong length. Numbers after an identifier such as `#31` are data."""
    first = cells[0].strip()
    if not REMARK_START.match(first):
        return False
    is_mostly_numbers = 2 * sum(is_number(cell.strip()) for cell in cells) > len(cells)
    return is_long or first[-1] in "#%*:" or not is_mostly_numbers
