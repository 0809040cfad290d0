"""Tables that hold labels, as pandas has them: into a matrix of numbers, and back."""

import datetime
import numbers
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from pandas.api.types import infer_dtype

from tfnpca._errors import DataWarning, InputError
from tfnpca._io.labels import is_id_like
from tfnpca._model.columns import Columns, Labelled
from tfnpca._names import as_label, listed, natural_order

_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_TIMES = datetime.date | datetime.time | datetime.timedelta | pd.Period


def as_frame(X: Any, left_out: Sequence[str | int] = (), width: int = 0) -> pd.DataFrame:
    """Without the columns that a model of `width` columns has `left_out`, if they are there."""
    if scipy.sparse.issparse(X) or np.ndim(X) != 2:
        raise InputError("With categorical columns, X must be a DataFrame or a dense 2D array.")
    if isinstance(X, pd.DataFrame):
        frame = X
    else:  # a list of rows must not make text of its numbers
        cells = X if isinstance(X, np.ndarray) else np.asarray(X, object)
        frame = pd.DataFrame(cells, columns=getattr(X, "columns", None))
    return frame.drop(columns=list(left_out), errors="ignore") if frame.shape[1] > width else frame


def _is_time(column: pd.Series) -> bool:
    return column.notna().any() and isinstance(column.dropna().iloc[0], _TIMES)


def holds_labels(column: pd.Series) -> bool:
    """Text, booleans and pandas' categories do. Dates are neither labels nor numbers."""
    return infer_dtype(column, skipna=True) not in _NUMBERS and not _is_time(column)


def label_columns(frame: pd.DataFrame, categorical: Any) -> list[int]:
    """The positions that the parameter `categorical` stands for."""
    if isinstance(categorical, str):
        return [j for j in range(frame.shape[1]) if holds_labels(frame.iloc[:, j])]
    if np.asarray(categorical).dtype == bool and len(categorical) == frame.shape[1]:
        return np.flatnonzero(categorical).tolist()
    names, found = list(frame.columns), set()
    for key in categorical:
        if isinstance(key, str) and key in names:
            found.add(names.index(key))
        elif (
            isinstance(key, numbers.Integral)
            and not isinstance(key, bool)
            and -len(names) <= int(key) < len(names)
        ):
            found.add(int(key) % len(names))
        else:
            choice = f"a position from 0 to {len(names) - 1}, or a name: {listed(names)}"
            raise InputError(f"categorical has {key!r}, which is no column. Give {choice}.")
    return sorted(found)


def _storable(label: Any) -> str | bool | int | float:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | bool | int | float) else str(label)


def type_of(column: pd.Series) -> dict[str, Any]:
    """The fields of `Labelled` from which `as_table` makes that type again."""
    found: dict[str, Any] = {"dtype": str(column.dtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = tuple(map(_storable, column.cat.categories))
        found |= {"dtype_categories": categories, "ordered": bool(column.cat.ordered)}
    return found


def _codes(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's index among the column's labels, which are in natural order."""
    codes, uniques = pd.factorize(column)
    spelled = {as_label(label): label for label in map(_storable, reversed(uniques.tolist()))}
    order = {
        text: i for i, text in enumerate(sorted(sorted(set(spelled) - {""}), key=natural_order))
    }
    table = [order.get(as_label(_storable(label)), np.nan) for label in uniques.tolist()]
    return np.array([*table, np.nan])[codes], [spelled[text] for text in order]


def id_columns(frame: pd.DataFrame, labelled: list[int]) -> list[int]:
    found = [j for j in labelled if is_id_like(_codes(frame.iloc[:, j])[0])]
    if found and len(found) == frame.shape[1]:
        raise InputError("Every column looks like an ID: most rows have a label of their own.")
    if found:
        warnings.warn(
            "These columns look like IDs, since most rows have a label of their own, so the model "
            f"leaves them out: {listed([repr(frame.columns[j]) for j in found])}.",
            DataWarning,
            stacklevel=2,
        )
    return found


def as_numbers(frame: pd.DataFrame, labelled: list[int]) -> tuple[pd.DataFrame, dict[int, list]]:
    """The frame with indices in place of labels, and the labels that they stand for."""
    values, categories = np.empty(frame.shape), {}
    for j, (name, column) in enumerate(frame.items()):
        if j in labelled:
            values[:, j], categories[j] = _codes(column)
        elif problem := not_numbers(name, column):
            raise InputError(problem)
        else:
            values[:, j] = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    return pd.DataFrame(values, columns=frame.columns), categories


def not_numbers(name: Any, column: pd.Series) -> str | None:
    """Why the column cannot be taken as numbers, and what to do."""
    if _is_time(column):
        return f"Column {name!r} holds dates or times. Turn them into numbers, or leave it out."
    text = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
    if len(text):
        advice = 'To take it as labels, name it in categorical, or pass categorical="auto".'
        return f"Column {name!r} holds text, such as {text.iloc[0]!r}. {advice}"
    return None


def _labels(one: Labelled, codes: np.ndarray) -> np.ndarray:
    """The code -1 becomes None."""
    return np.array([*one.labels, None], object)[codes.astype(int)]


def _label_series(one: Labelled, codes: np.ndarray) -> pd.Series:
    dtype: Any = one.dtype
    if dtype == "category":
        dtype = pd.CategoricalDtype(one.dtype_categories or one.labels, one.ordered)
    elif (codes < 0).any() and re.fullmatch(r"bool|u?int\d+", dtype):  # these hold no missing value
        return pd.Series(_labels(one, codes)).convert_dtypes()
    return pd.Series(_labels(one, codes), dtype=dtype)


def _number_series(values: np.ndarray, dtype: str) -> pd.Series:
    """In that type, unless it cannot hold them: a given cell need not be whole."""
    series = pd.Series(values)
    if re.match("(?i)float|double", dtype):
        return series.astype(dtype)
    with suppress(ValueError, TypeError):
        if re.match("(?i)bool|u?int", dtype) and ((typed := series.astype(dtype)) == series).all():
            return typed
    return series


def as_table(
    x: np.ndarray, columns: Columns | None, names: Sequence[str] | None, dtypes: Sequence[str] = ()
) -> Any:
    """Rows with their labels: a DataFrame if the columns have names, and else an array."""
    labelled = {one.column: one for one in columns.labelled} if columns else {}
    series = {}
    for j, values in enumerate(x.T):
        if j in labelled:
            series[j] = _label_series(labelled[j], values)
        else:
            series[j] = _number_series(values, dtypes[j] if dtypes else str(x.dtype))
    frame = pd.DataFrame(series)
    return frame.infer_objects().to_numpy() if names is None else frame.set_axis(names, axis=1)


def with_fills(
    X: Any, places: Sequence[int], filled: np.ndarray, gaps: np.ndarray, columns: Columns | None
) -> Any:
    """A copy of `X` whose columns at `places` have the `filled` cells in their `gaps`."""
    frame = as_frame(X).copy()
    labelled = {one.column: one for one in columns.labelled} if columns else {}
    for j in np.flatnonzero(gaps.any(axis=0)).tolist():
        column, new = frame.iloc[:, places[j]].copy(), filled[gaps[:, j], j]
        new = _labels(labelled[j], new) if j in labelled else new
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.add_categories(
                pd.Index(new).dropna().difference(column.cat.categories)
            )
        elif j in labelled and column.dtype.kind == "f" and infer_dtype(new) not in _NUMBERS:
            column = column.astype(object)  # pandas makes floats of a column of nothing but gaps
        elif j not in labelled and column.dtype.kind in "iub":
            column = column.astype("Float64")  # an expected value need not be whole
        column.iloc[np.flatnonzero(gaps[:, j])] = pd.array(new, dtype=column.dtype)
        frame.isetitem(places[j], column)
    return frame if hasattr(X, "columns") else frame.to_numpy()
