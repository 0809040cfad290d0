"""`transform` and `inverse_transform`, for the estimators and for every export."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace


class Encoder(Protocol):
    """Gives the components of rows, in descending order."""

    @property
    def xp(self) -> ArrayNamespace: ...
    def encode(self, x: Array, /) -> Array: ...


class EncoderDecoder(Encoder, Protocol):
    """Also gives the rows for any number of leading components."""

    def decode(self, z: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Truncation:
    """Which of a model's components a user sees, and in what units.

    Attributes:
        count: How many components `transform` gives. None gives all.
        unit: What each of the model's components is divided by, if they are whitened.
    """

    count: int | None = None
    unit: np.ndarray | None = None

    def transform(self, model: Encoder, x: Array) -> Array:
        z = model.encode(x)[:, : self.count]
        if self.unit is None:
            return z
        return z / model.xp.asarray(self.unit[: self.count], z.dtype)

    def inverse_transform(self, model: EncoderDecoder, z: Array) -> Array:
        """The rows for any number of leading components."""
        if self.unit is not None:
            count = model.xp.shape(z)[1]
            z = z * model.xp.asarray(self.unit, z.dtype)[:count]
        return model.decode(z)
