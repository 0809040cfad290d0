"""Two terms on the variances of the leading components, which are what keeps them in order."""

import math

import tensorflow as tf

from tfnpca._bijectors.moments import replica_sum
from tfnpca._losses.base import Coded, Term
from tfnpca._specs import Weights

_LEADING = 64


def _log_variances(coded: Coded) -> tf.Tensor:
    squares = replica_sum(tf.reduce_sum(tf.square(coded.white[:, :_LEADING]), axis=0))
    scale = coded.state["block"]["base_scale"][:_LEADING]
    return tf.math.log(squares / coded.size + 1e-3) + 2 * tf.math.log(scale)


class Spectrum(Term, tag="spectrum"):
    """How far they have moved from the data's own, in squared logarithms."""

    name = "spectrum"

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        start = 2 * tf.math.log(coded.state["block"]["first_base_scale"][:_LEADING])
        return tf.reduce_mean(tf.square(_log_variances(coded) - start))


class Gaps(Term, tag="eigenvalue_gaps"):
    """How far each falls short of twice the next, in squared logarithms.

    Where they are nearly equal, as on a Swiss roll, their axes are arbitrary, and the final
    rotation would not be the one that the flow was trained with.
    """

    name = "gaps"

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        logs = _log_variances(coded)
        return tf.reduce_sum(tf.square(tf.nn.relu(math.log(2) - (logs[:-1] - logs[1:]))))
