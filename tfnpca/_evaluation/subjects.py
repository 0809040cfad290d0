"""The things that get evaluated, behind one face: saved models, and linear PCA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._estimators.loading import load
from tfnpca._evaluation.charts import LINEAR
from tfnpca._model.model import Model
from tfnpca._recipes.linear import linear_pca
from tfnpca._rows import Rows, in_chunks, working_dtype


@dataclass(frozen=True)
class Subject:
    """`coder` has `encode` and `decode`. `config` holds what is known of its training.

    The coder takes indicators in place of labels, and `whole` the labels themselves.
    """

    name: str
    coder: Any
    dtype: str
    components: int
    config: dict[str, Any]
    whole: Model | None = None

    @classmethod
    def saved(cls, folder: Path, name: str) -> "Subject":
        estimator = load(folder)
        config = estimator.get_params()
        coder: Any = estimator._model
        whole = None
        if record := getattr(estimator, "_record", None):
            config, coder, whole = record.identity | vars(record), coder.plain, coder
            config["standardize"] = whole.standardized
        return cls(name, coder, working_dtype(estimator._shape), estimator._width, config, whole)

    @classmethod
    def linear(cls, rows: Rows, *, standardize: bool) -> "Subject":
        model = linear_pca(rows, standardize=standardize)
        return cls(LINEAR, model, working_dtype(rows.shape), model.frame.features, {})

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
