"""Makes an image's leading components useful to a linear classifier, without labels.

Squared error in pixels spends components on shading, and makes each one a correction to those
before it, which a linear classifier cannot use. So the components must also predict, linearly, a
fixed descriptor of the image's edges. The stage puts those in the batch, as "descriptors".
"""

from collections import Counter

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import State
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

_DECAY = 0.95  # of the running covariance, at each step
_FULL_BATCH = 128  # a batch with fewer rows moves that covariance less, in proportion


class Descriptor(LossTerm, tag="edges"):
    """The squared error of the best linear prediction of the descriptor from k components.

    For whitened inputs, the least-squares coefficients are their covariance with the target. The
    state has a running mean of that, as "cross".

    Attributes:
        ks: The loss is averaged over these, so a k that is listed twice counts double.
    """

    name = "edges"
    ks: tuple[int, ...] = (2, 4, 8, 16, 32, 64)

    def initial_state(self, statistics: DataStatistics) -> State:
        shape = (len(statistics.unit), statistics.descriptor_size)
        return {"cross": np.zeros(shape, np.float32)}

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        squared_errors = []
        for k, repeats in Counter(self.ks).items():
            predicted = encoded.whitened[:, :k] @ state["cross"][:k]
            squared_errors.append(repeats * tf.square(predicted - encoded.batch["descriptors"]))
        return tf.reduce_sum(tf.add_n(squared_errors), axis=1) / len(self.ks)

    def next_state(self, encoded: Encoded, state: State) -> State:
        products = tf.matmul(encoded.whitened, encoded.batch["descriptors"], transpose_a=True)
        total = replica_sum(products)
        rate = (1 - _DECAY) * min(1.0, encoded.batch_size / _FULL_BATCH)
        return {"cross": (1 - rate) * state["cross"] + rate / encoded.batch_size * total}
