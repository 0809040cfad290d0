"""`transform` and `inverse_transform`, for the estimators and for every export."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfnpca._core.arrays import Array


@dataclass(frozen=True, eq=False)
class Truncation:
    """Which of a model's components a user sees, and in what units.

    Attributes:
        count: How many `transform` gives. None gives all.
        unit: What each of the model's components is divided by, if they are whitened.
    """

    count: int | None = None
    unit: np.ndarray | None = None

    def transform(self, model: Any, x: Array) -> Array:
        z = model.encode(x)[:, : self.count]
        return z if self.unit is None else z / model.xp.asarray(self.unit[: self.count], z.dtype)

    def inverse_transform(self, model: Any, z: Array) -> Array:
        """Takes any number of leading components."""
        if self.unit is not None:
            z = z * model.xp.asarray(self.unit, z.dtype)[: model.xp.shape(z)[1]]
        return model.decode(z)
