"""Makes a table of decoded or sampled rows, with the fitted table's categories and types."""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from tfnpca._columns.dataframes import UserData
from tfnpca._columns.roles import NONE
from tfnpca._columns.schema import CategoricalColumn, Category, Schema
from tfnpca._core.deferred import pandas as pd


def as_table(
    x: np.ndarray,
    schema: Schema | None,
    names: Sequence[str] | None,
    dtypes: Sequence[str],
    library: str,
) -> UserData:
    """A model's rows, with categories in place of codes.

    Args:
        x: `[rows, columns]`.
        schema: The model's.
        names: Of the columns, if they have any.
        dtypes: Of the columns, as `Column.dtype` names them. If empty, numbers stay floats.
        library: That of the DataFrame to make.

    Returns:
        A DataFrame if there are `names` and `library` is installed, and otherwise an array.
    """
    categorical = categorical_by_position(schema)
    if names is None or not find_spec(library):
        return _as_array(x, categorical)

    backend: Any = library  # narwhals' annotations want a literal
    series = {}
    for j, name in enumerate(names):
        dtype = dtypes[j] if dtypes else ""
        if library == "pandas" and j in categorical:
            series[name] = _pandas_categories(x[:, j], categorical[j])
        elif library == "pandas":
            series[name] = _pandas_numbers(x[:, j], dtype)
        elif j in categorical:
            series[name] = _narwhals_categories(x[:, j], categorical[j], backend).to_native()
        else:
            series[name] = _narwhals_numbers(x[:, j], dtype, backend).to_native()
    return nw.from_dict(series, backend=backend).to_native()


def categorical_by_position(schema: Schema | None) -> dict[int, CategoricalColumn]:
    if schema is None:
        return {}
    return {categorical.column: categorical for categorical in schema.categorical}


def categories_for(codes: np.ndarray, column: CategoricalColumn) -> list[Category | None]:
    """The category that each code stands for. It is None for a blank, and for `UNSEEN`."""
    lookup = [None if category == NONE else category for category in column.categories]
    lookup.append(None)  # UNSEEN is -1
    return np.array(lookup, object)[codes.astype(int)].tolist()


def _as_array(x: np.ndarray, categorical: Mapping[int, CategoricalColumn]) -> np.ndarray:
    """Of floats if every category is a number, and otherwise of objects."""
    if not categorical:
        return x
    cells = x.astype(object)
    needs_objects = False
    for j, column in categorical.items():
        cells[:, j] = categories_for(x[:, j], column)
        needs_objects |= any(isinstance(category, str | bool) for category in column.categories)
    return cells if needs_objects else cells.astype(float)


def _as_discrete(values: np.ndarray, dtype: str) -> np.ndarray | None:
    """As integers or booleans, if `dtype` names such and they fit. Otherwise None.

    They may not fit, since a value that `sample` is given need not be whole.
    """
    if re.match("(?i)bool", dtype) and np.isin(values, (0, 1)).all():
        return values.astype(bool)
    integer_type = re.match(r"(?i)u?int(8|16|32|64)", dtype)
    if not integer_type:
        return None
    with np.errstate(invalid="ignore"):
        integers = values.astype(integer_type[0].lower())
    return integers if (integers == values).all() else None


def _pandas_numbers(values: np.ndarray, dtype: str) -> "pd.Series":
    discrete = _as_discrete(values, dtype)
    if discrete is not None:
        return pd.Series(discrete, dtype=dtype)
    is_float = re.match("(?i)float|double", dtype)
    return pd.Series(values, dtype=dtype if is_float else None)


def _pandas_categories(codes: np.ndarray, column: CategoricalColumn) -> "pd.Series":
    cells = categories_for(codes, column)
    if column.dtype == "category":
        seen = [category for category in column.categories if category != NONE]
        dtype = pd.CategoricalDtype(column.dtype_categories or seen, column.ordered)
        return pd.Series(cells, dtype=dtype)
    cannot_be_missing = re.fullmatch(r"bool|u?int\d+", column.dtype)
    if cannot_be_missing and None in cells:
        return pd.Series(cells, dtype=object).convert_dtypes()
    return pd.Series(cells, dtype=column.dtype)


def _narwhals_numbers(values: np.ndarray, dtype: str, backend: Any) -> nw.Series:
    discrete = _as_discrete(values, dtype)
    if discrete is not None:
        return nw.new_series("", discrete, backend=backend).cast(getattr(nw, dtype))
    series = nw.new_series("", values, backend=backend)
    return series.cast(getattr(nw, dtype)) if dtype.startswith("Float") else series


def _narwhals_categories(codes: np.ndarray, column: CategoricalColumn, backend: Any) -> nw.Series:
    series = nw.new_series("", categories_for(codes, column), backend=backend)
    if column.dtype == "Enum":
        return series.cast(nw.Enum(list(map(str, column.dtype_categories))))
    if column.dtype == "Categorical" and series.dtype == nw.String:
        return series.cast(nw.Categorical)
    if re.fullmatch(r"U?Int\d+|Float\d+", column.dtype):
        return series.cast(getattr(nw, column.dtype))
    return series
