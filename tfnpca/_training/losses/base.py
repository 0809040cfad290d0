"""What a term is given, and what it gives."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfnpca._core.arrays import Array
from tfnpca._core.specs import Spec, Weights


class DataStatistics(NamedTuple):
    """What terms may know of the data.

    Attributes:
        unit: The frame's, which turns the flow's units into the data's.
        error_scale: Turns the flow's units into those of errors.
        linear_errors: Linear PCA's summed squared error, for k from 0 to n.
        descriptor_size: The width of the rows' descriptors.
    """

    unit: np.ndarray
    error_scale: np.ndarray
    linear_errors: np.ndarray
    descriptor_size: int = 0


class Encoded(NamedTuple):
    """What the model makes of one replica's share of a batch of `size` rows.

    Attributes:
        z: The components.
        decode: From any number of leading ones back to the model's input.
        whitened: The components over the base's scale.
        batch: `clean` rows in the flow's units, their `noise`, and whatever the terms drew.
    """

    z: Array
    decode: Callable[[Array], Array]
    log_prob: Any
    whitened: Array
    batch_size: int = 0
    batch: Any = None


class LossTerm(Spec):
    """`backoff` multiplies the weight after each validation with more error than PCA's."""

    name: ClassVar[str]
    weight: float = 1.0
    backoff: float = 1.0

    def initial_state(self, statistics: DataStatistics) -> Weights:
        """The first state. Constants from the data go here, so that a graph serves any data."""
        return {}

    def draw(self, rng: np.random.Generator, size: int) -> Weights:
        """Random values to add to a batch."""
        return {}

    def __call__(self, encoded: Encoded, state: Weights) -> Array:
        """Each row's loss, or one for all. `own` is this term's state."""
        raise NotImplementedError

    def next_state(self, encoded: Encoded, state: Weights, loss: Array) -> Weights:
        return {}
