"""What the two scikit-learn estimators share: checks at the door, seeds and saving."""

import numbers
import sys
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, Options
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from tfnpca._columns.dataframes import Table, as_plain_numbers, is_dataframe
from tfnpca._core import deferred
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, check_width, dense, in_chunks
from tfnpca._estimators.data_info import DataInfo
from tfnpca._model.truncation import Truncation
from tfnpca._saving.legacy.estimator_state import upgrade_state
from tfnpca._saving.manifest import Manifest, check_destination

_FLOATS = [np.float64, np.float32]
COUNT, WHOLE = (Interval(numbers.Integral, least, None, closed="left") for least in (1, 0))
SHARE = Interval(numbers.Real, 0, 1, closed="neither")
POSITIVE = Interval(numbers.Real, 0, None, closed="neither")
BOOLEAN = ["boolean", Options(numbers.Integral, {0, 1})]
SEED = [WHOLE, np.random.RandomState, np.random.Generator, None]


def draw_seed(random_state: Any) -> int:
    """As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _refuse_cells(x: Any, names: Any, gaps: bool) -> None:
    for part in Rows.of(x).parts():
        values = part.take()
        for i, j in np.argwhere(np.isinf(values) if gaps else ~np.isfinite(values))[:1]:
            column = j + 1 if names is None else repr(names[j])
            place = f"row {part.index[i] + 1:,} of column {column}"
            if np.isinf(values[i, j]):
                raise InputError(f"X contains infinity, in {place}, counting from 1.")
            advice = 'NeuralPCA takes missing cells with missing="impute".'
            raise InputError(f"X contains NaN, in {place}, counting from 1. {advice}")


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`_model` is a `Model` or a `Projection`, and `_shape` is one row's shape."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    n_components_: int
    _model: Any
    _shape: tuple[int, ...]
    _data_info = DataInfo()

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __dir__(self) -> list[str]:
        """scikit-learn's own reads every attribute, and so does a notebook's display.

        Those that would import TensorFlow, or fill a huge matrix, are therefore left out.
        """
        hidden = [] if sys.modules.get("tensorflow") else ["bijector_", "distribution_", "model_"]
        hidden += ["flow_"]
        if getattr(self, "n_components_", 0) * getattr(self, "n_features_in_", 0) > 2**22:
            hidden += ["loadings_", "components_"]
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def _check_columns(self, X: Any, *, reset: bool) -> None:
        """Notes or checks their count and names. scikit-learn ignores names that are not text."""
        validate_data(self, X, reset=reset, skip_check_array=True)
        fitted = None if reset else self._data_info.numbered_columns
        if fitted and is_dataframe(X):
            names = Table.of(X).names
            known = set(fitted)
            if any(new != old and new in known for new, old in zip(names, fitted, strict=True)):
                raise InputError(
                    f"The columns must be in the order of the fit, {listed(fitted)}, and X has "
                    f"{listed(names)}."
                )

    def _as_floats(self, X: Any, least_rows: int = 1) -> Any:
        """An array of floats, which stays sparse if it was."""
        x = check_array(
            as_plain_numbers(X),
            dtype=_FLOATS,
            accept_sparse="csr",
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
            estimator=self,
            input_name="X",
        )
        return scipy.sparse.csr_array(x) if scipy.sparse.issparse(x) else x

    def _converted(self, X: Any) -> Any:
        if is_dataframe(X):  # a wrong name explains more than what its column holds
            self._check_columns(X, reset=False)
            return self._as_floats(X)
        x = self._as_floats(X)
        self._check_columns(x, reset=False)
        return x

    def _is_ready(self, X: Any) -> bool:
        """Whether new rows would pass `_converted` as they are, which costs as much as a row."""
        plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.size > 0
        unnamed = not hasattr(self, "feature_names_in_")
        return plain and unnamed and X.shape[1:] == (self.n_features_in_,)

    def _checked(self, x: Any, gaps: bool) -> Any:
        """Refuses infinity, and NaN unless `gaps`."""
        cells = (x.data if scipy.sparse.issparse(x) else x).ravel(order="K")
        with np.errstate(all="ignore"):  # one fast pass; after an overflow, no cell is refused
            suspect = not np.isfinite(cells @ cells)
        if suspect:
            _refuse_cells(x, getattr(self, "feature_names_in_", None), gaps)
        return x

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fits the model to `X`: `[rows, features]`, or `[rows, height, width, channels]`.

        `y` is never read. A fit that fails or is interrupted changes nothing.
        """
        self._validate_params()
        fitted = self._unfitted()
        fitted._fit(X)
        for name in ("feature_names_in_", "held_out_p_values_"):  # which not every fit has
            self.__dict__.pop(name, None)
        self.__dict__.update(vars(fitted))
        return self

    def _unfitted(self) -> Self:
        """The copy that a fit works on."""
        return type(self)(**self.get_params(deep=False))

    def _fit(self, X: Any) -> None:
        self._fit_rows(Rows.of(self._rows_to_fit(X)))

    def _fit_rows(self, rows: Rows) -> None:
        raise NotImplementedError

    def _rows_to_fit(self, X: Any, values: Any = None, *, gaps: bool = False) -> Any:
        """Notes the columns of `X`. `values` are its cells as numbers, if it has categories."""
        shape = getattr(X, "shape", ())
        check_width(shape[1:])  # before anything is copied
        if len(shape) == 3:
            raise InputError("X has 3 axes. Grey images need one for the channel: X[..., None].")
        if len(shape) == 4:
            x = check_array(X, allow_nd=True, ensure_min_samples=2)
            self.n_features_in_ = x[0].size
        else:
            x = self._as_floats(X if values is None else values, least_rows=2)
            self._check_columns(X if is_dataframe(X) else x, reset=True)
            self._checked(x, gaps)
        check_width(x.shape[1:])
        names = getattr(self, "feature_names_in_", None)
        self._shape = x.shape[1:]
        self._data_info = DataInfo(None if names is None else list(names))
        if names is None and is_dataframe(X):
            self._data_info = DataInfo(numbered_columns=Table.of(X).names)
        return x

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_data_info" in state:
            state["_data_info"] = self._data_info.to_manifest()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state)
        if "_data_info" in state:
            state["_data_info"] = DataInfo.from_manifest(state["_data_info"])
        super().__setstate__(state)

    def _check_fitted(self) -> None:
        if not hasattr(self, "_model"):  # scikit-learn's check is slow, and is left to raise
            check_is_fitted(self, "_model")

    def _rows(self, X: Any, *, gaps: bool = False) -> Any:
        self._check_fitted()
        if len(self._shape) == 3 and np.shape(X)[1:] in (self._shape, self._shape[:2]):
            X = np.reshape(X, (len(X), -1))
        x = self._checked(X if self._is_ready(X) else self._converted(X), gaps)
        return x if len(self._shape) == 1 else dense(x).reshape(-1, *self._shape)

    def _apply(self, method: Any, x: np.ndarray) -> np.ndarray:
        return in_chunks(method, x, self._model.row_cost)

    @property
    def _width(self) -> int:
        """How many components the model has."""
        return self.n_components_

    @property
    def _truncation(self) -> Truncation:
        return Truncation(self.n_components_)

    def _encode(self, x: np.ndarray, count: int) -> np.ndarray:
        return self._apply(
            partial(replace(self._truncation, count=count).transform, self._model), x
        )

    def _decode(self, z: np.ndarray) -> np.ndarray:
        return self._apply(partial(self._truncation.inverse_transform, self._model), z)

    def transform(self, X: Any) -> np.ndarray:
        """The leading `n_components_` components of each row."""
        x = self._rows(X)
        return self._encode(x, self.n_components_)

    def inverse_transform(self, X: Any) -> Any:
        """The data for any number of leading components."""
        check_is_fitted(self)
        z = check_array(X, dtype=_FLOATS, input_name="Z")
        if z.shape[1] > self._width:
            raise InputError(f"Z has {z.shape[1]} components; the model has only {self._width}.")
        return self._decode(z)

    def _restore_origin(self, manifest: Manifest) -> None:
        self._shape = tuple(manifest["shape"])
        self._data_info = DataInfo.from_manifest(manifest)
        self.n_features_in_ = int(np.prod(self._shape))
        names, embedded = manifest["columns"], "dataset" in (manifest["source"] or {})
        if names and not embedded and not all(name.startswith("column_") for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _plain_parameters(self) -> dict[str, Any]:
        """The parameters that JSON can hold; a generator or a bijector is left out."""
        values = self.get_params(deep=False).items()
        plain = {k: _plain(v) for k, v in values}
        return {k: v for k, v in plain.items() if isinstance(v, int | float | str | list | None)}

    def _export(self, folder: Path, extras: Manifest) -> None:
        raise NotImplementedError

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a SavedModel folder, which `tfnpca.load` and `tf.saved_model.load` both open.

        The folder appears whole or not at all. A model is replaced only with `overwrite`.
        """
        check_is_fitted(self)
        self._save(Path(path), self._data_info.to_manifest(), overwrite=overwrite)

    def _save(self, folder: Path, extras: Manifest, *, overwrite: bool) -> None:
        check_destination(folder, overwrite=overwrite, hint="overwrite=True")
        self._export(folder, extras | {"parameters": self._plain_parameters()})

    def export_onnx(self, path: str | PathLike[str], method: str = "transform") -> None:
        """Writes `transform`, `inverse_transform`, `score_samples` or `p_values` as an ONNX file.

        It has one input and one output, in float32, for any number of rows. The file appears
        whole or not at all, and replaces any that was there. One of over 2 GB is refused.
        """
        check_is_fitted(self)
        deferred.onnx_file.export_onnx(self._model, self._truncation, method, Path(path))
