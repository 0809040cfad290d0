"""Two losses for images that make the leading components useful to a classifier, without labels.

Squared error in pixels spends components on shading, and makes each one a correction to those
before it, which a linear classifier cannot use.
"""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.moments import replica_sum
from tfnpca._config import Config

_KS = (2, 4, 8, 16, 32, 64)
_NEIGHBOUR_KS = (8, 16)
_DECAY = 0.95
# The heavy-tailed similarity of two codes is (1 + distance² / _REACH) ** -_SHARPNESS.
_REACH = 0.2
_SHARPNESS = 3.0


class EdgeTerm:
    """The error of the best linear prediction of the descriptor from the first k components."""

    def __init__(self, features: int, width: int, config: Config) -> None:
        self._batch_size = config.batch_size
        self._cross = tf.Variable(tf.zeros([features, width]), trainable=False)
        self.state = [self._cross]

    def __call__(self, white: tf.Tensor, whiten: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Each row's loss. `whiten` is the matrix that made `white`."""
        # For white inputs, least squares is their covariance with the target.
        slopes = tf.matmul(whiten[:, : _KS[-1]], self._cross, transpose_a=True)
        misses = [tf.square(white[:, :k] @ slopes[:k] - target) for k in _KS]
        return tf.reduce_sum(tf.add_n(misses), axis=1) / len(_KS)

    def next_state(self, normalized: tf.Tensor, target: tf.Tensor) -> list[tf.Tensor]:
        total = replica_sum(tf.matmul(normalized, target, transpose_a=True))
        rate = (1 - _DECAY) * min(1.0, self._batch_size / 128)
        return [(1 - rate) * self._cross + rate / self._batch_size * total]


def neighbour_loss(white: tf.Tensor, batch_size: int) -> tf.Tensor:
    """InfoNCE on the first k components: row i of the global batch must pick out row i + half."""
    ks = [min(k, white.shape[1]) for k in _NEIGHBOUR_KS]
    leading, half = white[:, : ks[-1]], batch_size // 2
    context = tf.distribute.get_replica_context()
    if context is not None and context.num_replicas_in_sync > 1:
        leading = context.all_gather(leading, axis=0)
    losses = []
    for k in ks:
        weights = np.arange(1, k + 1) ** -0.25
        codes = leading[:, :k] * np.sqrt(weights / weights.sum()).astype("f4")
        codes *= tf.math.rsqrt(k * tf.reduce_mean(tf.square(codes)))
        first, second = codes[:half], codes[half : 2 * half]
        squared = tf.reduce_sum(first**2, 1, keepdims=True) + tf.reduce_sum(second**2, 1)
        squared -= 2 * tf.matmul(first, second, transpose_b=True)
        logits = -_SHARPNESS * tf.math.log1p(tf.maximum(squared, 0) / _REACH)
        losses.append(tf.reduce_logsumexp(logits, axis=1) - tf.linalg.diag_part(logits))
    return tf.reduce_mean(losses)
