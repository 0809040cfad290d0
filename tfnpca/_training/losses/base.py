"""The contract of a loss term: what it is told of the data and of a batch, and what it returns."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple

import numpy as np

from tfnpca._core.arrays import Array, Operand
from tfnpca._core.specs import Batch, Spec, State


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
        z: `[rows, width]`, the components that the stage trains. A chosen flow has one for each
            feature, a table one for each coordinate that its autoencoder reads, and an image only
            its code.
        decode: From any number of leading components, `[rows, k]`, back to the rows.
        log_prob: `[rows]`, the log-density. It means something only if the block has a Gaussian.
        whitened: `z` divided by its expected standard deviations, for images and with the PCA
            block. For a table or a map it is `z` itself, which is centred but not scaled.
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
        name: Its key in the logs and in checkpoints. `Objective` refuses a name that another term
            has, or that the loop uses itself, such as "loss".
        weight: What the term is multiplied by in the loss.
        backoff: The stages of an image's components and of a chosen flow (`ValidatedStage`)
            multiply the weight by this whenever the validation error is above linear PCA's. The
            stages of a table, a map, an image's density and the paper ignore it, as Keras's `fit`
            does.
    """

    name: ClassVar[str]
    weight: float = 1.0
    backoff: float = 1.0

    def __call__(self, encoded: Encoded, state: State) -> Array:
        """The loss of each row, `[rows]`, or one scalar for the whole batch."""
        raise NotImplementedError

    def initial_state(self, statistics: DataStatistics) -> State:
        """The first `state`. Constants of the data go here, so that one graph serves any data."""
        return {}

    def next_state(self, encoded: Encoded, state: State) -> State:
        """The entries of `state` to change after this batch. Keras's own `fit` changes none."""
        return {}

    def draw(self, rng: np.random.Generator, size: int) -> Batch:
        """Random arrays to add to a batch of `size` rows, with one entry for each row.

        A table's stage draws "kept" itself, and its own array replaces a term's of that name.
        """
        return {}
