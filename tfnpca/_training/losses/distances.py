"""Keeps the distances between rows. Without this term a table's code folds, and its axes wander."""

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_rows
from tfnpca._core.specs import State
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

# This share of the total variance is added under each square root, whose slope at 0 is infinite.
_SOFTENING = 1e-4
_BATCH_DIVISOR = 4  # only the first quarter of the batch is used; the cost grows as its square


class Distances(LossTerm):
    """The stress of multidimensional scaling, divided by linear PCA's reconstruction error.

    The stress is the mean squared difference between the distance of two rows and that of their
    codes.

    Attributes:
        code_size: How many leading components make the code.
    """

    name = "distances"
    code_size: int = 1

    def initial_state(self, statistics: DataStatistics) -> State:
        errors = statistics.linear_errors.astype(np.float32)
        return {"unit": errors[self.code_size], "softening": _SOFTENING * errors[0]}

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        rows = encoded.batch_size // _BATCH_DIVISOR
        between_codes = _distances(encoded.z[:, : self.code_size], rows, state["softening"])
        between_rows = _distances(encoded.batch["clean"], rows, state["softening"])
        return tf.reduce_mean(tf.square(between_codes - between_rows)) / state["unit"]


def _distances(x: tf.Tensor, rows: int, softening: tf.Tensor) -> tf.Tensor:
    """`[rows, rows]`: between the first rows of the whole batch, whichever replica has them."""
    x = replica_rows(x)[:rows]
    squared_norms = tf.reduce_sum(x * x, axis=1)
    squared = squared_norms[:, None] + squared_norms - 2 * tf.matmul(x, x, transpose_b=True)
    return tf.sqrt(tf.maximum(squared, 0.0) + softening)
