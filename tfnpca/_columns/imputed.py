"""Puts imputed values into a copy of the user's table, and leaves all else as it was.

Known cells never pass through floats, so a large integer, a decimal or the spelling of a category
comes back exactly. Each library needs its own way of setting some cells of a typed column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import narwhals as nw
import numpy as np

from tfnpca._columns.cells import (
    arrow_with_cells,
    as_booleans,
    as_decimals,
    as_integers,
    like_known,
)
from tfnpca._columns.column import Cell, Column
from tfnpca._columns.dataframes import UserData, UserTable
from tfnpca._columns.dataframes_out import categorical_by_position, categories_for
from tfnpca._columns.schema import CategoricalColumn, Schema
from tfnpca._core.deferred import pandas as pd
from tfnpca._core.deferred import polars as pl


class _Edit(NamedTuple):
    """The new `values` for some `rows` of one column."""

    rows: list[int]
    values: list[Cell]


def with_imputed(
    table: UserTable,
    positions: Sequence[int],
    imputed: np.ndarray,
    is_missing: np.ndarray,
    schema: Schema | None,
) -> UserData:
    """A copy of the table, in its own library and types, with its missing values imputed.

    Args:
        table: As the user gave it.
        positions: Of the model's columns in it.
        imputed: `[rows, the model's columns]`, complete, with codes for categories.
        is_missing: Marks the cells of `imputed` to take.
        schema: The model's.
    """
    categorical = categorical_by_position(schema)
    result = _writable_copy(table)
    for j in np.flatnonzero(is_missing.any(axis=0)).tolist():
        rows = np.flatnonzero(is_missing[:, j])
        if j in categorical:
            column = table.columns[positions[j]]
            edit = _category_edit(column, categorical[j], rows, imputed[rows, j])
        else:
            edit = _Edit(rows.tolist(), imputed[rows, j].tolist())
        if edit.rows:
            result = _edited(result, table, positions[j], edit)
    return result


def _writable_copy(table: UserTable) -> UserData:
    native = table.native
    if table.library == "numpy" and native.dtype.kind == "U":
        return native.astype(object)  # text of a fixed width would cut a longer value short
    if table.library == "pyarrow":
        return native  # its tables never change
    return native.clone() if table.library == "polars" else native.copy()


def _category_edit(
    column: Column, categorical: CategoricalColumn, rows: np.ndarray, codes: np.ndarray
) -> _Edit:
    """A cell stays missing if its likeliest category is the blank, or one that has no name."""
    categories = categories_for(codes, categorical)
    if not column.has_numeric_dtype:
        categories = like_known(categories, list(dict.fromkeys(column.cells)))
    named = [i for i, category in enumerate(categories) if category is not None]
    return _Edit(rows[named].tolist(), [categories[i] for i in named])


def _edited(result: UserData, table: UserTable, position: int, edit: _Edit) -> UserData:
    """`result`, which is a copy of `table`, with the column at `position` edited."""
    column = table.columns[position]
    if table.library == "pyarrow":
        whole = column.series.to_native().combine_chunks()
        new = arrow_with_cells(whole, edit.rows, edit.values)
        return result.set_column(position, result.field(position).with_type(new.type), new)
    if table.library == "polars":
        return result.with_columns(_edited_polars(column, edit))
    if table.library == "numpy":
        result[edit.rows, position] = edit.values
    else:
        result.isetitem(position, _edited_pandas(column, edit))
    return result


def _edited_pandas(column: Column, edit: _Edit) -> "pd.Series":
    series = column.series.to_native().copy()
    values = edit.values
    if isinstance(series.dtype, pd.CategoricalDtype):
        values = like_known(values, series.cat.categories.tolist())
        new = [value for value in dict.fromkeys(values) if value not in series.cat.categories]
        if new:
            series = series.cat.add_categories(new)
    elif _is_text_for_numbers(column, values):
        series = series.astype(object)
    series.iloc[edit.rows] = pd.array(_cast_like(column, values), dtype=series.dtype)
    return series


def _edited_polars(column: Column, edit: _Edit) -> "pl.Series":
    cells = column.series.to_list()
    for i, value in zip(edit.rows, _cast_like(column, edit.values), strict=True):
        cells[i] = value
    dtype = column.series.to_native().dtype
    if isinstance(dtype, pl.Enum):
        declared = dtype.categories.to_list()
        dtype = pl.Enum(list(dict.fromkeys([*declared, *edit.values])))
    elif dtype == pl.Null or _is_text_for_numbers(column, edit.values):
        dtype = None  # the column cannot hold the values, so it takes their type
    return pl.Series(str(column.name), cells, dtype)


def _is_text_for_numbers(column: Column, values: list[Cell]) -> bool:
    """This happens where a column of text has only missing values: pandas makes it floats."""
    return column.has_numeric_dtype and isinstance(values[0], str)


def _cast_like(column: Column, values: list[Cell]) -> list[Cell]:
    """Imputed numbers or categories, as cells of the column's own type."""
    dtype = column.series.dtype
    if dtype == nw.Boolean:
        return as_booleans(values)
    if isinstance(values[0], str) or not column.has_numeric_dtype:
        return values
    if dtype.is_integer():
        return as_integers(values, type(dtype).__name__)
    if dtype == nw.Decimal:
        return as_decimals(values, dtype.scale)
    return list(map(float, values))
