"""Checks what a user passes to a figure or a report, and turns it into what the drawing takes.

Where a function has an `argument`, that is the name by which an error calls what was passed.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tfnpca._columns.dataframes import UserTable, is_dataframe
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca.plot._analysis import Analysis, was_fitted_on
from tfnpca.plot._timeline import Timeline
from tfnpca.plot._variables import Variable, variable_of


def fitted_estimator(model: object) -> NeuralPCA:
    if not isinstance(model, NeuralPCA):
        message = f"Expected a fitted NeuralPCA, got {type(model).__name__}."
        if hasattr(model, "steps"):  # a Pipeline
            message += " Pass its last step, and the rows that it gets."
        raise InputError(message)
    model._check_fitted()
    return model


def analysis_of(model: object, X: ArrayLike) -> Analysis:
    """`X` is as `transform` takes it, but may have further columns, or be a single row."""
    estimator = fitted_estimator(model)
    X = _as_rows(estimator, X)
    if is_dataframe(X):
        X, extras = _split_off_extras(estimator, UserTable.of(X))
    else:
        count = np.shape(X)[0] if np.ndim(X) else 0
        extras = pd.DataFrame(index=pd.RangeIndex(count))
    rows = Rows.of(estimator._rows(X))
    is_fitted_table = len(rows.shape) == 1 and was_fitted_on(estimator, rows)
    return Analysis(estimator, rows, extras, is_fitted_table)


def _as_rows(estimator: NeuralPCA, X: ArrayLike) -> ArrayLike:
    """A single row becomes a table of one row."""
    if isinstance(X, pd.Series):
        return X.to_frame().T.infer_objects()
    if is_dataframe(X) or np.shape(X) != estimator._shape:
        return X
    # Beside a category's text, NumPy would turn the numbers into text too.
    may_hold_text = isinstance(X, list) and bool(estimator._categorical_columns)
    return np.asarray(X, object if may_hold_text else None)[np.newaxis]


def _split_off_extras(estimator: NeuralPCA, table: UserTable) -> tuple[ArrayLike, pd.DataFrame]:
    """The model's columns of a DataFrame, and the others with its index."""
    model_names = set(estimator._column_names)
    if not model_names <= set(table.names):  # the estimator goes by order, or says what is wrong
        model_names = set(table.names)
    used = [j for j, name in enumerate(table.names) if name in model_names]
    unused = [j for j, name in enumerate(table.names) if name not in model_names]
    if table.library == "pandas":
        extras = table.native.iloc[:, unused]
    else:
        extra_cells = {table.names[j]: table.columns[j].cells for j in unused}
        extras = pd.DataFrame(extra_cells, pd.RangeIndex(table.data.shape[0]))
    return table.only(used).native, extras


def column(analysis: Analysis, name: Hashable, argument: str) -> int:
    """The position among the model's columns of one that is given by its name or its position."""
    if str(name) in analysis.names:
        return analysis.names.index(str(name))
    if isinstance(name, int | np.integer) and 0 <= name < len(analysis.names):
        return int(name)
    choices = listed([*analysis.extras.columns, *analysis.names])
    raise InputError(f"{argument} names {name!r}, which is no column of X. It has {choices}.")


def cells(analysis: Analysis, key: Hashable | ArrayLike, argument: str) -> pd.Series:
    """One cell for each row: those of the column that `key` names, or else `key` itself."""
    if not isinstance(key, Hashable) or isinstance(key, tuple | range):
        return _given_cells(key, len(analysis.rows), argument)
    if key in analysis.extras.columns:
        return analysis.extras[key]
    return analysis.column_cells(column(analysis, key, argument))


def _given_cells(given: ArrayLike, count: int, argument: str) -> pd.Series:
    """From a sequence, or a Series of any library. They go by position."""
    if np.shape(given) != (count,):
        raise InputError(
            f"{argument} must have one value for each of the {count:,} rows, and has the shape "
            f"{np.shape(given)}."
        )
    name = getattr(given, "name", None) or None
    if not isinstance(given, pd.Series | pd.Index | pd.Categorical | list | np.ndarray):
        given = np.asarray(given)
    return pd.Series(given).rename(name)


def variable(analysis: Analysis, key: Hashable | ArrayLike, argument: str) -> Variable:
    """The `cells`, to colour the rows by."""
    return variable_of(cells(analysis, key, argument))


def timeline(analysis: Analysis, time: Hashable | ArrayLike | None) -> Timeline:
    """From `time`, or else from an index of times or ascending numbers, or else by counting."""
    if time is not None:
        given = Timeline.of(pd.Index(cells(analysis, time, "time")))
        if given is None:
            raise InputError("time must hold a number or a date for every row, all in one form.")
        return given
    index = analysis.extras.index
    from_index = Timeline.of(index)
    if from_index is not None and (from_index.has_dates or index.is_monotonic_increasing):
        return from_index
    return Timeline.counting(pd.RangeIndex(len(index)))


def component_pair(analysis: Analysis, components: tuple[int, int]) -> tuple[int, int]:
    """The user counts them from 1, and the result counts from 0."""
    most = analysis.component_count
    if most < 2:
        raise InputError("A biplot needs two components, and a model of one column has only one.")
    if np.shape(components) != (2,) or len(set(components) & set(range(1, most + 1))) != 2:
        raise InputError(f"components must be two numbers from 1 to {most}, got {components!r}.")
    first, second = components
    return int(first) - 1, int(second) - 1


def row_positions(analysis: Analysis, rows: int | slice | ArrayLike | None) -> np.ndarray:
    """Those that `rows` selects, as it would in an array."""
    count = len(analysis.rows)
    positions = np.arange(count)
    if rows is not None:
        try:
            positions = np.atleast_1d(positions[rows])  # type: ignore[index]
        except (IndexError, TypeError) as error:
            raise InputError(f"rows must be positions among the {count:,} of X: {error}") from error
    if positions.ndim != 1 or not len(positions):
        raise InputError(f"rows names none of the {count:,} rows of X.")
    return positions
