"""Keeps neighbouring rows together in the leading components.

The stage must draw its batches in pairs: row `i + batch_size // 2` is a neighbour of row `i`.
"""

from collections import Counter

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_rows
from tfnpca._core.specs import State, saved_as
from tfnpca._training.losses.base import Encoded, LossTerm

_RANK_POWER = -0.25  # component i has the weight `i ** _RANK_POWER` in a squared distance


class Neighbors(LossTerm, tag="neighbours"):
    """InfoNCE on the first k components: each row must pick out its own neighbour in the batch.

    The codes are scaled to a mean squared length of 1, and the similarity of two is
    `(1 + distance² / bandwidth) ** -sharpness`. With a sharpness of 1 this is t-SNE's loss, as a
    contrast within the batch (Damrich et al., 2023).

    Attributes:
        ks: The numbers of components, ascending. The loss is averaged over these, so a k that is
            listed twice counts double.
        bandwidth: The squared distance within which two codes are alike.
        sharpness: How fast the similarity falls beyond that.
        pairs: How many of the batch's first pairs count. None takes all.
    """

    name = "neighbours"
    ks: tuple[int, ...] = (8, 16)
    bandwidth: float = saved_as("reach", default=0.2)
    sharpness: float = 3.0
    pairs: int | None = None

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        features = encoded.whitened.shape[1]
        leading = replica_rows(encoded.whitened[:, : self.ks[-1]])
        half = encoded.batch_size // 2
        losses = []
        for k, repeats in Counter(min(k, features) for k in self.ks).items():
            codes = _normalized_codes(leading, k)
            anchors = codes[:half][: self.pairs]
            neighbors = codes[half : 2 * half][: self.pairs]
            losses += [self._cross_entropy(anchors, neighbors)] * repeats
        return tf.reduce_mean(losses)

    def _cross_entropy(self, anchors: tf.Tensor, neighbors: tf.Tensor) -> tf.Tensor:
        """`[pairs]`: the cross-entropy of picking each anchor's own neighbour from them all."""
        squared = tf.reduce_sum(anchors**2, 1, keepdims=True) + tf.reduce_sum(neighbors**2, 1)
        squared -= 2 * tf.matmul(anchors, neighbors, transpose_b=True)
        logits = -self.sharpness * tf.math.log1p(tf.maximum(squared, 0) / self.bandwidth)
        return tf.reduce_logsumexp(logits, axis=1) - tf.linalg.diag_part(logits)


def _normalized_codes(components: tf.Tensor, k: int) -> tf.Tensor:
    """The first k components, weighted by rank and scaled to a mean squared length of 1."""
    weights = np.arange(1, k + 1) ** _RANK_POWER
    codes = components[:, :k] * np.sqrt(weights / weights.sum()).astype(np.float32)
    return codes * tf.math.rsqrt(k * tf.reduce_mean(tf.square(codes)))
