"""Keeps neighbours together. Row i of the global batch is paired with row i + half."""

from collections import Counter

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_rows
from tfnpca._core.specs import Weights, saved_as
from tfnpca._training.losses.base import Encoded, LossTerm


class Neighbours(LossTerm, tag="neighbours"):
    """InfoNCE on the first k components: each row must pick out its partner.

    The codes are scaled to a mean square length of 1, and the similarity of two is
    `(1 + distance² / reach) ** -sharpness`. With a sharpness of 1 this is t-SNE's loss, as a
    contrast within the batch (Damrich et al., 2023).

    Attributes:
        ks: The loss is averaged over them, so a k that is there twice counts double.
        pairs: How many of the batch's first pairs count. None takes all.
    """

    name = "neighbours"
    ks: tuple[int, ...] = (8, 16)
    bandwidth: float = saved_as("reach", 0.2)
    sharpness: float = 3.0
    pairs: int | None = None

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        leading, half, losses = (
            replica_rows(encoded.whitened[:, : self.ks[-1]]),
            encoded.batch_size // 2,
            [],
        )
        for k, times in Counter(min(k, encoded.whitened.shape[1]) for k in self.ks).items():
            weights = np.arange(1, k + 1) ** -0.25
            codes = leading[:, :k] * np.sqrt(weights / weights.sum()).astype("f4")
            codes *= tf.math.rsqrt(k * tf.reduce_mean(tf.square(codes)))
            first = codes[:half][: self.pairs]
            second = codes[half : 2 * half][: self.pairs]
            squared = tf.reduce_sum(first**2, 1, keepdims=True) + tf.reduce_sum(second**2, 1)
            squared -= 2 * tf.matmul(first, second, transpose_b=True)
            logits = -self.sharpness * tf.math.log1p(tf.maximum(squared, 0) / self.bandwidth)
            losses += [tf.reduce_logsumexp(logits, axis=1) - tf.linalg.diag_part(logits)] * times
        return tf.reduce_mean(losses)
