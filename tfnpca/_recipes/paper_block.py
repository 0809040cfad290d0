"""The PCA block of Li and Hooi's Algorithm 1, and its ablations. It has no running statistics."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.pca import PCABijector
from tfnpca._fitting.objective import TrainingBlock, through
from tfnpca._losses.base import Coded
from tfnpca._model.model import Block
from tfnpca._recipes.calibration import mean_rotation
from tfnpca._specs import Weights
from tfnpca._statistics import scaled

_MAX_REFLECTED = 64
_MAX_XLA_EIGH = 128  # XLA's own eigh is far slower than LAPACK's on wider data
_EPSILON = 1e-10


def householder(vectors: Weights, dtype: tf.DType) -> tf.Tensor:
    """A block of `H₁ ⋯ Hₙ` for each matrix of columns vᵢ, with `Hᵢ = I - 2 vᵢvᵢᵀ / ‖vᵢ‖²`."""
    blocks = []
    for i in range(len(vectors)):
        # The product of the reflections in closed form: one solve in place of a loop.
        v = tf.math.l2_normalize(tf.cast(vectors[str(i)], dtype), axis=0)
        eye = tf.eye(v.shape[0], dtype=dtype)
        gram = tf.linalg.band_part(tf.matmul(v, v, transpose_a=True), 0, -1)
        product = eye - v @ tf.linalg.triangular_solve(gram - eye / 2, tf.transpose(v), lower=False)
        blocks.append(tf.linalg.LinearOperatorFullMatrix(product))
    return tf.linalg.LinearOperatorBlockDiag(blocks).to_dense()


class PaperBlock(TrainingBlock, tag="paper_block"):
    """`rotation` is "batch", "none", or "householder": trained reflections (Meng et al., 2020).

    The base's scale runs evenly from 1 to `smallest_scale`.
    """

    features: int
    batch_norm: bool
    rotation: str
    smallest_scale: float

    def compiles(self) -> bool:
        return self.rotation != "batch" or self.features <= _MAX_XLA_EIGH

    def start(self, rng: np.random.Generator) -> tuple[Weights, Weights]:
        """The first weights, and the state."""
        w: Weights = {"log_scale": np.zeros(self.features, "f4")} if self.batch_norm else {}
        if self.rotation == "householder":
            groups = np.array_split(range(self.features), -(-self.features // _MAX_REFLECTED))
            sizes = enumerate(map(len, groups))
            w["reflections"] = {str(i): rng.normal(size=(n, n)).astype("f4") for i, n in sizes}
        return w, {"base_scale": np.linspace(1, self.smallest_scale, self.features, dtype="f4")}

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Coded:
        chain: list[Any] = []
        if self.batch_norm:
            chain.append(BatchNormBijector.from_data(h, tf.exp(w["log_scale"])))
        normalized = chain[0].inverse(h) if chain else h
        if self.rotation == "batch":
            chain.append(PCABijector.from_data(normalized))
        elif self.rotation == "householder":
            chain.append(PCABijector(householder(w["reflections"], h.dtype)))
        return through(chain, state["base_scale"], h, normalized)

    def freeze(self, w: Weights, batches: np.ndarray) -> Block:
        """Means over whole batches of the flow's outputs, `[batches, rows, features]`."""
        n = self.features
        mean, variance, scale, rotation = np.zeros(n), np.ones(n), np.ones(n), np.eye(n)
        if self.batch_norm:
            mean = np.mean([h.mean(axis=0, dtype=float) for h in batches], axis=0)
            variance = np.mean([h.var(axis=0, dtype=float) for h in batches], axis=0) + _EPSILON
            scale = np.exp(w["log_scale"], dtype=float)

        def covariance(h: np.ndarray) -> np.ndarray:
            plain = np.atleast_2d(np.cov(h, rowvar=False, bias=True))
            return scaled(plain, scale / np.sqrt(np.diag(plain) + _EPSILON))

        if self.rotation == "batch":
            rotation = mean_rotation(lambda: map(covariance, batches))
        elif self.rotation == "householder":
            rotation = householder(w["reflections"], tf.float64).numpy()
        return Block(mean, variance, scale, rotation, np.linspace(1, self.smallest_scale, n))
