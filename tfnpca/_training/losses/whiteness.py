"""Keeps a code nearly centred and uncorrelated, so that making it exactly so costs no error."""

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import State
from tfnpca._training.losses.base import Encoded, LossTerm

_RANK_POWER = -0.5  # component i has the weight `i ** _RANK_POWER`, so early ones count more


class Whiteness(LossTerm, tag="whiteness"):
    """An unbiased estimate of how far the second moments of `(1, code)` are from the identity.

    The constant 1 brings the code's mean into those moments, and has the first component's weight.
    With the weights w on the diagonal of W, and `u = √w · (1, code)`, the distance is

        ‖E[uuᵀ] - W‖² = E[(u·u')²] - 2 E[uᵀWu] + ‖w‖²,    for two independent rows u and u'.
    """

    name = "whiteness"

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        code = encoded.whitened
        ranks = np.arange(1, code.shape[1] + 1)
        weights = np.append(1, ranks**_RANK_POWER).astype(np.float32)
        u = tf.concat([tf.ones_like(code[:, :1]), code], axis=1) * np.sqrt(weights)
        squares = tf.square(u)
        scatter = replica_sum(tf.matmul(u, u, transpose_a=True))

        # A row's product with itself is left out, since it would be the bias.
        with_all_rows = tf.reduce_sum(u @ scatter * u, axis=1)
        with_other_rows = with_all_rows - tf.reduce_sum(squares, axis=1) ** 2
        trace = tf.reduce_sum(squares * weights, axis=1)
        return with_other_rows / (encoded.batch_size - 1) - 2 * trace + np.sum(weights**2)
