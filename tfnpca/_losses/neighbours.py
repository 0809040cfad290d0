"""Keeps neighbours together. Row i of the global batch is paired with row i + half."""

from collections import Counter

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.moments import replica_rows
from tfnpca._losses.base import Coded, Term
from tfnpca._specs import Weights

# The heavy-tailed similarity of two codes is (1 + distance² / _REACH) ** -_SHARPNESS.
_REACH = 0.2
_SHARPNESS = 3.0


class Neighbours(Term, tag="neighbours"):
    """InfoNCE on the first k components: each row must pick out its partner.

    It is averaged over `ks`, so a k that is there twice counts double.
    """

    name = "neighbours"
    ks: tuple[int, ...] = (8, 16)

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        leading, half, losses = replica_rows(coded.white[:, : self.ks[-1]]), coded.size // 2, []
        for k, times in Counter(min(k, coded.white.shape[1]) for k in self.ks).items():
            weights = np.arange(1, k + 1) ** -0.25
            codes = leading[:, :k] * np.sqrt(weights / weights.sum()).astype("f4")
            codes *= tf.math.rsqrt(k * tf.reduce_mean(tf.square(codes)))
            first, second = codes[:half], codes[half : 2 * half]
            squared = tf.reduce_sum(first**2, 1, keepdims=True) + tf.reduce_sum(second**2, 1)
            squared -= 2 * tf.matmul(first, second, transpose_b=True)
            logits = -_SHARPNESS * tf.math.log1p(tf.maximum(squared, 0) / _REACH)
            losses += [tf.reduce_logsumexp(logits, axis=1) - tf.linalg.diag_part(logits)] * times
        return tf.reduce_mean(losses)
