"""The autoencoder's fitted model."""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace


@dataclass(frozen=True, eq=False)
class Projection:
    """`encoder` and `decoder` have a vector in each row, in float64."""

    shape: tuple[int, ...]
    mean: np.ndarray
    scale: np.ndarray
    encoder: Array
    decoder: Array
    xp: ArrayNamespace = NUMPY

    @property
    def row_cost(self) -> int:
        return len(self.mean)

    def encode(self, x: Array) -> Array:
        flat = self.xp.reshape(self.xp.asarray(x, np.float64), (-1, len(self.mean)))
        z = (flat - self.mean) / self.scale @ self.xp.transpose(self.encoder)
        return self.xp.asarray(z, x.dtype)

    def decode(self, z: Array) -> Array:
        flat = self.xp.asarray(z, np.float64) @ self.decoder[: self.xp.shape(z)[1]]
        x = self.xp.reshape(flat * self.scale + self.mean, (-1, *self.shape))
        return self.xp.asarray(x, z.dtype)
