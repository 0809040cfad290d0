"""The PCA block of Li and Hooi's Algorithm 1, and its ablations. It has no running statistics."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import Weights
from tfnpca._core.statistics import nearest_rotation, principal_axes, scaled
from tfnpca._layers.flow_model import BlockStatistics
from tfnpca._training.losses.base import Encoded
from tfnpca._training.objective import TrainingBlock
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import gaussian_behind
from tfnpca.bijectors._pca import PCABijector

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


class PCABlock(TrainingBlock, tag="pca_block"):
    """BatchNorm and a rotation from each batch, on a Gaussian whose `base_scale` is in the state.

    `rotation` is "batch", "none", or "householder": trained reflections (Meng et al., 2020).
    """

    features: int
    batch_norm: bool
    rotation: str

    @property
    def min_batch_size(self) -> int:
        """In a batch, for its statistics."""
        return self.features + 1 if self.rotation == "batch" else 1 + self.batch_norm

    def compiles(self) -> bool:
        return self.rotation != "batch" or self.features <= _MAX_XLA_EIGH

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        w: Weights = {"log_scale": np.zeros(self.features, "f4")} if self.batch_norm else {}
        if self.rotation == "householder":
            groups = np.array_split(range(self.features), -(-self.features // _MAX_REFLECTED))
            sizes = enumerate(map(len, groups))
            w["reflections"] = {str(i): rng.normal(size=(n, n)).astype("f4") for i, n in sizes}
        return w

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Encoded:
        chain: list[Any] = []
        if self.batch_norm:
            chain.append(BatchNormBijector.from_data(h, tf.exp(w["log_scale"])))
        normalized = chain[0].inverse(h) if chain else h
        if self.rotation == "batch":
            chain.append(PCABijector.from_data(normalized))
        elif self.rotation == "householder":
            chain.append(PCABijector(householder(w["reflections"], h.dtype)))
        block = gaussian_behind(chain, state["base_scale"])
        z = block.bijector.inverse(h)
        log_prob = block.distribution.log_prob(z) + block.bijector.inverse_log_det_jacobian(h, 1)

        def decode(leading: tf.Tensor) -> tf.Tensor:
            rest = self.features - leading.shape[1]
            return block.bijector.forward(tf.pad(leading, [[0, 0], [0, rest]]))

        return Encoded(z, decode, log_prob, z / state["base_scale"])

    def _frozen(
        self, w: Weights, mean: np.ndarray, variance: np.ndarray, base: np.ndarray
    ) -> BlockStatistics:
        """With these moments, if there is BatchNorm, and with any rotation but the batch's."""
        n = self.features
        block = BlockStatistics(np.zeros(n), np.ones(n), np.ones(n), np.eye(n), base)
        if self.batch_norm:
            scale = np.exp(w["log_scale"], dtype=float)
            block = block._replace(mean=mean, variance=variance + _EPSILON, scale=scale)
        if self.rotation == "householder":
            block = block._replace(rotation=householder(w["reflections"], tf.float64).numpy())
        return block

    def from_batches(self, w: Weights, batches: np.ndarray, base: np.ndarray) -> BlockStatistics:
        """The paper's statistics: means over the flow's outputs, `[batches, rows, n]`."""
        mean = np.mean([h.mean(axis=0, dtype=float) for h in batches], axis=0)
        variance = np.mean([h.var(axis=0, dtype=float) for h in batches], axis=0)
        block = self._frozen(w, mean, variance, base)
        if self.rotation != "batch":
            return block

        def covariance(h: np.ndarray) -> np.ndarray:
            plain = np.atleast_2d(np.cov(h, rowvar=False, bias=True))
            return scaled(plain, block.scale / np.sqrt(np.diag(plain) + _EPSILON))

        return block._replace(rotation=mean_rotation(lambda: map(covariance, batches)))

    def from_moments(
        self, w: Weights, mean: np.ndarray, covariance: np.ndarray, base: np.ndarray
    ) -> BlockStatistics:
        """The statistics of all the flow's outputs at once.

        With the PCA rotation, a base that descends takes the components' own standard deviations.
        """
        block = self._frozen(w, mean, np.diag(covariance), base)
        if self.rotation != "batch":
            return block
        principal = principal_block(mean, covariance, block.scale / np.sqrt(block.variance))
        return principal if np.ptp(base) or len(base) == 1 else principal._replace(base_scale=base)


def principal_block(mean: np.ndarray, covariance: np.ndarray, gain: np.ndarray) -> BlockStatistics:
    """PCA of a flow's outputs, after BatchNorm has multiplied them by `gain`."""
    variance = np.maximum(np.diag(covariance), 1e-20)
    values, rotation = principal_axes(scaled(covariance + 1e-12 * np.diag(variance), gain))
    spread = np.sqrt(np.maximum(values, 1e-12 * np.min(variance * gain**2)))
    return BlockStatistics(mean, variance, gain * np.sqrt(variance), rotation, spread)


def mean_rotation(covariances: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The mean of the batches' rotations, projected onto SO(n).

    An eigenvector's sign is arbitrary, so each is first aligned with the pooled covariance's.
    """
    pooled = principal_axes(np.asarray(sum(covariances())))[1]
    pooled[:, -1] *= np.linalg.slogdet(pooled)[0]
    total = np.zeros_like(pooled)
    for covariance in covariances():
        axes = principal_axes(covariance)[1]
        total += np.where(np.sum(axes * pooled, axis=0) < 0, -axes, axes)
    return nearest_rotation(total)
