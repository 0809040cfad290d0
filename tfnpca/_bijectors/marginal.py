"""A learned, monotone, piecewise-linear map of each feature on its own."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer, like

# Adam moves a weight by about its learning rate a step, but the bin that holds an image's
# background must stretch a hundredfold within a few hundred steps.
_OWN_RATE = 4.0
_SHARED_RATE = 20.0


class Marginal(Layer):
    """Fixed knots and learned slopes; the identity at the start. The outer pieces have no end.

    Its jumps in slope suit dequantised data, whose density jumps at the edge of each integer's bin.

    Args:
        knots: `[pieces + 1, n]`, increasing along the first axis.
    """

    def __init__(self, knots: np.ndarray) -> None:
        pieces, n = len(knots) - 1, knots.shape[1]
        super().__init__(
            [
                tf.Variable(knots, trainable=False, dtype=tf.float64),
                tf.Variable(tf.zeros([pieces, n])),
                tf.Variable(tf.zeros([pieces, 1])),
            ]
        )

    def _pieces(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The start of each piece in the data and in the latent space, and its log-slope."""
        knots, own, shared = (like(weight, x) for weight in self.weights)
        log_slopes = _OWN_RATE * own + _SHARED_RATE * shared
        levels = tf.cumsum(tf.exp(log_slopes) * (knots[1:] - knots[:-1]), exclusive=True)
        fixed = 2 * own.shape[0] // 3  # one knot stays put, so a stretch moves only its own side
        return knots[:-1], levels + (knots[fixed] - levels[fixed]), log_slopes

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        knots, levels, log_slopes = self._pieces(x)
        pick = _picker(x, knots)
        y = pick(levels) + (x - pick(knots)) * pick(tf.exp(log_slopes))
        return y, tf.reduce_sum(pick(log_slopes), axis=1)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        knots, levels, log_slopes = self._pieces(z)
        pick = _picker(z, levels)
        return pick(knots) + (z - pick(levels)) * pick(tf.exp(-log_slopes))


def _picker(x: tf.Tensor, starts: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
    """Looks up, in a `[pieces, n]` table, the entry of the piece that each element lies in."""
    n = x.shape[1]
    piece = tf.add_n([tf.cast(x > start, tf.int32) for start in tf.unstack(starts[1:])])
    index = piece * n + tf.range(n)
    return lambda table: tf.gather(tf.reshape(table, [-1]), index)
