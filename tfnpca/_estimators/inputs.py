"""Checks the numbers and images that an estimator is given, and converts them to floats.

Like scikit-learn's `validate_data`, on which they build, these functions take the estimator. In
`fit` they set its `n_features_in_` and `feature_names_in_`, and afterwards they compare with them.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from tfnpca._columns.dataframes import UserData, UserTable, as_plain_numbers, is_dataframe
from tfnpca._columns.schema import Schema
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, check_width, dense, is_image
from tfnpca._estimators.data_info import DataInfo

Floats: TypeAlias = np.ndarray | scipy.sparse.csr_array

_FLOAT_TYPES = [np.float64, np.float32]  # any other type becomes the first
_FEWEST_ROWS_TO_FIT = 2


class TrainingInput(NamedTuple):
    """What `fit` was given, once it is checked.

    Attributes:
        rows: As numbers, with the schema's code for each category.
        schema: None unless the model is to take categories or missing values.
        data_info: The names and types of the columns.
    """

    rows: Rows
    schema: Schema | None
    data_info: DataInfo


# In `fit`


def check_training_rows(
    estimator: BaseEstimator, X: UserData, *, allow_missing: bool = False
) -> TrainingInput:
    """Checks a table of numbers, or images. Images keep their type, such as uint8."""
    shape = getattr(X, "shape", ())
    check_width(shape[1:])  # before anything is copied
    if len(shape) == 3:
        raise InputError("X has 3 axes. Grey images need one for the channel: X[..., None].")
    if len(shape) == 4:
        images = check_array(X, allow_nd=True, ensure_min_samples=_FEWEST_ROWS_TO_FIT)
        estimator.n_features_in_ = images[0].size
        return TrainingInput(Rows.of(images), None, DataInfo())
    x, data_info = check_training_numbers(estimator, X, X, allow_missing=allow_missing)
    return TrainingInput(Rows.of(x), None, data_info)


def check_training_numbers(
    estimator: BaseEstimator, X: UserData, values: UserData, *, allow_missing: bool
) -> tuple[Floats, DataInfo]:
    """A table's `values` as floats, and its columns' names, which are those of `X`."""
    x = as_floats(estimator, values, fewest_rows=_FEWEST_ROWS_TO_FIT)
    validate_data(estimator, X if is_dataframe(X) else x, reset=True, skip_check_array=True)
    check_finite(estimator, x, allow_missing=allow_missing)
    check_width(x.shape[1:])
    if hasattr(estimator, "feature_names_in_"):
        return x, DataInfo(columns=list(estimator.feature_names_in_))
    if is_dataframe(X):
        return x, DataInfo(numbered_columns=UserTable.of(X).names)
    return x, DataInfo()


# After `fit`


def check_rows(
    estimator: BaseEstimator,
    X: UserData,
    shape: tuple[int, ...],
    data_info: DataInfo,
    *,
    allow_missing: bool = False,
) -> Floats:
    """`[rows, *shape]` of floats. Images may come flat, and grey ones without their channel."""
    if is_image(shape) and np.shape(X)[1:] in (shape, shape[:2]):
        X = np.reshape(X, (len(X), -1))

    if _needs_no_conversion(estimator, X):
        x = X
    elif is_dataframe(X):
        check_columns(estimator, X, data_info)  # a wrong name explains more than wrong values do
        x = as_floats(estimator, X)
    else:
        x = as_floats(estimator, X)
        check_columns(estimator, x, data_info)
    check_finite(estimator, x, allow_missing=allow_missing)
    return dense(x).reshape(-1, *shape) if is_image(shape) else x


def _needs_no_conversion(estimator: BaseEstimator, X: UserData) -> bool:
    """Whether scikit-learn's checks would pass `X` as it is.

    They take twice as long as a linear model does to encode one row, so they are then skipped.
    """
    if type(X) is not np.ndarray or hasattr(estimator, "feature_names_in_"):
        return False
    return X.dtype in _FLOAT_TYPES and X.size > 0 and X.shape[1:] == (estimator.n_features_in_,)


def check_columns(estimator: BaseEstimator, X: UserData, data_info: DataInfo) -> None:
    """Refuses columns that differ from the fitted ones in their number, names or order."""
    validate_data(estimator, X, reset=False, skip_check_array=True)

    # scikit-learn ignores names that are not text, such as years.
    fitted_names = data_info.numbered_columns
    if not fitted_names or not is_dataframe(X):
        return
    names = UserTable.of(X).names
    changed = {new for new, old in zip(names, fitted_names, strict=True) if new != old}
    if changed.intersection(fitted_names):
        raise InputError(
            f"The columns must be in the order of the fit, {listed(fitted_names)}, and X has "
            f"{listed(names)}."
        )


def check_components(Z: UserData, most: int) -> np.ndarray:
    """`[rows, k]` of floats for `inverse_transform`, where k is at `most` the model's."""
    z = check_array(Z, dtype=_FLOAT_TYPES, input_name="Z")
    if z.shape[1] > most:
        raise InputError(f"Z has {z.shape[1]} components; the model has only {most}.")
    return z


# In both


def as_floats(estimator: BaseEstimator, X: UserData, fewest_rows: int = 1) -> Floats:
    """`[rows, columns]` of floats, which is sparse if `X` is. Its values are not yet checked."""
    x = check_array(
        as_plain_numbers(X),
        dtype=_FLOAT_TYPES,
        accept_sparse="csr",
        ensure_all_finite=False,
        ensure_min_samples=fewest_rows,
        estimator=estimator,
        input_name="X",
    )
    return scipy.sparse.csr_array(x) if scipy.sparse.issparse(x) else x


def check_finite(estimator: BaseEstimator, x: Floats, *, allow_missing: bool) -> None:
    """Refuses infinity, and NaN unless `allow_missing`. The error names the first such cell."""
    values = x if isinstance(x, np.ndarray) else x.data
    values = values.ravel(order="K")
    with np.errstate(all="ignore"):
        if np.isfinite(values @ values):  # one fast pass, which clears nearly all input
            return

    # The sum of squares may only have overflowed, and then nothing is found.
    for part in Rows.of(x).parts():
        chunk = part.take()
        is_refused = np.isinf(chunk) if allow_missing else ~np.isfinite(chunk)
        if is_refused.any():
            i, j = np.argwhere(is_refused)[0]
            raise _not_finite(estimator, chunk[i, j], part.index[i], j)


def _not_finite(estimator: BaseEstimator, value: float, row: int, column: int) -> InputError:
    names = getattr(estimator, "feature_names_in_", None)
    name = column + 1 if names is None else repr(names[column])
    place = f"in row {row + 1:,} of column {name}, counting from 1"
    if np.isinf(value):
        return InputError(f"X contains infinity, {place}.")
    return InputError(
        f'X contains NaN, {place}. NeuralPCA takes missing values with missing="impute".'
    )
