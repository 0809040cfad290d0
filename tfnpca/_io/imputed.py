"""Writes a table again with its missing values imputed, and every other cell as it was.

The input is read a second time, since the first reading kept only the features, and as floats.
"""

import datetime
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import plain
from tfnpca._core.rows import spool
from tfnpca._io.dataset import Data
from tfnpca._io.files import opened
from tfnpca._io.imputed_column import Imputations, ImputedColumn, text_field
from tfnpca._io.output import NUMBERS_ARRAY, decode_categories
from tfnpca._io.parsing.numbers import is_number
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table
from tfnpca._io.transposed import SAMPLE
from tfnpca._io.writers import write_file


def write_imputed(
    source: Path,
    settings: ReadSettings,
    data: Data,
    imputed: Iterable[np.ndarray],
    categories: dict[str, list[str]],
    output: Path,
) -> list[str]:
    """Copies the table at `source` to `output`, and returns notes for the user.

    Args:
        source: The file that was read.
        settings: What it was read with.
        data: What that gave, with NaN for each missing value.
        imputed: The same rows and columns with no NaN, in chunks.
        categories: What the codes in `imputed` stand for, by the column's name.
        output: The file to write, in the format that its suffix names.
    """
    if not data.positions:
        raise InputError(
            f"{source} holds images or a sparse matrix, and only a dense table can be imputed. "
            "In a sparse matrix, a cell that is not stored is zero."
        )
    if data.row_numbers is not None:
        raise InputError("Rows that were dropped cannot be imputed. Use --missing=impute.")
    complete = spool(imputed)
    with opened(source, settings) as table:
        assert isinstance(table, Table)
        if settings.transpose:
            table = replace(table, header=table.names)
        write_file(output, _ImputedTable(table, data, complete, categories))
    if settings.transpose:
        return [f"The output has one row for each {SAMPLE}: read it without --transpose."]
    return []


@dataclass(frozen=True)
class _ImputedTable:
    """An `Output` with the cells of `table`, and those of `complete` where `data` has NaN."""

    table: Table
    data: Data
    complete: np.ndarray
    categories: dict[str, list[str]]

    @property
    def count(self) -> int:
        return len(self.complete)

    @property
    def width(self) -> int:
        return self.table.width

    def lines(self, separator: str) -> Iterator[str]:
        if separator == "," and self.table.separator == ";":
            separator = ";"  # it goes with decimal commas
        if self.table.header:
            names = self.table.header
            yield separator.join(text_field(name, separator, self.width) for name in names)
        for columns in self._chunks_of_columns():
            fields = [column.fields(separator) for column in columns]
            yield from map(separator.join, zip(*fields, strict=True))

    def rows(self) -> Iterator[Sequence[object]]:
        if self.table.header:
            yield self.table.header
        for columns in self._chunks_of_columns():
            cells = [column.cells() for column in columns]
            yield from zip(*cells, strict=True)

    def arrow_tables(self) -> Iterator[pa.Table]:
        schema = self._arrow_schema()
        for columns in self._chunks_of_columns():
            typed = zip(columns, schema.types, strict=True)
            yield pa.table([column.to_arrow(dtype) for column, dtype in typed], schema=schema)

    def array(self) -> np.ndarray:
        return spool(self._numbers(chunk, imputations) for chunk, imputations in self._chunks())

    def named_arrays(self) -> dict[str, np.ndarray]:
        return {NUMBERS_ARRAY: self.array()}

    def _chunks(self) -> Iterator[tuple[Chunk, dict[int, Imputations]]]:
        """Each chunk of the table, with the imputations of its columns that have any."""
        start = 0
        for chunk in self.table.chunks(range(self.width)):
            stop = start + len(chunk.row_numbers)
            yield chunk, self._imputations(slice(start, stop))
            start = stop

    def _imputations(self, rows: slice) -> dict[int, Imputations]:
        names = self.data.columns or []
        is_missing = np.isnan(self.data.values[rows])
        complete = np.asarray(self.complete[rows])
        by_column: dict[int, Imputations] = {}
        for feature in np.flatnonzero(is_missing.any(axis=0)).tolist():
            missing_rows = np.flatnonzero(is_missing[:, feature]).tolist()
            values = complete[missing_rows, feature]
            categories = self.categories.get(names[feature])
            cells = values.tolist() if categories is None else decode_categories(values, categories)
            by_column[self.data.positions[feature]] = dict(zip(missing_rows, cells, strict=True))
        return by_column

    def _chunks_of_columns(self) -> Iterator[list[ImputedColumn]]:
        for chunk, imputations in self._chunks():
            yield [
                ImputedColumn(self.table, chunk, column, imputations.get(column, {}))
                for column in range(self.width)
            ]

    def _numbers(self, chunk: Chunk, imputations: dict[int, Imputations]) -> np.ndarray:
        values = np.array(chunk.values)
        text_columns = chunk.columns_with_text
        for column, cells in imputations.items():
            texts = [plain(cell) for cell in cells.values()]
            if all(map(is_number, texts)):
                values[list(cells), column] = [float(text) for text in texts]
            else:
                text_columns.append(column)
        if text_columns:
            raise InputError(
                f"An array has no room for the text in {self.table.names[min(text_columns)]}. "
                "Write CSV, Parquet or xlsx instead."
            )
        return values

    def _arrow_schema(self) -> pa.Schema:
        schema = pa.schema(zip(self.table.names, self._arrow_types(), strict=True))
        original = self.table.arrow_schema
        if original is None or not original.pandas_metadata:
            return schema
        # This metadata names the index, and gives types, which must go where they have changed.
        metadata = original.pandas_metadata
        changed = {old.name for old in original if old.type != schema.field(old.name).type}
        metadata["columns"] = [
            column for column in metadata["columns"] if column.get("field_name") not in changed
        ]
        return schema.with_metadata({"pandas": json.dumps(metadata)})

    def _arrow_types(self) -> list[pa.DataType]:
        """Makes a pass, for each column's own type, or else the narrowest that holds its cells."""
        stored_types: dict[int, pa.DataType] = {}
        python_types: list[set[type]] = [set() for _ in range(self.width)]
        for columns in self._chunks_of_columns():
            for index, column in enumerate(columns):
                if not column.is_arrow:
                    python_types[index].update(map(type, column.uniform_cells()))
                elif index not in stored_types or pa.types.is_null(stored_types[index]):
                    # A column of nothing but nulls takes the type of what is imputed.
                    stored_types[index] = column.imputed_arrow().type
        return [
            stored_types[index] if index in stored_types else _narrowest_type(types)
            for index, types in enumerate(python_types)
        ]


def _narrowest_type(python_types: set[type]) -> pa.DataType:
    types = python_types - {NoneType}
    if types == {int}:
        return pa.int64()
    if types == {bool}:
        return pa.bool_()
    if types == {datetime.datetime}:
        return pa.timestamp("us")
    return pa.float64() if types <= {int, float} else pa.string()
