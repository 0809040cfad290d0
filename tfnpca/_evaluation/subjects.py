"""The things that get evaluated, behind one face: SavedModels, and linear PCA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._export import assemble, read_arrays
from tfnpca._fitting.start import linear_pca
from tfnpca._flows.custom import RestoredFlow
from tfnpca._frame import Frame, flatten
from tfnpca._manifest import Manifest, component_count, read_manifest
from tfnpca._model import Model
from tfnpca._rows import Rows

LINEAR = "linear PCA"


def _in_chunks(function: Any, x: np.ndarray) -> np.ndarray:
    chunks = (tf.constant(x[i : i + 2048], tf.float64) for i in range(0, len(x), 2048))
    return np.concatenate([function(chunk).numpy() for chunk in chunks])


@dataclass(frozen=True)
class Subject:
    """`graph` has `encode` and `decode`. `model` is None for an autoencoder: it has no density."""

    name: str
    graph: Any
    components: int
    model: Model | None
    manifest: Manifest

    @classmethod
    def saved(cls, folder: Path, name: str) -> "Subject":
        manifest = read_manifest(folder)
        graph, model = tf.saved_model.load(str(folder)), None
        if manifest["kind"] == "neural_pca":
            # Around the SavedModel's own graph of the flow, so that nothing is rebuilt.
            model = assemble(manifest, read_arrays(folder), RestoredFlow(graph.flow))
        return cls(name, graph, component_count(manifest), model, manifest)

    @classmethod
    def linear(cls, rows: Rows, *, standardize: bool) -> "Subject":
        model = linear_pca(rows, standardize=standardize)
        return cls(LINEAR, model, model.frame.features, model, {})

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.manifest.get("config") or self.manifest.get("parameters") or {})

    @property
    def frame(self) -> Frame:
        assert self.model is not None
        return self.model.frame

    def encode(self, x: np.ndarray) -> np.ndarray:
        return _in_chunks(self.graph.encode, x)

    def decode(self, z: np.ndarray) -> np.ndarray:
        return _in_chunks(self.graph.decode, z)

    def sample(self, count: int) -> np.ndarray:
        assert self.model is not None
        scale = self.model.block.base_scale
        return self.decode(scale * np.random.default_rng(0).standard_normal((count, len(scale))))

    def log_prob(self, x: np.ndarray) -> np.ndarray:
        """Of the dequantised rows. Any padding gets its noise too, as it did in training."""
        assert self.model is not None
        frame, model = self.frame, self.model
        noise = frame.draw_noise(len(x), np.random.default_rng(0)) * frame.unit
        noisy = (flatten(x, frame.padded) + noise).reshape(-1, *frame.padded)
        if frame.padded == frame.shape:
            return _in_chunks(self.graph.log_prob, noisy)
        return np.concatenate(
            [_in_chunks(model.log_prob, noisy[i : i + 256]) for i in range(0, len(x), 256)]
        )
