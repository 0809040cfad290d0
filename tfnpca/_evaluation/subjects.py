"""The things that get evaluated, behind one face: saved models, and linear PCA."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._components.linear import linear_pca
from tfnpca._core.rows import Rows, in_chunks, working_dtype
from tfnpca._estimators.loading import load
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.charts import LINEAR
from tfnpca._layers.density import Gaussian
from tfnpca._model.model import Model


@dataclass(frozen=True)
class Subject:
    """`coder` has `encode` and `decode`. `config` holds what is known of its training.

    The coder takes indicators in place of labels, and the `estimator` the labels themselves.
    """

    name: str
    coder: Any
    dtype: str
    components: int
    config: dict[str, Any]
    estimator: NeuralPCA | None = None

    @classmethod
    def saved(cls, folder: Path, name: str) -> "Subject":
        estimator = load(folder)
        dtype = working_dtype(estimator._shape)
        if not isinstance(estimator, NeuralPCA):
            return cls(name, estimator._model, dtype, estimator._width, estimator.get_params())
        record = estimator._summary
        config = record.identity | vars(record) | {"standardize": estimator._model.standardized}
        return cls(name, estimator._model.plain, dtype, estimator._width, config, estimator)

    @classmethod
    def linear(cls, rows: Rows, *, standardize: bool) -> "Subject":
        model = linear_pca(rows, standardize=standardize)
        return cls(LINEAR, model, working_dtype(rows.shape), model.scaler.features, {})

    def as_baseline(self) -> "Subject":
        """A linear model's own PCA, with the Gaussian of its components as the density."""
        model = self.coder
        weights = model.weights | {"density": {"scale": model.spread}}
        gaussian = replace(model, density=Gaussian(0, len(model.layers)), weights=weights)
        return Subject(LINEAR, gaussian, self.dtype, self.components, {})

    @property
    def model(self) -> Model | None:
        """None for an autoencoder: it has no density."""
        return self.coder if isinstance(self.coder, Model) else None

    def encode(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(self.coder.encode, x.astype(self.dtype), self.components)

    def decode(self, z: np.ndarray) -> np.ndarray:
        return in_chunks(self.coder.decode, z.astype(self.dtype), self.components)

    def sample(self, count: int) -> np.ndarray:
        return np.concatenate(list(self.coder.samples(count, seed=0, snap=False)))
