"""Makes an image's leading components useful to a linear classifier, without labels.

Squared error in pixels spends components on shading, and makes each one a correction to those
before it, which a linear classifier cannot use.
"""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.moments import replica_sum
from tfnpca._losses.base import Coded, Setting, Term
from tfnpca._specs import Weights

_KS = (2, 4, 8, 16, 32, 64)
_DECAY = 0.95


class Edges(Term):
    """The error of the best linear prediction of the descriptor from the first k components."""

    name = "edges"

    def start(self, setting: Setting) -> Weights:
        return {"cross": np.zeros((len(setting.unit), setting.described), "f4")}

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        block, target = coded.state["block"], coded.batch["described"]
        axes = block["rotation"][:, : _KS[-1]] / block["base_scale"][: _KS[-1]]
        # For white inputs, least squares is their covariance with the target.
        slopes = tf.matmul(block["units"][:, None] * axes, own["cross"], transpose_a=True)
        misses = [tf.square(coded.white[:, :k] @ slopes[:k] - target) for k in _KS]
        return tf.reduce_sum(tf.add_n(misses), axis=1) / len(_KS)

    def next_state(self, coded: Coded, own: Weights, loss: tf.Tensor) -> Weights:
        total = replica_sum(tf.matmul(coded.normalized, coded.batch["described"], transpose_a=True))
        rate = (1 - _DECAY) * min(1.0, coded.size / 128)
        return {"cross": (1 - rate) * own["cross"] + rate / coded.size * total}
