"""Two terms that keep a table's leading components a fair picture of it, and not a folded one."""

import tensorflow as tf

from tfnpca._bijectors.moments import replica_rows
from tfnpca._losses.base import Coded, Term
from tfnpca._specs import Weights


def _whole_batch(coded: Coded, top: int) -> list[tf.Tensor]:
    """The leading components, the rows in principal coordinates, and each row's share."""
    return [replica_rows(x) for x in (coded.z[:, :top], coded.batch["clean"], coded.batch["share"])]


def _distances(x: tf.Tensor) -> tf.Tensor:
    norms = tf.reduce_sum(x * x, axis=1)
    squared = norms[:, None] + norms - 2 * tf.matmul(x, x, transpose_b=True)
    return tf.sqrt(tf.maximum(squared, 0.0) + 1e-3)  # the root has no slope at 0


class Distances(Term):
    """The mean squared change in the distances within a quarter of the batch."""

    name = "distances"
    top: int = 1

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        z, x, share = (part[: coded.size // 4] for part in _whole_batch(coded, self.top))
        share /= tf.reduce_sum(share)
        return tf.reduce_sum(share[:, None] * share * tf.square(_distances(z) - _distances(x)))


class Linearity(Term):
    """The sum of 1 - R² for PCA's leading components, regressed linearly on ours."""

    name = "linearity"
    top: int = 1

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        z, x, share = _whole_batch(coded, self.top)
        z, x = (tf.sqrt(share)[:, None] * (a - share[None] @ a) for a in (z, x[:, : self.top]))
        z, x = tf.math.l2_normalize(z, axis=0), tf.math.l2_normalize(x, axis=0)
        fixed = tf.stop_gradient(z)  # at their optimum the slopes carry no gradient
        gram = tf.matmul(fixed, fixed, transpose_a=True) + 1e-4 * tf.eye(self.top)
        # A bad batch must give a loss that is not finite, for the loop to skip. `solve` raises.
        gram = tf.where(tf.reduce_all(tf.math.is_finite(gram)), gram, tf.eye(self.top))
        slopes = tf.linalg.solve(gram, tf.matmul(fixed, x, transpose_a=True))
        return tf.reduce_sum(tf.square(z @ slopes - x))
