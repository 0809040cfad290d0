"""The PCA block of Li and Hooi's Algorithm 1, and its ablations.

    h → BatchNorm (scale α, no offset) → rotation V → z ~ N(0, diag σ²)

While the flow trains, BatchNorm's moments and the rotation come from each batch. No running
statistics are kept. Afterwards the block is frozen as `BlockStatistics`, from a pass over the data.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import State, Weights
from tfnpca._core.statistics import nearest_rotation, principal_axes, scaled
from tfnpca._core.tensorflow_arrays import pad_components
from tfnpca._layers.flow_model import BlockStatistics
from tfnpca._training.losses.base import Encoded
from tfnpca._training.objective import TrainingBlock
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import gaussian_behind
from tfnpca.bijectors._pca import PCABijector

_MAX_REFLECTED = 64  # the features that one block of trained reflections mixes
_MAX_XLA_EIGH = 128  # XLA's own eigh is far slower than LAPACK's on wider data
_BATCH_NORM_EPSILON = 1e-10  # added to each variance

# These keep the frozen block invertible when the flow's outputs are constant or collinear.
MIN_VARIANCE = 1e-20
_RIDGE = 1e-12  # as a share of each variance


class PCABlock(TrainingBlock, tag="pca_block"):
    """BatchNorm and a rotation, on a Gaussian.

    Its weights are BatchNorm's "log_scale" and any "reflections". Its state is σ, as "base_scale".

    Attributes:
        features: The size of a row.
        batch_norm: Whether there is BatchNorm.
        rotation: "batch" for PCA of each batch, "householder" for trained reflections
            (Meng et al., 2020), or "none".
    """

    features: int
    batch_norm: bool
    rotation: str

    @property
    def min_batch_size(self) -> int:
        """The fewest rows from which a batch's statistics can be found."""
        if self.rotation == "batch":
            return self.features + 1
        return 2 if self.batch_norm else 1

    def compiles(self) -> bool:
        return self.rotation != "batch" or self.features <= _MAX_XLA_EIGH

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        weights: Weights = {}
        if self.batch_norm:
            weights["log_scale"] = np.zeros(self.features, np.float32)
        if self.rotation == "householder":
            groups = np.array_split(range(self.features), math.ceil(self.features / _MAX_REFLECTED))
            weights["reflections"] = {
                str(i): rng.normal(size=(len(group), len(group))).astype(np.float32)
                for i, group in enumerate(groups)
            }
        return weights

    # While training

    def __call__(self, weights: Weights, state: State, h: tf.Tensor) -> Encoded:
        block = gaussian_behind(self._batch_bijectors(weights, h), state["base_scale"])
        z = block.bijector.inverse(h)
        log_prob = block.distribution.log_prob(z) + block.bijector.inverse_log_det_jacobian(h, 1)

        def decode(leading: tf.Tensor) -> tf.Tensor:
            return block.bijector.forward(pad_components(leading, self.features))

        return Encoded(z, decode, log_prob, whitened=z / state["base_scale"])

    def _batch_bijectors(self, weights: Weights, h: tf.Tensor) -> list[tfp.bijectors.Bijector]:
        """BatchNorm and the rotation, as far as this variant has them, for the batch `h`."""
        bijectors = []
        normalized = h
        if self.batch_norm:
            batch_norm = BatchNormBijector.from_data(h, tf.exp(weights["log_scale"]))
            normalized = batch_norm.inverse(h)
            bijectors.append(batch_norm)
        if self.rotation == "batch":
            bijectors.append(PCABijector.from_data(normalized))
        elif self.rotation == "householder":
            bijectors.append(PCABijector(householder(weights["reflections"], h.dtype)))
        return bijectors

    # After training

    def from_batches(
        self, weights: Weights, batches: np.ndarray, base_scale: np.ndarray
    ) -> BlockStatistics:
        """Freezes the block as the paper does, on the means of the batches' own statistics.

        Args:
            weights: The block's weights.
            batches: `[batches, rows, features]`, the flow's outputs.
            base_scale: `[features]`, the σ that it was trained on.
        """
        mean = np.mean([h.mean(axis=0, dtype=float) for h in batches], axis=0)
        variance = np.mean([h.var(axis=0, dtype=float) for h in batches], axis=0)
        block = self._before_pca(weights, mean, variance, base_scale)
        if self.rotation != "batch":
            return block

        def normalized_covariance(h: np.ndarray) -> np.ndarray:
            covariance = np.atleast_2d(np.cov(h, rowvar=False, bias=True))
            multiplier = block.scale / np.sqrt(np.diag(covariance) + _BATCH_NORM_EPSILON)
            return scaled(covariance, multiplier)

        return block._replace(rotation=mean_rotation(lambda: map(normalized_covariance, batches)))

    def from_moments(
        self, weights: Weights, mean: np.ndarray, covariance: np.ndarray, base_scale: np.ndarray
    ) -> BlockStatistics:
        """Freezes the block on the moments of all the flow's outputs.

        With the PCA rotation, σ becomes the components' own standard deviations, unless the model
        was trained on an isotropic Gaussian.
        """
        block = self._before_pca(weights, mean, np.diag(covariance), base_scale)
        if self.rotation != "batch":
            return block
        block = principal_block(mean, covariance, block.scale / np.sqrt(block.variance))
        is_isotropic = len(base_scale) > 1 and np.ptp(base_scale) == 0
        return block._replace(base_scale=base_scale) if is_isotropic else block

    def _before_pca(
        self, weights: Weights, mean: np.ndarray, variance: np.ndarray, base_scale: np.ndarray
    ) -> BlockStatistics:
        """The frozen block, but with the identity in place of a PCA rotation."""
        block = identity_block(base_scale)
        if self.batch_norm:
            block = block._replace(
                mean=mean,
                variance=variance + _BATCH_NORM_EPSILON,
                scale=np.exp(weights["log_scale"], dtype=float),
            )
        if self.rotation == "householder":
            block = block._replace(rotation=householder(weights["reflections"], tf.float64).numpy())
        return block


def identity_block(base_scale: np.ndarray) -> BlockStatistics:
    """A frozen block that changes nothing, on a Gaussian with these standard deviations."""
    features = len(base_scale)
    return BlockStatistics(
        mean=np.zeros(features),
        variance=np.ones(features),
        scale=np.ones(features),
        rotation=np.eye(features),
        base_scale=base_scale,
    )


def principal_block(
    mean: np.ndarray, covariance: np.ndarray, multiplier: np.ndarray
) -> BlockStatistics:
    """The frozen block that is PCA of a flow's outputs, once each is scaled by its `multiplier`."""
    variance = np.maximum(np.diag(covariance), MIN_VARIANCE)
    regularized = covariance + _RIDGE * np.diag(variance)
    eigenvalues, rotation = principal_axes(scaled(regularized, multiplier))
    eigenvalues = np.maximum(eigenvalues, _RIDGE * np.min(variance * multiplier**2))
    scale = multiplier * np.sqrt(variance)
    return BlockStatistics(mean, variance, scale, rotation, np.sqrt(eigenvalues))


def mean_rotation(covariances: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The mean of the batches' PCA rotations, projected onto SO(n).

    An eigenvector's sign is arbitrary, so each is first aligned with the pooled covariance's.

    Args:
        covariances: Yields each batch's covariance. It is called twice, so that they need not all
            be held.
    """
    _, pooled = principal_axes(np.asarray(sum(covariances())))
    pooled[:, -1] *= np.linalg.slogdet(pooled).sign
    total = np.zeros_like(pooled)
    for covariance in covariances():
        _, axes = principal_axes(covariance)
        cosines = np.sum(axes * pooled, axis=0)
        total += np.where(cosines < 0, -axes, axes)
    return nearest_rotation(total)


def householder(vectors: Weights, dtype: tf.DType) -> tf.Tensor:
    """A block-diagonal orthogonal matrix, with one block for each matrix in `vectors`.

    For columns vᵢ the block is `H₁ ⋯ Hₙ`, with `Hᵢ = I - 2 vᵢvᵢᵀ / ‖vᵢ‖²`.
    """
    blocks = []
    for i in range(len(vectors)):
        # The product of the reflections in closed form: one solve in place of a loop.
        v = tf.math.l2_normalize(tf.cast(vectors[str(i)], dtype), axis=0)
        eye = tf.eye(v.shape[0], dtype=dtype)
        upper_gram = tf.linalg.band_part(tf.matmul(v, v, transpose_a=True), 0, -1)
        solved = tf.linalg.triangular_solve(upper_gram - eye / 2, tf.transpose(v), lower=False)
        blocks.append(tf.linalg.LinearOperatorFullMatrix(eye - v @ solved))
    return tf.linalg.LinearOperatorBlockDiag(blocks).to_dense()
