"""What the layers of formats 1 to 3 made their first weights from."""

from dataclasses import dataclass

import numpy as np

from tfnpca._layers.base import Initializer


@dataclass(frozen=True)
class OldInitializer(Initializer):
    """Also holds constants from the data. They are None where only the weights' names matter.

    Attributes:
        read: `[features, leading]`, for `CoupledSubspace`.
        write: `[leading, features]`, for `CoupledSubspace`.
        knots: `[pieces + 1, features]`, for `Marginal`.
    """

    read: np.ndarray | None = None
    write: np.ndarray | None = None
    knots: np.ndarray | None = None
