"""A table that is open for reading, in the form that every format's reader returns."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain

MAX_LISTED = 50  # names in one note

StoredColumn: TypeAlias = pa.Array | list[object]


class Chunk(NamedTuple):
    """Consecutive rows of a table. A cell that is neither a number nor text is missing.

    Attributes:
        row_numbers: `[rows]`, as the user's editor or spreadsheet shows them.
        values: `[rows, columns]`, NaN unless the cell is a number.
        is_text: `[rows, columns]`.
        text: Gives the cells of a column as strings. A missing one is empty.
        stored: Gives a column as the file holds it, so that `impute` can copy it.
    """

    row_numbers: np.ndarray
    values: np.ndarray
    is_text: np.ndarray
    text: Callable[[int], list[str]]
    stored: Callable[[int], StoredColumn]

    @property
    def lacks_numbers(self) -> np.ndarray:
        """A mask of the rows that hold no number."""
        return np.asarray(np.isnan(self.values).all(axis=1))

    @property
    def columns_with_text(self) -> list[int]:
        return np.flatnonzero(self.is_text.any(axis=0)).tolist()

    def only(self, keep: np.ndarray) -> "Chunk":
        """The rows that the mask `keep` marks."""
        if keep.all():
            return self

        def text(column: int) -> list[str]:
            return list(compress(self.text(column), keep))

        def stored(column: int) -> StoredColumn:
            cells = self.stored(column)
            if isinstance(cells, list):
                return list(compress(cells, keep))
            return cells.filter(keep)

        return Chunk(self.row_numbers[keep], self.values[keep], self.is_text[keep], text, stored)


@dataclass
class Table:
    """Column names, and a way to go through the rows. Only those two are required.

    Attributes:
        names: One for each column.
        chunks: Starts a pass over the rows. Its argument lists the columns whose text must be
            spelled as in the file, such as `007`, even where it is a number.
        notes: What was left out or assumed. They grow as the chunks are read.
        header: The names as the file has them, if it has any.
        array: The values, if they are already in an array, which then need not be copied.
        index_columns: The columns that only name or number the rows.
        declared_categorical: For each column whose type the file declares, whether it is that of a
            category. The cells decide for the others.
        labels: The rows' class labels, if the file keeps them beside the table.
        dropped_names: Those of `--drop-columns` that were already dropped on opening.
        arrow_schema: The columns' types, if the file has Arrow's.
        separator: That of a text file. It is None for a file whose cells have types.
        decimal: The decimal mark of a text file or a workbook, if known.
    """

    names: list[str]
    chunks: Callable[[Collection[int]], Iterable[Chunk]] = lambda verbatim: ()
    notes: list[str] = field(default_factory=list)
    header: list[str] | None = None
    array: np.ndarray | None = None
    index_columns: Sequence[int] = ()
    declared_categorical: dict[int, bool] = field(default_factory=dict)
    labels: list[str] | None = None
    dropped_names: Collection[str] = ()
    arrow_schema: pa.Schema | None = None
    separator: str | None = None
    decimal: str | None = None

    @classmethod
    def from_arrow(
        cls, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]
    ) -> "Table":
        """The table of a format that Arrow reads. Each call of `batches` starts a new pass."""

        def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
            first_row = 1
            for batch in batches():
                if len(batch):
                    yield _arrow_chunk(batch.columns, first_row)
                first_row += len(batch)

        names = schema.names
        pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
        declared_categorical = {
            column: pa.types.is_dictionary(dtype) or pa.types.is_boolean(dtype)
            for column, dtype in enumerate(schema.types)
            if not _is_string(dtype)  # strings may as well be dates or identifiers
        }
        return cls(
            names,
            chunks,
            header=names,
            index_columns=[names.index(name) for name in pandas_index if name in names],
            declared_categorical=declared_categorical,
            arrow_schema=schema,
        )

    @property
    def width(self) -> int:
        return len(self.names)

    def names_of(self, columns: Iterable[int]) -> list[str]:
        return [self.names[column] for column in columns]

    def locate(self, key: str) -> int:
        """The index of the column that `key` names or numbers. If it does both, the name wins."""
        named = self._columns_by_name.get(key, [])
        numbered = self._column_numbered(key)
        if len(named) > 1:
            raise InputError(f"Several columns are named {key!r}. Give the column's number.")
        if named:
            if numbered is not None and self.names[numbered] != key:
                self.notes.append(
                    f"Took {key!r} as a column's name. For column number {key}, "
                    f"named {self.names[numbered]!r}, pass {numbered - self.width}."
                )
            return named[0]
        if numbered is None:
            raise InputError(
                f"There is no column {key!r}. "
                f"Give a number from 1 to {self.width}, or a name: {listed(self.names)}."
            )
        return numbered

    def ask(self, doubt: str, advice: str, *, settled: bool) -> None:
        """Stops with a question. If the user has `settled` such questions, it is only a note."""
        if not settled:
            raise InputError(f"{doubt} {advice}")
        self._note_once(f"{doubt} It is read as data.")

    def note_left_out(self, reason: str, names: Sequence[str], advice: str = "") -> None:
        if names:
            self._note_once(f"Left out as {reason}: {listed(names, MAX_LISTED)}. {advice}".strip())

    def _note_once(self, note: str) -> None:
        if note not in self.notes:  # a second pass finds the same
            self.notes.append(note)

    @cached_property
    def _columns_by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[name].append(column)
        return columns

    def _column_numbered(self, key: str) -> int | None:
        if not key.removeprefix("-").isdecimal():
            return None
        number = int(key)
        if not 1 <= abs(number) <= self.width:
            return None
        return number - 1 if number > 0 else self.width + number


def _is_string(dtype: pa.DataType) -> bool:
    tests = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
    return any(test(dtype) for test in tests)


def _is_numeric(dtype: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(dtype) for test in tests)


def _arrow_chunk(columns: list[pa.Array], first_row: int) -> Chunk:
    """Columns of any type but a number's count as text."""
    row_count = len(columns[0])
    values = np.full((len(columns), row_count), np.nan)
    is_text = np.zeros(values.shape, bool)
    for column, cells in enumerate(columns):
        if _is_numeric(cells.type):
            values[column] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            is_text[column] = cells.is_valid()

    def text(column: int) -> list[str]:
        try:
            cells = columns[column].to_pylist()
        except ValueError:  # without pandas, Python's times cannot hold nanoseconds
            cells = columns[column].cast(pa.string()).to_pylist()
        return [plain(cell) for cell in cells]

    row_numbers = first_row + np.arange(row_count)
    return Chunk(row_numbers, values.T, is_text.T, text, columns.__getitem__)
