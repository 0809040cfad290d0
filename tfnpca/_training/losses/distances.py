"""Keeps the code a fair picture of the table. Without this term it folds, and its axes wander."""

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_rows
from tfnpca._core.specs import Weights
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

_SOFTENING = 1e-4  # of the total variance; a square root has no slope at 0


class Distances(LossTerm):
    """The mean squared change in the distances between rows, over PCA's error at `code_size`.

    This is the stress of multidimensional scaling. It takes the first quarter of the batch.
    """

    name = "distances"
    code_size: int = 1

    def initial_state(self, statistics: DataStatistics) -> Weights:
        errors = statistics.linear_errors.astype(np.float32)
        return {"unit": errors[self.code_size], "softening": _SOFTENING * errors[0]}

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        def distances(x: tf.Tensor) -> tf.Tensor:
            x = replica_rows(x)[: encoded.batch_size // 4]
            norms = tf.reduce_sum(x * x, axis=1)
            squared = norms[:, None] + norms - 2 * tf.matmul(x, x, transpose_b=True)
            return tf.sqrt(tf.maximum(squared, 0.0) + state["softening"])

        change = distances(encoded.z[:, : self.code_size]) - distances(encoded.batch["clean"])
        return tf.reduce_mean(tf.square(change)) / state["unit"]
