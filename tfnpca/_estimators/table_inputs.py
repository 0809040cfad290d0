"""Checks the tables that only `NeuralPCA` takes.

These have categories, missing values, or columns that the model leaves out. Once their cells are
numbers, the checks are those of `inputs`.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from tfnpca._columns.categories import Categories, infer_schema, recoded
from tfnpca._columns.column import Column
from tfnpca._columns.dataframes import UserData, UserTable, is_dataframe
from tfnpca._columns.roles import NONE, is_mostly_blank
from tfnpca._columns.schema import Schema
from tfnpca._columns.selection import CategoricalChoice, Selection, select_columns
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, check_width
from tfnpca._estimators.data_info import DataInfo
from tfnpca._estimators.inputs import (
    TrainingInput,
    as_floats,
    check_columns,
    check_finite,
    check_training_numbers,
    check_training_rows,
)

# In `fit`


def check_training_data(
    estimator: BaseEstimator, X: UserData, categorical: CategoricalChoice, *, allow_missing: bool
) -> TrainingInput:
    """Checks whatever `NeuralPCA.fit` is given, picks the columns to fit, and makes the schema."""
    if (allow_missing or categorical is not None) and np.ndim(X) == 4:
        raise InputError("missing and categorical are for tables, and X holds images.")
    check_width(getattr(X, "shape", ())[1:])  # before its columns are looked at
    if isinstance(categorical, str) and _is_numeric_array(X):
        categorical = None  # "auto" has neither names nor text to go by

    may_have_empty_columns = allow_missing and np.ndim(X) == 2 and not scipy.sparse.issparse(X)
    if categorical is not None or is_dataframe(X) or may_have_empty_columns:
        selection = select_columns(UserTable.of(X), categorical, allow_missing=allow_missing)
        return _check_selection(estimator, selection, allow_missing=allow_missing)
    rows, _, data_info = check_training_rows(estimator, X, allow_missing=allow_missing)
    schema = infer_schema(rows, {}, {}, allow_missing=allow_missing)
    return TrainingInput(rows, schema, data_info)


def _is_numeric_array(X: UserData) -> bool:
    if is_dataframe(X):
        return False
    dtype = getattr(X, "dtype", None)
    return getattr(dtype, "kind", "O") in "iuf"  # a tensor's dtype has no kind


def _check_selection(
    estimator: BaseEstimator, selection: Selection, *, allow_missing: bool
) -> TrainingInput:
    table = selection.table
    values = table.native
    categories: Categories = {}
    if selection.categorical:
        blank_is_none = [j for j in selection.categorical if _blank_means_none(table.columns[j])]
        values, categories = table.as_numbers(selection.categorical, blank_is_none)
    x, data_info = check_training_numbers(
        estimator, table.native, values, allow_missing=allow_missing
    )

    data_info = replace(data_info, left_out=selection.left_out)
    if data_info.columns:
        dtypes = [column.dtype for column in table.columns]
        data_info = replace(data_info, dtypes=dtypes, library=table.library)

    types = {j: table.columns[j].categorical_type() for j in selection.categorical}
    schema = infer_schema(Rows.of(x), categories, types, allow_missing=allow_missing)
    x = recoded(x, categories, schema, data_info.columns, warn=False)
    return TrainingInput(Rows.of(x), schema, data_info)


def _blank_means_none(column: Column) -> bool:
    return is_mostly_blank(column.counts, column.counts[NONE], column.counts.total())


# After `fit`


def may_have_left_out_columns(X: UserData, data_info: DataInfo) -> bool:
    return bool(data_info.left_out) and not scipy.sparse.issparse(X)


def model_positions(estimator: BaseEstimator, table: UserTable, data_info: DataInfo) -> list[int]:
    """Of the model's columns in `table`. Those that the fit left out may be there or not."""
    has_extra_columns = len(table.names) > estimator.n_features_in_
    left_out = data_info.left_out if has_extra_columns else []
    return [j for j, name in enumerate(table.names) if name not in left_out]


def model_columns(estimator: BaseEstimator, X: UserData, data_info: DataInfo) -> UserTable:
    """`X` without the columns that the fit left out."""
    table = UserTable.of(X)
    return table.only(model_positions(estimator, table, data_info))


def check_rows_with_categories(
    estimator: BaseEstimator,
    X: UserData,
    schema: Schema,
    data_info: DataInfo,
    *,
    allow_missing: bool,
) -> np.ndarray:
    """`[rows, columns]` of floats, with the schema's codes. A warning names unseen categories."""
    table = model_columns(estimator, X, data_info)
    check_columns(estimator, table.native, data_info)
    positions = [categorical.column for categorical in schema.categorical]
    blank_is_none = [
        categorical.column for categorical in schema.categorical if NONE in categorical.categories
    ]
    values, categories = table.as_numbers(positions, blank_is_none)
    x = as_floats(estimator, values)
    check_finite(estimator, x, allow_missing=allow_missing)
    return recoded(x, categories, schema, data_info.columns)
