"""What a writer is given: rows that can be had in the form that suits its format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import spool
from tfnpca._io.parsing.numbers import is_number

NUMBERS_ARRAY = "x"  # the name under which `Output.named_arrays` has the numeric columns


class Output(Protocol):
    """Rows to write. A writer calls one of the methods, once."""

    @property
    def count(self) -> int:
        """The number of rows, without the header."""

    @property
    def width(self) -> int:
        """The number of columns."""

    def lines(self, separator: str) -> Iterator[str]:
        """The header, if any, and each row, as delimited text with no line end."""

    def rows(self) -> Iterator[Sequence[object]]:
        """The header, if any, and each row, as Python's objects. None or NaN is missing."""

    def arrow_tables(self) -> Iterator[pa.Table]:
        """The rows, a chunk at a time. All the chunks have one schema."""

    def array(self) -> np.ndarray:
        """The rows in one array. It raises `InputError` if they are not all numbers."""

    def named_arrays(self) -> dict[str, np.ndarray]:
        """The numeric columns in one array, and each column of text under its own name."""


def quoted(text: str) -> str:
    """Text is always quoted, so that no spreadsheet splits it and finds a formula inside."""
    return '"' + text.replace('"', '""') + '"'


def escape_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    may_run = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    only_signs = not text.strip("+-/ ")  # such as the grades + and -, which compute nothing
    if may_run and not only_signs and not is_number(text.strip(" ")):
        return f"'{text}"
    return text


def decode_categories(codes: np.ndarray, categories: list[str]) -> list[str | None]:
    """None stands for NaN, for a blank, and for the -1 of a category that a model cannot name."""
    return [(categories[int(code)] or None) if code >= 0 else None for code in codes.tolist()]


class _ResultChunk(NamedTuple):
    carried: list[list[str]]  # a list for each column
    values: np.ndarray  # [rows, columns]
    categories: dict[int, list[str | None]]  # the cells of each categorical column


@dataclass(frozen=True)
class ModelOutput:
    """What a model computed, such as components, scores or samples. It is an `Output`.

    Attributes:
        chunks: Arrays of shape `[rows, *shape]`, which may be computed as they are written.
        count: The number of rows in all.
        shape: That of one row: `[columns]`, or `[height, width, channels]`.
        columns: A name for each value in a row.
        carried: Columns of text to put before those, by name.
        levels: The least and the largest value in the training data, which image files need.
        categories: Those of each categorical column, by its name. `chunks` has indices into them.
    """

    chunks: Iterable[np.ndarray]
    count: int
    shape: tuple[int, ...]
    columns: Sequence[str]
    carried: dict[str, list[str]] = field(default_factory=dict)
    levels: Sequence[float] | None = None
    categories: dict[str, list[str]] = field(default_factory=dict)

    @property
    def header(self) -> list[str]:
        return [*self.carried, *self.columns]

    @property
    def width(self) -> int:
        return len(self.header)

    def lines(self, separator: str) -> Iterator[str]:
        def text_field(text: str | None) -> str:
            return quoted(escape_formula(text or ""))

        yield separator.join(map(text_field, self.header))
        for chunk in self._decoded_chunks():
            for i, numbers in enumerate(_as_float64(chunk.values).tolist()):
                fields = list(map(repr, numbers))
                for column, cells in chunk.categories.items():
                    fields[column] = text_field(cells[i])
                carried = [text_field(cells[i]) for cells in chunk.carried]
                yield separator.join(carried + fields)

    def rows(self) -> Iterator[Sequence[object]]:
        yield self.header
        for chunk in self._decoded_chunks():
            for i, row in enumerate(chunk.values.tolist()):
                for column, cells in chunk.categories.items():
                    row[column] = cells[i]
                yield [cells[i] for cells in chunk.carried] + row

    def arrow_tables(self) -> Iterator[pa.Table]:
        for chunk in self._decoded_chunks():
            columns = list(chunk.values.T)
            for column, cells in chunk.categories.items():
                columns[column] = pa.array(cells, pa.string())
            yield pa.table([*chunk.carried, *columns], names=self.header)

    def array(self) -> np.ndarray:
        """Without the carried columns."""
        if names := [name for name in self.columns if name in self.categories]:
            raise InputError(
                f"An .npy file has no room for the categories in {listed(names)}. "
                "Write .npz, CSV, Parquet or xlsx instead."
            )
        return self._numeric_part(spool(self.chunks))

    def named_arrays(self) -> dict[str, np.ndarray]:
        values = spool(self.chunks)
        text = dict(self.carried)
        for column, categories in self._categories_by_column().items():
            cells = decode_categories(values[:, column], categories)
            text[self.columns[column]] = [cell or "" for cell in cells]
        text_arrays = {name: np.asarray(cells) for name, cells in text.items()}
        return {NUMBERS_ARRAY: self._numeric_part(values)} | text_arrays

    def _numeric_part(self, values: np.ndarray) -> np.ndarray:
        if categorical := list(self._categories_by_column()):
            values = np.delete(values, categorical, axis=1)
        if [name for name in self.columns if name not in self.categories] == ["log_prob"]:
            return values[:, 0]  # a vector, as `score_samples` returns
        return values

    def _categories_by_column(self) -> dict[int, list[str]]:
        return {
            column: self.categories[name]
            for column, name in enumerate(self.columns)
            if name in self.categories
        }

    def _decoded_chunks(self) -> Iterator[_ResultChunk]:
        categories_by_column = self._categories_by_column()
        start = 0
        for chunk in self.chunks:
            stop = start + len(chunk)
            values = chunk.reshape(len(chunk), -1)
            carried = [cells[start:stop] for cells in self.carried.values()]
            decoded = {
                column: decode_categories(values[:, column], categories)
                for column, categories in categories_by_column.items()
            }
            yield _ResultChunk(carried, values, decoded)
            start = stop


def _as_float64(values: np.ndarray) -> np.ndarray:
    """Through text, a float32 keeps its shortest form, and gains no digits."""
    return values if values.dtype == np.float64 else values.astype(str).astype(np.float64)
