"""What the two scikit-learn estimators share: checks at the door, seeds and saving."""

import numbers
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfnpca._config import check_width
from tfnpca._errors import InputError
from tfnpca._manifest import Manifest, check_destination

_FLOATS = [np.float64, np.float32]


def draw_seed(random_state: Any) -> int:
    """A seed. None takes fresh entropy, and leaves NumPy's global generator alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    raise InputError(
        f"random_state must be None, an integer from 0 or a NumPy generator, got {random_state!r}."
    )


def check_count(name: str, value: Any, least: int, *, optional: bool = False) -> None:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (optional and value is None) and not (whole and value >= least):
        raise InputError(f"{name} must be an integer from {least}, got {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive number, got {value!r}.")


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`_shape` is one row's shape. It has three axes only in a loaded model of images."""

    n_components_: int
    _shape: tuple[int, ...]
    _origin: Manifest  # the columns and the data source, as they go into a manifest

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, **options: Any) -> np.ndarray:
        x = validate_data(self, X, dtype=_FLOATS, accept_sparse="csr", **options)
        return np.asarray(x.toarray() if scipy.sparse.issparse(x) else x)

    def _rows_to_fit(self, X: Any) -> np.ndarray:
        shape = getattr(X, "shape", ())
        if len(shape) == 2:
            check_width(shape[1:])  # before anything is copied
        x = self._checked(X, ensure_min_samples=2)
        check_width(x.shape[1:])
        names = getattr(self, "feature_names_in_", None)
        self._shape = x.shape[1:]
        self._origin = {"columns": None if names is None else list(names), "source": None}
        return x

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if len(self._shape) == 3 and np.shape(X)[1:] in (self._shape, self._shape[:2]):
            X = np.reshape(X, (len(X), -1))
        return self._checked(X, reset=False).reshape(-1, *self._shape)

    def _codes(self, Z: Any, most: int) -> np.ndarray:
        z = check_array(Z, dtype=_FLOATS, input_name="Z")
        if z.shape[1] > most:
            raise InputError(f"Z has {z.shape[1]} components, and the model has only {most}.")
        return np.asarray(z)

    def _restore_origin(self, manifest: Manifest) -> None:
        self._shape = tuple(manifest["shape"])
        self._origin = {key: manifest[key] for key in ("columns", "source")}
        self.n_features_in_ = int(np.prod(self._shape))
        names, embedded = manifest["columns"], "dataset" in (manifest["source"] or {})
        if names and not embedded and not all(name.startswith("column_") for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _plain_parameters(self) -> dict[str, Any]:
        """The parameters that JSON can hold; a generator or a bijector is left out."""
        values = self.get_params(deep=False).items()
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in values}
        return {k: v for k, v in plain.items() if isinstance(v, int | float | str | None)}

    def _export(self, folder: Path, extras: Manifest) -> None:
        raise NotImplementedError

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a SavedModel folder, which `tfnpca.load` and `tf.saved_model.load` both open.

        The folder appears whole or not at all. A model is replaced only with `overwrite`.
        """
        check_is_fitted(self)
        check_destination(Path(path), overwrite=overwrite, hint="overwrite=True")
        self._export(Path(path), self._origin | {"parameters": self._plain_parameters()})
