"""The things that get evaluated, behind one face: saved models, and linear PCA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._estimators.loading import load
from tfnpca._model.frame import Frame
from tfnpca._model.model import Model
from tfnpca._model.scores import log_probs
from tfnpca._recipes.linear import linear_pca
from tfnpca._rows import Rows, in_chunks

LINEAR = "linear PCA"


@dataclass(frozen=True)
class Subject:
    """`coder` has `encode` and `decode`. `config` holds what is known of its training."""

    name: str
    coder: Any
    shape: tuple[int, ...]
    components: int
    config: dict[str, Any]

    @classmethod
    def saved(cls, folder: Path, name: str) -> "Subject":
        estimator = load(folder)
        config = estimator.get_params()
        if record := getattr(estimator, "_record", None):
            config = record.identity | vars(record)
        return cls(name, estimator._model, estimator._shape, estimator._width, config)

    @classmethod
    def linear(cls, rows: Rows, *, standardize: bool) -> "Subject":
        model = linear_pca(rows, standardize=standardize)
        return cls(LINEAR, model, rows.shape, model.frame.features, {})

    @property
    def model(self) -> Model | None:
        """None for an autoencoder: it has no density."""
        return self.coder if isinstance(self.coder, Model) else None

    @property
    def frame(self) -> Frame:
        return self.coder.frame

    def _run(self, function: Any, x: np.ndarray) -> np.ndarray:
        return in_chunks(
            function, x.astype("f4" if len(self.shape) == 3 else "f8"), self.components
        )

    def encode(self, x: np.ndarray) -> np.ndarray:
        return self._run(self.coder.encode, x)

    def decode(self, z: np.ndarray) -> np.ndarray:
        return self._run(self.coder.decode, z)

    def sample(self, count: int) -> np.ndarray:
        return np.concatenate(list(self.coder.samples(count, seed=0)))

    def log_prob(self, x: np.ndarray) -> np.ndarray:
        """Of the dequantised rows."""
        return log_probs(self.coder, Rows.of(x))
