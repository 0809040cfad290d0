"""A loss for images that asks the leading components to describe shape, not only brightness.

Squared error in pixels spends components on shading, and leaves each one a correction to those
before it, which a linear classifier cannot use. So the leading components must also predict a
fixed descriptor of each image: pooled, oriented edges in the manner of Dalal and Triggs (2005).
No labels and no augmentation are involved, and nothing here is part of the saved model.
"""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.moments import replica_sum
from tfnpca._config import Config
from tfnpca._data.frame import Frame, Summary
from tfnpca._data.rows import Rows
from tfnpca._fitting.scores import doubling
from tfnpca._flows.networks import dense_network
from tfnpca._statistics import principal_axes

_COMPONENTS = 64  # of the code, that take part
_TARGETS = 128  # principal components of the descriptor
_DECAY = 0.95


def describe(images: tf.Tensor) -> tf.Tensor:
    """Edge strength in 8 directions on a grid of about 7×7 cells, and a coarse copy of the image.

    Args:
        images: `[rows, height, width, channels]`, from 0 to 1.
    """
    count, side = tf.shape(images)[0], max(images.shape[1:3])
    cell = max(2, round(side / 7))
    lifted = tf.sqrt(tf.maximum(images, 0.0))
    grey = tf.pad(tf.reduce_mean(lifted, axis=-1), [[0, 0], [1, 1], [1, 1]])
    across = grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    down = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1]
    signed = tf.stack([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5], -1)
    edges = tf.nn.avg_pool2d(tf.nn.relu(tf.concat([signed, -signed], -1)), cell, cell, "SAME")
    edges = tf.sqrt(edges / (0.1 + tf.norm(edges, axis=-1, keepdims=True)))
    coarse = tf.nn.avg_pool2d(lifted, cell // 2, cell // 2, "SAME") * (0.5 / images.shape[-1] ** 0.5)
    return tf.concat([tf.reshape(part, [count, -1]) for part in (edges, coarse)], axis=1)


_TAU = 0.05
def neighbours(white, target, ks):
    unit = tf.math.l2_normalize(target[:, :48], axis=1)
    own = 1e4 * tf.eye(tf.shape(white)[0])
    wanted = tf.nn.softmax(tf.matmul(unit, unit, transpose_b=True) / _TAU - own)
    total = 0.0
    for k in ks:
        w = np.arange(1, k + 1) ** -0.5
        z = white[:, :k] * np.sqrt(w / w.sum()).astype("f4")
        square = tf.reduce_sum(z * z, 1)
        d = square[:, None] + square - 2 * tf.matmul(z, z, transpose_b=True)
        logits = -3 * tf.math.log(1 + tf.maximum(d, 0) / 0.2)
        total += tf.math.log(tf.reduce_sum(tf.exp(logits - own), 1)) - tf.reduce_sum(wanted * logits, 1)
    return total / len(ks)


class EdgeTerm:
    """The error of two predictions of the descriptor: a linear one, and a small network's."""

    def __init__(self, rows: Rows, summary: Summary, frame: Frame, config: Config) -> None:
        self._config, self._shape = config, frame.padded
        low, span = summary.low.min(), max(summary.high.max() - summary.low.min(), 1e-30)
        self._slope = (frame.unit / span).astype("f4")
        self._level = ((frame.offset - low) / span).astype("f4")
        sample = np.concatenate(
            [self._describe(frame.to_units(chunk)) for chunk in rows.sample(10_000).chunks()]
        )
        values, axes = principal_axes(np.cov(sample, rowvar=False))
        values = values[:_TARGETS] + 1e-12
        # Halfway to whitened, with a total variance of 1.
        projection = axes[:, :_TARGETS] / values**0.25 / np.sqrt(np.sqrt(values).sum())
        self._centre, self._projection = sample.mean(axis=0), projection.astype("f4")
        self.components = min(_COMPONENTS, frame.features)
        rng = np.random.default_rng([config.seed, 5])
        self._network = dense_network(self.components, len(values), 256, rng, gain=0.2)
        self._cross = tf.Variable(tf.zeros([frame.features, len(values)]), trainable=False)
        self.weights, self.state = self._network.weights, [self._cross]

    def _describe(self, units: tf.Tensor) -> tf.Tensor:
        return describe(tf.reshape(units * self._slope + self._level, [-1, *self._shape]))

    def target(self, clean: tf.Tensor) -> tf.Tensor:
        return (self._describe(clean) - self._centre) @ self._projection

    def __call__(self, white: tf.Tensor, whiten: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Each row's loss. `whiten` is the matrix that made `white`."""
        white = white[:, : self.components]
        # For white inputs, least squares is their covariance with the target.
        slopes = tf.matmul(whiten[:, : self.components], self._cross, transpose_a=True)
        ks = doubling(self.components)[1:]
        masks = np.array([np.arange(self.components) < k for k in ks], "f4")
        cut = tf.reshape(white * masks[:, None], [-1, self.components])

        def error(prediction: tf.Tensor) -> tf.Tensor:
            misses = tf.reshape(prediction, [len(ks), -1, target.shape[1]]) - target
            return tf.reduce_mean(tf.reduce_sum(tf.square(misses), axis=2), axis=0)

        linear = cut @ slopes
        deep = linear + self._network(cut)
        config = self._config
        loss = config.linear_edge_weight * error(linear)
        if config.deep_edge_weight:
            loss += config.deep_edge_weight * error(deep)
        if config.neighbour_weight:
            loss += config.neighbour_weight * neighbours(white, target, ks[:5])
        return loss

    def next_state(self, normalized: tf.Tensor, target: tf.Tensor) -> list[tf.Tensor]:
        total = replica_sum(tf.matmul(normalized, target, transpose_a=True))
        rate = (1 - _DECAY) * min(1.0, self._config.batch_size / 128)
        return [(1 - rate) * self._cross + rate / self._config.batch_size * total]
