"""Layers for wide tables, whose weights grow only linearly with the columns."""

import numpy as np
import scipy.linalg

from tfnpca._core.arrays import Array, ArrayNamespace, DType
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer, split


class Reflections(Layer, tag="reflections"):
    """A rotation as a product of Householder reflections, in the compact WY form.

    Its matrix is `(I - vectors @ kernel @ vectors.T) * signs`. As in `Rotation`, `forward` takes
    any number of leading components.

    Weights:
        vectors: `[features, rank]`, one for each reflection.
        kernel: `[rank, rank]`, upper triangular.
        signs: `[features]`.
    """

    @staticmethod
    def onto(axes: np.ndarray, dtype: DType) -> Weights:
        """The weights whose first components lie along the orthonormal columns of `axes`.

        Rounding the vectors to `dtype` moves the axes a little, and leaves the map orthogonal.
        """
        features, rank = axes.shape
        (packed, _), triangle = scipy.linalg.qr(axes, mode="raw")
        packed[:rank] = np.tril(packed[:rank], -1) + np.eye(rank)  # LAPACK leaves out the ones
        vectors = packed.astype(dtype, order="C")
        gram = np.matmul(vectors.T, vectors, dtype=float)
        kernel = np.linalg.inv(np.triu(gram) - np.diag(np.diag(gram)) / 2)

        # LAPACK skips a reflection that it does not need, and this product never does.
        was_skipped = np.diag(gram) == 1
        signs = np.ones(features)
        signs[:rank] = np.sign(np.diag(triangle)) * np.where(was_skipped, -1, 1)
        return {"vectors": vectors, "kernel": kernel, "signs": signs}

    def axis_count(self, w: Weights) -> int:
        """How many axes `onto` was given. The later components lie along arbitrary ones."""
        return len(w["kernel"])

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        reflected = x - x @ w["vectors"] @ w["kernel"] @ xp.transpose(w["vectors"])
        return reflected * w["signs"], 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        given = xp.shape(z)[1]
        z = z * w["signs"][:given]
        coefficients = z @ w["vectors"][:given] @ xp.transpose(w["kernel"])
        return _padded(xp, z, w["signs"].shape[0]) - coefficients @ xp.transpose(w["vectors"])


class Leading(Layer, tag="leading"):
    """Runs `inner` on the first `count` coordinates. `forward` takes any number of leading ones.

    Weights:
        unit: A scalar. `inner` sees the coordinates divided by it.
        inner: Those of `inner`.
    """

    count: int
    inner: Layer

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        leading, rest = split(xp, x, [self.count, x.shape[1] - self.count], axis=1)
        leading, log_det = self.inner.inverse_and_log_det(xp, w["inner"], leading / w["unit"])
        return xp.concat([leading * w["unit"], rest], axis=1), log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        leading = _padded(xp, z[:, : self.count], self.count)
        leading = xp.reshape(leading, (-1, self.count))  # which tells a graph the width
        leading = self.inner.forward(xp, w["inner"], leading / w["unit"]) * w["unit"]
        return xp.concat([leading, z[:, self.count :]], axis=1)


def _padded(xp: ArrayNamespace, z: Array, width: int) -> Array:
    """With columns of zeros up to this width."""
    return xp.pad(z, [(0, 0), (0, width - xp.shape(z)[1])])
