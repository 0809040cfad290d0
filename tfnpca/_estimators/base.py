"""What `NeuralPCA` and `PCAAutoencoder` share: applying a fitted model to rows, and saving it."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tfnpca._columns.dataframes import UserData
from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core import deferred
from tfnpca._core.rows import in_chunks
from tfnpca._estimators.data_info import DataInfo
from tfnpca._estimators.inputs import Floats, check_rows
from tfnpca._estimators.parameters import json_parameters
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation
from tfnpca._saving.legacy.estimator_state import State
from tfnpca._saving.manifest import Manifest, check_destination

_OPTIONAL_ATTRIBUTES = ("feature_names_in_", "held_out_p_values_")  # which not every fit sets
_LARGEST_LISTED_MATRIX = 2**22  # values, which is 32 MB


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base of both estimators. A subclass has `fit` and `_export`, and sets these attributes.

    Attributes:
        n_components_: How many components `transform` gives.
        _model: Encodes and decodes rows of floats.
        _shape: Of one row: `[columns]`, or `[height, width, channels]`.
        _data_info: The fitted columns' names and types.
    """

    n_components_: int
    _model: Model | Projection
    _shape: tuple[int, ...]
    _data_info = DataInfo()

    # A fit works on a copy, so that one which fails or is interrupted changes nothing.

    def _unfitted_copy(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def _take_fit_from(self, fitted: Self) -> Self:
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(vars(fitted))
        return self

    # Applying the model. The commands and the plots use these too.

    def _check_fitted(self) -> None:
        if not hasattr(self, "_model"):  # scikit-learn's check is slow, and is left to raise
            check_is_fitted(self, "_model")

    def _rows(self, X: UserData) -> Floats:
        """`X`, checked, as the `[rows, *_shape]` of floats that the model takes."""
        self._check_fitted()
        return check_rows(self, X, self._shape, self._data_info)

    def _apply(self, function: Callable[[np.ndarray], np.ndarray], x: Floats) -> np.ndarray:
        """`function` of all the rows, in dense chunks that bound the memory."""
        return in_chunks(function, x, self._model.row_cost)

    @property
    def _width(self) -> int:
        """How many components the model has, which may be more than `transform` gives."""
        return self.n_components_

    @property
    def _truncation(self) -> Truncation:
        return Truncation(self.n_components_)

    def _encode(self, x: Floats, count: int) -> np.ndarray:
        """`[rows, count]`: the leading components of checked rows."""
        truncation = replace(self._truncation, count=count)
        return self._apply(partial(truncation.transform, self._model), x)

    def _decode(self, z: np.ndarray) -> np.ndarray:
        """`[rows, *_shape]` of floats, for any number of leading components."""
        return self._apply(partial(self._truncation.inverse_transform, self._model), z)

    # Saving

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a SavedModel folder, which `tfnpca.load` and `tf.saved_model.load` both open.

        The folder appears whole or not at all. Writing it needs TensorFlow.

        Args:
            path: The folder to write.
            overwrite: Whether to replace a model that is there. Other files are never replaced.

        Raises:
            ValueError: `path` holds something that may not be replaced.
        """
        self._check_fitted()
        self._save(Path(path), self._data_info.to_manifest(), overwrite=overwrite)

    def export_onnx(self, path: str | PathLike[str], method: str = "transform") -> None:
        """Writes one method as an ONNX file. It needs the package's `onnx` extra.

        The graph has one input and one output, in float32, for any number of rows. It takes
        complete rows, with each category as its position in the manifest's list.

        Args:
            path: The file to write. It appears whole or not at all, and replaces any that is there.
            method: `"transform"` or `"inverse_transform"` or, for `NeuralPCA`, also
                `"score_samples"` or `"p_values"`.

        Raises:
            ValueError: ONNX cannot express the model's flow, or the file would be over 2 GB.
        """
        self._check_fitted()
        deferred.onnx_file.export_onnx(self._model, self._truncation, method, Path(path))

    def _save(self, folder: Path, extras: Manifest, *, overwrite: bool) -> None:
        """`extras` go into the manifest, and so do the parameters."""
        check_destination(folder, overwrite=overwrite, hint="overwrite=True")
        parameters = json_parameters(self.get_params(deep=False))
        self._export(folder, extras | {"parameters": parameters})

    def _export(self, folder: Path, extras: Manifest) -> None:
        """Writes the folder."""
        raise NotImplementedError

    def _restore_columns(self, manifest: Manifest) -> None:
        """Sets what `fit` notes of its input, from a saved model's manifest."""
        self._shape = tuple(manifest["shape"])
        self._data_info = DataInfo.from_manifest(manifest)
        self.n_features_in_ = math.prod(self._shape)
        if self._data_info.has_users_names:
            self.feature_names_in_ = np.array(self._data_info.columns, object)

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if "_data_info" in state:
            state["_data_info"] = self._data_info.to_manifest()
        return state

    def __setstate__(self, state: State) -> None:
        if "_data_info" in state:
            state = state | {"_data_info": DataInfo.from_manifest(state["_data_info"])}
        super().__setstate__(state)

    # What scikit-learn asks of an estimator

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        """Leaves out the attributes that would import TensorFlow, or fill a huge matrix.

        scikit-learn's own `__dir__` reads every attribute, and so does a notebook's display.
        """
        hidden = {"flow_"}
        if not sys.modules.get("tensorflow"):
            hidden |= {"bijector_", "distribution_", "model_"}
        matrix_size = getattr(self, "n_components_", 0) * getattr(self, "n_features_in_", 0)
        if matrix_size > _LARGEST_LISTED_MATRIX:
            hidden |= {"loadings_", "components_"}
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]
