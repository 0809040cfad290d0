"""Keeps a code nearly centred and uncorrelated, so that making it exactly so costs no error."""

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Weights
from tfnpca._training.losses.base import Encoded, LossTerm


class Whiteness(LossTerm, tag="whiteness"):
    """The squared distance of the moments of (1, code) from the identity, without sampling bias.

    The entry for components i and j counts 1 / sqrt(i·j), and the constant is like the first.
    """

    name = "whiteness"

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        weights = np.r_[1, np.arange(1, encoded.whitened.shape[1] + 1) ** -0.5].astype("f4")
        u = tf.concat([tf.ones_like(encoded.whitened[:, :1]), encoded.whitened], axis=1) * np.sqrt(
            weights
        )
        squares, moments = tf.square(u), replica_sum(tf.matmul(u, u, transpose_a=True))
        # Each row's products with all the others; its product with itself would be the bias.
        products = tf.reduce_sum(u @ moments * u, axis=1) - tf.reduce_sum(squares, axis=1) ** 2
        trace = tf.reduce_sum(squares * weights, axis=1)
        return products / (encoded.batch_size - 1) - 2 * trace + np.sum(weights**2)
