"""A fitted linear autoencoder as data, which any array library can apply."""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace


@dataclass(frozen=True, eq=False)
class Projection:
    """Encodes and decodes in float64. A result has the dtype of its input.

    Attributes:
        shape: The shape of one row.
        mean: `[features]`, subtracted before encoding.
        scale: `[features]`, what the centred row is divided by.
        encoder: `[components, features]`.
        decoder: `[components, features]`.
        xp: The array library that the methods compute with.
    """

    shape: tuple[int, ...]
    mean: np.ndarray
    scale: np.ndarray
    encoder: Array
    decoder: Array
    xp: ArrayNamespace = NUMPY

    @property
    def row_cost(self) -> int:
        """The width to give `in_chunks`."""
        return len(self.mean)

    def encode(self, x: Array) -> Array:
        """`[rows, components]`: the codes of `[rows, *shape]`."""
        flat = self.xp.reshape(self.xp.asarray(x, np.float64), (-1, len(self.mean)))
        z = (flat - self.mean) / self.scale @ self.xp.transpose(self.encoder)
        return self.xp.asarray(z, x.dtype)

    def decode(self, z: Array) -> Array:
        """`[rows, *shape]`: the rows for any number of leading components."""
        k = self.xp.shape(z)[1]
        flat = self.xp.asarray(z, np.float64) @ self.decoder[:k]
        x = self.xp.reshape(flat * self.scale + self.mean, (-1, *self.shape))
        return self.xp.asarray(x, z.dtype)
