"""Makes an image's leading components useful to a linear classifier, without labels.

Squared error in pixels spends components on shading, and makes each one a correction to those
before it, which a linear classifier cannot use.
"""

from collections import Counter

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Weights
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

_DECAY = 0.95


class Descriptor(LossTerm, tag="edges"):
    """The error of the best linear prediction of the descriptor from the first k components.

    It is averaged over `ks`, so a k that is there twice counts double.
    """

    name = "edges"
    ks: tuple[int, ...] = (2, 4, 8, 16, 32, 64)

    def initial_state(self, statistics: DataStatistics) -> Weights:
        return {"cross": np.zeros((len(statistics.unit), statistics.descriptor_size), "f4")}

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        target = encoded.batch["descriptors"]
        slopes = state["cross"]
        counts = Counter(self.ks).items()
        misses = [n * tf.square(encoded.whitened[:, :k] @ slopes[:k] - target) for k, n in counts]
        return tf.reduce_sum(tf.add_n(misses), axis=1) / len(self.ks)

    def next_state(self, encoded: Encoded, state: Weights, loss: tf.Tensor) -> Weights:
        total = replica_sum(
            tf.matmul(encoded.whitened, encoded.batch["descriptors"], transpose_a=True)
        )
        rate = (1 - _DECAY) * min(1.0, encoded.batch_size / 128)
        return {"cross": (1 - rate) * state["cross"] + rate / encoded.batch_size * total}
