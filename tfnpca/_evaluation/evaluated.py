"""One interface for whatever is evaluated: a saved `NeuralPCA`, an autoencoder, or linear PCA."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tfnpca._components.linear import linear_pca
from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._components.summary import FitSummary
from tfnpca._core.rows import Rows, in_chunks, working_dtype
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._estimators.loading import load
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.results import LINEAR
from tfnpca._layers.density import Gaussian
from tfnpca._model.model import Model

_BASELINE_BATCH_SIZE = 128  # linear PCA has no batches, but its axes are compared with a batch's


@dataclass(frozen=True)
class EvaluatedModel:
    """A model under the name that a report gives it.

    Attributes:
        coder: Encodes and decodes complete rows, with indicators in place of categories.
        components: How many it has.
        estimator: What was saved. It is None for the baseline, linear PCA.
    """

    name: str
    coder: Model | Projection
    components: int
    estimator: NeuralPCA | PCAAutoencoder | None = None

    @classmethod
    def saved(cls, folder: Path, name: str) -> Self:
        estimator = load(folder)
        coder = estimator._model
        if isinstance(coder, Model):
            coder = coder.on_indicators
        return cls(name, coder, estimator._width, estimator)

    @classmethod
    def linear(cls, rows: Rows, *, standardize: bool) -> Self:
        model = Model.from_flow(linear_pca(rows, standardize=standardize))
        return cls(LINEAR, model, model.scaler.features)

    def as_baseline(self) -> Self:
        """A linear model's own PCA, with the Gaussian of its components as the density."""
        model = self.model
        weights = model.weights | {"density": {"scale": model.spread}}
        density = Gaussian(start=0, stop=len(model.layers))
        gaussian = replace(model, density=density, weights=weights)
        return replace(self, name=LINEAR, coder=gaussian, estimator=None)

    @property
    def has_density(self) -> bool:
        """False for an autoencoder."""
        return isinstance(self.coder, Model)

    @property
    def model(self) -> Model:
        """The coder of one that `has_density`."""
        assert isinstance(self.coder, Model)
        return self.coder

    # How it was trained

    @property
    def summary(self) -> FitSummary | None:
        """Only a `NeuralPCA` has one."""
        return self.estimator._summary if isinstance(self.estimator, NeuralPCA) else None

    @property
    def is_paper_recipe(self) -> bool:
        return self.summary is not None and self.summary.identity.get("recipe") == "paper"

    @property
    def requested_components(self) -> int | None:
        return self.summary.identity.get("components") if self.summary else None

    @property
    def is_standardized(self) -> bool:
        if isinstance(self.estimator, PCAAutoencoder):
            return bool(self.estimator.standardize)
        return self.model.standardized

    @property
    def batch_size(self) -> int:
        if isinstance(self.estimator, PCAAutoencoder):
            return self.estimator.batch_size
        return self.summary.batch_size if self.summary else _BASELINE_BATCH_SIZE

    # What it does

    def encode(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(self.coder.encode, self._in_working_dtype(x), self.components)

    def decode(self, z: np.ndarray) -> np.ndarray:
        return in_chunks(self.coder.decode, self._in_working_dtype(z), self.components)

    def sample(self, count: int) -> np.ndarray:
        return np.concatenate(list(self.model.samples(count, seed=0, snap=False)))

    def _in_working_dtype(self, x: np.ndarray) -> np.ndarray:
        return x.astype(working_dtype(self.coder.shape))
