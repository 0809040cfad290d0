"""The contract of a loss term: what it is told of the data and of a batch, and what it returns."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple

import numpy as np

from tfnpca._core.arrays import Array, Operand
from tfnpca._core.specs import Spec, Weights


class DataStatistics(NamedTuple):
    """What a term is told of the data, once, before training.

    Attributes:
        unit: `[features]`, the size of one of the flow's units in the data's own.
        error_scale: `[features]`, the same in the units that errors are measured in.
        linear_errors: `[features + 1]`, linear PCA's mean squared error of a row, at each k from 0.
        descriptor_size: The values in an image's descriptor, if the batches have those.
    """

    unit: np.ndarray
    error_scale: np.ndarray
    linear_errors: np.ndarray
    descriptor_size: int = 0


class Encoded(NamedTuple):
    """What the model makes of this replica's rows of a batch.

    A term that needs the other replicas' rows too gets them from `tfnpca._core.replicas`.

    Attributes:
        z: `[rows, features]`, the components.
        decode: From any number of leading components, `[rows, k]`, back to the rows.
        log_prob: `[rows]`, the log-density. It means something only if the block has a Gaussian.
        whitened: The components over their expected standard deviations, where those are known.
        batch_size: The rows over all the replicas.
        batch: The "clean" rows in the flow's units, the "noise" that was added before encoding
            them, and whatever the terms drew or the stage added.
    """

    z: Array
    decode: Callable[[Array], Array]
    log_prob: Operand
    whitened: Array
    batch_size: int = 0
    batch: Mapping[str, Array] = MappingProxyType({})


class LossTerm(Spec):
    """One term of a loss. Lower is better. Its settings are the fields of a frozen dataclass.

    A subclass gives `name` and `__call__`. The other methods are optional.

    Attributes:
        name: Its key in the logs and in checkpoints.
        weight: In the sum of the terms.
        backoff: A stage that validates checkpoints multiplies the weight by this whenever the
            reconstruction error is above linear PCA's.
    """

    name: ClassVar[str]
    weight: float = 1.0
    backoff: float = 1.0

    def __call__(self, encoded: Encoded, state: Weights) -> Array:
        """The loss of each row, `[rows]`, or one scalar for the whole batch."""
        raise NotImplementedError

    def initial_state(self, statistics: DataStatistics) -> Weights:
        """The first `state`. Constants of the data go here, so that one graph serves any data."""
        return {}

    def next_state(self, encoded: Encoded, state: Weights) -> Weights:
        """The entries of `state` to change after this batch. Keras's own `fit` changes none."""
        return {}

    def draw(self, rng: np.random.Generator, size: int) -> Weights:
        """Random arrays to add to a batch of `size` rows, with one entry for each row."""
        return {}
