"""Layers for wide tables, whose weights grow only linearly with the columns."""

from typing import Any

import numpy as np
import scipy.linalg

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer, split


def _padded(xp: ArrayNamespace, z: Array, width: int) -> Array:
    return xp.pad(z, [(0, 0), (0, width - xp.shape(z)[1])])


class Reflections(Layer, tag="reflections"):
    """A product of Householder reflections, `I - vectors @ kernel @ vectors.T`, and then `signs`.

    Like `Rotation`, it takes any number of leading components back.
    """

    @staticmethod
    def onto(axes: np.ndarray, dtype: Any) -> Weights:
        """The weights whose first components lie along the orthonormal columns of `axes`.

        Rounding the vectors to `dtype` moves the axes a little, and leaves the map orthogonal.
        """
        (packed, _), diagonal = scipy.linalg.qr(axes, mode="raw")
        rank, signs = axes.shape[1], np.ones(len(axes))
        packed[:rank] = np.tril(packed[:rank], -1) + np.eye(rank)
        vectors = packed.astype(dtype, order="C")
        gram = np.matmul(vectors.T, vectors, dtype=float)
        kernel = np.linalg.inv(np.triu(gram) - np.diag(np.diag(gram)) / 2)
        # LAPACK skips a reflection that it does not need, and this product never does.
        signs[:rank] = np.sign(np.diag(diagonal)) * np.where(np.diag(gram) == 1, -1, 1)
        return {"vectors": vectors, "kernel": kernel, "signs": signs}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return (x - x @ w["vectors"] @ w["kernel"] @ xp.transpose(w["vectors"])) * w["signs"], 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        z = z * w["signs"][: xp.shape(z)[1]]
        along = z @ w["vectors"][: xp.shape(z)[1]] @ xp.transpose(w["kernel"])
        return _padded(xp, z, w["signs"].shape[0]) - along @ xp.transpose(w["vectors"])


class Leading(Layer, tag="leading"):
    """`inner` on the first `count` coordinates, over `unit`. `forward` takes any number."""

    count: int
    inner: Layer

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        head, rest = split(xp, x, [self.count, x.shape[1] - self.count], 1)
        head, log_det = self.inner.inverse_and_log_det(xp, w["inner"], head / w["unit"])
        return xp.concat([head * w["unit"], rest], axis=1), log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        head = xp.reshape(_padded(xp, z[:, : self.count], self.count), (-1, self.count))
        head = self.inner.forward(xp, w["inner"], head / w["unit"]) * w["unit"]
        return xp.concat([head, z[:, self.count :]], axis=1)
