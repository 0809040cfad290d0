"""A table's error, for rows that come with a weight and a mask of the components that they keep."""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.moments import replica_sum
from tfnpca._losses.base import Coded, Term
from tfnpca._specs import Weights


class Truncation(Term):
    """Squared error over PCA's. A component that is not kept takes its mean, as in the model.

    The rows at the `top` k are divided by their running mean. That makes their loss a logarithm, to
    which each halving counts the same, however small the error already is.

    If the batch has `gaps`, the error in those cells is left out. The state then has `axes`, which
    turn coordinates into the cells of the columns that have gaps.
    """

    name = "truncation"
    top: int = 1

    def start(self, setting: object) -> Weights:
        return {"running": np.float32(1)}

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        batch, keep = coded.batch, coded.batch["keep"]
        mean = replica_sum(batch["plain_share"][None] @ coded.z[:, : self.top])
        mean = tf.pad(mean, [[0, 0], [0, coded.z.shape[1] - self.top]])
        miss = coded.decode(mean + keep * (coded.z - mean)) - batch["clean"]
        weight = batch["weight"] / tf.where(batch["at_top"] > 0, own["running"], 1.0)
        error = tf.reduce_sum(tf.square(miss), axis=1)
        if "gaps" in batch:
            error -= tf.reduce_sum(batch["gaps"] * tf.square(miss @ own["axes"]), axis=1)
        return coded.size * weight * error

    def next_state(self, coded: Coded, own: Weights, loss: tf.Tensor) -> Weights:
        now = replica_sum(tf.reduce_sum(loss * coded.batch["at_top"])) / coded.size
        return {"running": own["running"] * (0.95 + 0.05 * now)}
