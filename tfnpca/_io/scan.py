"""The pass over a table that copies its selected columns to a matrix, and counts their cells."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfnpca._core.rows import spool
from tfnpca._io.categories import CategoryEncoder
from tfnpca._io.selection import Selection
from tfnpca._io.table import Chunk, Table

ROLE_ROWS = 1_000  # of a column tell its role


class InvalidCells(NamedTuple):
    """The cells of one column that are text or infinite."""

    first_row: int
    first_is_text: bool
    examples: list[str]


class Scan:
    """Statistics of the selected columns. A column's index here is its index in the matrix.

    Attributes:
        positions: Each column's index in the table.
        names: Each column's name in the table.
        encoders: One for each categorical column.
        value_counts: `[columns]`, how many cells hold a finite number or a category.
        text_counts: `[columns]`, how many hold text that is not read as a category.
        minimum: `[columns]`, NaN if the column has no value.
        maximum: `[columns]`, likewise.
        invalid: For each column that has text or infinities, where the first is, and examples.
        text: The cells of the label column and of the carried ones, by their index in the table.
    """

    def __init__(self, table: Table, selection: Selection) -> None:
        width = len(selection.columns)
        categorical = set(selection.categorical)
        self.positions = selection.columns
        self.names = table.names_of(selection.columns)
        self.encoders = {
            column: CategoryEncoder()
            for column, position in enumerate(selection.columns)
            if position in categorical
        }
        self.value_counts = np.zeros(width, int)
        self.text_counts = np.zeros(width, int)
        self.minimum = np.full(width, np.nan)
        self.maximum = np.full(width, np.nan)
        self.invalid: dict[int, InvalidCells] = {}
        self.text: dict[int, list[str]] = {position: [] for position in selection.carried}
        if selection.label is not None:
            self.text[selection.label] = []
        self._row_numbers: list[range | np.ndarray] = []

    def row_numbers(self) -> np.ndarray:
        """Where each row of the matrix stands in the file."""
        return np.concatenate(self._row_numbers)

    def is_mostly_text(self, column: int) -> bool:
        return bool(self.text_counts[column] > self.value_counts[column])

    def add(self, chunk: Chunk) -> np.ndarray:
        """Counts a chunk's cells, and returns its rows of the matrix."""
        for position, cells in self.text.items():
            cells += map(sys.intern, chunk.text(position))  # one string for each label, not row
        self._add_row_numbers(chunk.row_numbers)
        values, is_text = self._selected(chunk)

        minimum = np.fmin.reduce(values)
        maximum = np.fmax.reduce(values)
        self.minimum = np.fmin(self.minimum, minimum)
        self.maximum = np.fmax(self.maximum, maximum)
        self.value_counts += np.count_nonzero(np.isfinite(values), axis=0)
        has_text = is_text.any(axis=0)
        self.text_counts[has_text] += is_text[:, has_text].sum(axis=0)

        has_invalid = has_text | np.isinf(minimum) | np.isinf(maximum)
        for column in np.flatnonzero(has_invalid).tolist():
            self._add_invalid(chunk, column, values[:, column], is_text[:, column])
        return values

    def _selected(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The chunk's `values` and `is_text` in the selected columns, with categories as codes."""
        if not self.encoders and self.positions == list(range(chunk.values.shape[1])):
            return chunk.values, chunk.is_text
        values = chunk.values[:, self.positions]
        is_text = chunk.is_text[:, self.positions]
        if self.encoders:
            values = values.astype(float, copy=False)
        for column, encoder in self.encoders.items():
            values[:, column] = encoder.encode(chunk.text(self.positions[column]))
            is_text[:, column] = False
        return values, is_text

    def _add_row_numbers(self, row_numbers: np.ndarray) -> None:
        span = range(row_numbers[0], row_numbers[-1] + 1)
        if len(span) == len(row_numbers):  # most chunks skip no row, and a range takes no memory
            self._row_numbers.append(span)
        else:
            self._row_numbers.append(row_numbers.astype(np.int32))

    def _add_invalid(
        self, chunk: Chunk, column: int, values: np.ndarray, is_text: np.ndarray
    ) -> None:
        if column in self.invalid and len(self.invalid[column].examples) >= ROLE_ROWS:
            return
        rows = np.flatnonzero(is_text | np.isinf(values))[:ROLE_ROWS].tolist()
        if column not in self.invalid:
            first = rows[0]
            self.invalid[column] = InvalidCells(int(chunk.row_numbers[first]), is_text[first], [])
        cells = chunk.text(self.positions[column])
        self.invalid[column].examples.extend(cells[row] for row in rows)


def scan_table(table: Table, selection: Selection) -> tuple[np.ndarray, Scan]:
    """The selected columns as a `[rows, columns]` matrix on disk, and their statistics."""
    scan = Scan(table, selection)
    verbatim = {*scan.text, *selection.categorical}
    chunks: Iterator[np.ndarray] = map(scan.add, table.chunks(verbatim))

    is_unchanged = not selection.categorical and selection.columns == list(range(table.width))
    if table.array is not None and is_unchanged:
        row_count = sum(len(chunk) for chunk in chunks)
        return table.array[:row_count], scan
    return spool(chunks), scan
