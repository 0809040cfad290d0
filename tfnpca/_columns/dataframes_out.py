"""Puts a model's rows, or its imputed cells, back into a table of the user's own library."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from tfnpca._columns.cells import (
    arrow_with_cells,
    as_booleans,
    as_decimals,
    as_integers,
    like_known,
)
from tfnpca._columns.dataframes import Column, Table
from tfnpca._columns.roles import NONE
from tfnpca._columns.schema import CategoricalColumn, Schema


def _labels(one: CategoricalColumn, codes: np.ndarray) -> list[Any]:
    """A blank, and the code -1, become None."""
    labels = [None if label == NONE else label for label in one.categories]
    return np.array([*labels, None], object)[codes.astype(int)].tolist()


def _as_type(values: np.ndarray, dtype: str) -> np.ndarray:
    """Integers or booleans, if `dtype` names such and they fit: a given cell need not be whole."""
    if re.match("(?i)bool", dtype) and np.isin(values, (0, 1)).all():
        return values.astype(bool)
    if name := re.match(r"(?i)u?int(8|16|32|64)", dtype):
        with np.errstate(invalid="ignore"):
            integers = values.astype(name[0].lower())
        return integers if (integers == values).all() else values
    return values


def _pandas_column(values: np.ndarray, dtype: str, one: CategoricalColumn | None) -> Any:
    import pandas as pd

    if one is None:
        typed = _as_type(values, dtype)
        fits = typed is not values or re.match("(?i)float|double", dtype)
        return pd.Series(typed, dtype=dtype if fits else None)
    labels = _labels(one, values)
    if one.dtype == "category":
        categories = one.dtype_categories or [x for x in one.categories if x != NONE]
        return pd.Series(labels, dtype=pd.CategoricalDtype(categories, one.ordered))
    if None in labels and re.fullmatch(r"bool|u?int\d+", one.dtype):  # these hold no missing value
        return pd.Series(labels, dtype=object).convert_dtypes()
    return pd.Series(labels, dtype=one.dtype)


def _narwhals_column(
    values: np.ndarray, dtype: str, one: CategoricalColumn | None, library: Any
) -> Any:
    if one is None:
        typed = _as_type(values, dtype)
        series = nw.new_series("", typed, backend=library)
        fits = typed is not values or dtype.startswith("Float")
        return (series.cast(getattr(nw, dtype)) if fits else series).to_native()
    series = nw.new_series("", _labels(one, values), backend=library)
    if one.dtype == "Enum":
        series = series.cast(nw.Enum(list(map(str, one.dtype_categories))))
    elif one.dtype == "Categorical" and series.dtype == nw.String:
        series = series.cast(nw.Categorical)
    elif re.fullmatch(r"U?Int\d+|Float\d+", one.dtype):
        series = series.cast(getattr(nw, one.dtype))
    return series.to_native()


def as_table(
    x: np.ndarray,
    columns: Schema | None,
    names: Sequence[str] | None,
    dtypes: Sequence[str],
    library: str,
) -> Any:
    """Rows with their labels: in a DataFrame if they have `names` and `library` is installed."""
    categorical = {one.column: one for one in columns.categorical} if columns else {}
    if names is None or not find_spec(library):
        if not categorical:
            return x
        cells = x.astype(object)
        for j, one in categorical.items():
            cells[:, j] = _labels(one, x[:, j])
        has_text = any(
            isinstance(label, str | bool)
            for one in categorical.values()
            for label in one.categories
        )
        return cells if has_text else cells.astype(float)
    series = {}
    for j, name in enumerate(names):
        dtype = dtypes[j] if dtypes else ""
        if library == "pandas":
            series[name] = _pandas_column(x[:, j], dtype, categorical.get(j))
        else:
            series[name] = _narwhals_column(x[:, j], dtype, categorical.get(j), library)
    backend: Any = library
    return nw.from_dict(series, backend=backend).to_native()


def _typed_like(column: Column, values: list[Any]) -> list[Any]:
    """Imputed numbers or labels, as cells of the column's own type."""
    dtype = column.source.dtype
    if dtype == nw.Boolean:
        return as_booleans(values)
    if isinstance(values[0], str) or not column.is_typed_number:
        return values
    if dtype.is_integer():
        return as_integers(values, type(dtype).__name__)
    return as_decimals(values, dtype.scale) if dtype == nw.Decimal else list(map(float, values))


def _pandas_with_cells(column: Column, rows: list[int], values: list[Any]) -> Any:
    import pandas as pd

    series = column.source.to_native().copy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        values = like_known(values, series.cat.categories.tolist())
        new = [x for x in dict.fromkeys(values) if x not in series.cat.categories]
        series = series.cat.add_categories(new) if new else series
    elif column.is_typed_number and isinstance(values[0], str):
        series = series.astype(object)  # pandas makes floats of a column of nothing but gaps
    series.iloc[rows] = pd.array(_typed_like(column, values), dtype=series.dtype)
    return series


def _polars_with_cells(column: Column, rows: list[int], values: list[Any]) -> Any:
    import polars as pl

    cells = column.source.to_list()
    for i, value in zip(rows, _typed_like(column, values), strict=True):
        cells[i] = value
    dtype = column.source.to_native().dtype
    if isinstance(dtype, pl.Enum):
        known = dtype.categories.to_list()
        dtype = pl.Enum(list(dict.fromkeys([*known, *values])))
    holds_them = dtype != pl.Null and not (column.is_typed_number and isinstance(values[0], str))
    return pl.Series(str(column.name), cells, dtype if holds_them else None)


def with_fills(
    table: Table,
    places: Sequence[int],
    filled: np.ndarray,
    gaps: np.ndarray,
    columns: Schema | None,
) -> Any:
    """A copy of `table` whose columns at `places` have the `filled` cells in their `gaps`."""
    categorical = {one.column: one for one in columns.categorical} if columns else {}
    result = table.native
    if table.library in ("numpy", "pandas"):
        result = (
            result.astype(object)
            if not table.is_dataframe and result.dtype.kind == "U"
            else result.copy()
        )
    elif table.library == "polars":
        result = result.clone()
    for j in np.flatnonzero(gaps.any(axis=0)).tolist():
        place = places[j]
        column = table.columns[place]
        rows = np.flatnonzero(gaps[:, j]).tolist()
        values = filled[rows, j].tolist()
        if j in categorical:
            values = _labels(categorical[j], filled[rows, j])
            if not column.is_typed_number:
                values = like_known(values, list(dict.fromkeys(column.cells)))
            is_named = [value is not None for value in values]  # or the cell stays missing
            rows = list(compress(rows, is_named))
            values = list(compress(values, is_named))
        if not rows:
            continue
        if not table.is_dataframe:
            result[rows, place] = values
        elif table.library == "pyarrow":
            new = arrow_with_cells(column.source.to_native().combine_chunks(), rows, values)
            result = result.set_column(place, result.field(place).with_type(new.type), new)
        elif table.library == "polars":
            result = result.with_columns(_polars_with_cells(column, rows, values))
        else:
            result.isetitem(place, _pandas_with_cells(column, rows, values))
    return result
