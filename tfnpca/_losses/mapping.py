"""The terms that make a map. Row i of the global batch is a neighbour of row i + half."""

import tensorflow as tf

from tfnpca._bijectors.moments import replica_rows
from tfnpca._losses.base import Coded, Term
from tfnpca._losses.truncation import Truncation
from tfnpca._specs import Weights, mapped

_LEAST_CROWD = 0.002  # with less around a row nothing pushes it, or the map would grow for ever
_LAYOUT_ROWS = 128  # of each half


def _halves(x: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    x, half = replica_rows(x), size // 2
    return x[:half], x[half : 2 * half]


def _squared_distances(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    products = tf.matmul(a, b, transpose_b=True)
    return tf.maximum(tf.reduce_sum(a * a, 1)[:, None] + tf.reduce_sum(b * b, 1) - 2 * products, 0)


class Together(Term):
    """Neighbours attract and all rows repel, at distances in units of the state's "reach".

    PaCMAP's loss (Wang et al., 2021) opens gaps between clusters. t-SNE's, as a contrast within the
    batch (Damrich et al., 2023), keeps the order inside them, and has the share `fine`.
    """

    name = "together"
    width: int = 2
    fine: float = 0.6

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        a, b = _halves(coded.z[:, : self.width] / own["reach"], coded.size)
        near, far = 1 + tf.reduce_sum(tf.square(a - b), axis=1), 1 + _squared_distances(a, b)
        others = 1 - tf.eye(coded.size // 2)
        coarse = 10 * near / (10 + near) + 80 * tf.reduce_mean(others / (1 + far), axis=1)
        fine = tf.math.log(near * (tf.reduce_mean(1 / far, axis=1) + _LEAST_CROWD))
        return tf.reduce_mean((1 - self.fine) * coarse + self.fine * fine)


class Layout(Term):
    """One less the correlation of distances in the map and in the data. It places the clusters."""

    name = "layout"
    width: int = 2

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        def pattern(x: tf.Tensor) -> tf.Tensor:
            a, b = (half[:_LAYOUT_ROWS] for half in _halves(x, coded.size))
            distances = tf.sqrt(_squared_distances(a, b) + 1e-3)  # the root has no slope at 0
            return tf.math.l2_normalize(distances - tf.reduce_mean(distances))

        ours, theirs = pattern(coded.z[:, : self.width]), pattern(coded.batch["clean"])
        return 1 - tf.reduce_sum(ours * theirs)


class Thinned(Truncation):
    """`Truncation` of every `stride`th row, since decoding a row costs as much as placing it.

    The batch's "jitter" first moves each row in the map, so that the gaps decode well too.
    """

    stride: int = 4

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        batch = mapped(lambda x: x[:: self.stride], coded.batch)
        jitter = tf.pad(batch["jitter"], [[0, 0], [0, coded.z.shape[1] - batch["jitter"].shape[1]]])
        loss = super().__call__(
            coded._replace(z=coded.z[:: self.stride] + jitter, batch=batch), own
        )
        return tf.repeat(loss, self.stride)[: coded.z.shape[0]] / self.stride

    def next_state(self, coded: Coded, own: Weights, loss: tf.Tensor) -> Weights:
        """No running mean: a logarithm would let a small error outweigh the neighbours."""
        return {}
