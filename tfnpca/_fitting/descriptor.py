"""A fixed, label-free description of an image's shape, and the images most like each other by it.

The descriptor is pooled, oriented edges in the manner of Dalal and Triggs (2005). It guides
training, and is no part of the saved model.
"""

import numpy as np
import tensorflow as tf

from tfnpca._compiled import graph
from tfnpca._data.frame import Frame, Summary
from tfnpca._data.rows import Rows
from tfnpca._statistics import principal_axes

_WIDTH = 64  # principal components of the edges
_NEIGHBOURS = 10
_POOL = 60_000  # neighbours are sought within pools of this size, so the time grows linearly


def edges(images: tf.Tensor) -> tf.Tensor:
    """Edge strength in 8 directions on a grid of about 7×7 cells, and a coarse copy of the image.

    Args:
        images: `[rows, height, width, channels]`, from 0 to 1.
    """
    count, channels = tf.shape(images)[0], images.shape[-1]
    cell = max(2, round(max(images.shape[1:3]) / 7))
    lifted = tf.sqrt(tf.maximum(images - 1e-5, 0.0))  # or the root would magnify rounding at 0
    grey = tf.pad(tf.reduce_mean(lifted, axis=-1), [[0, 0], [1, 1], [1, 1]])
    across = grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    down = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1]
    signed = tf.stack([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5], -1)
    pooled = tf.nn.avg_pool2d(tf.nn.relu(tf.concat([signed, -signed], -1)), cell, cell, "SAME")
    pooled = tf.sqrt(pooled / (0.1 + tf.norm(pooled, axis=-1, keepdims=True)))
    coarse = tf.nn.avg_pool2d(lifted, cell // 2, cell // 2, "SAME") * (0.5 / channels**0.5)
    return tf.concat([tf.reshape(part, [count, -1]) for part in (pooled, coarse)], axis=1)


class Descriptor:
    """The leading principal components of `edges`, half whitened, with a total variance of 1."""

    def __init__(self, rows: Rows, summary: Summary, frame: Frame) -> None:
        self._frame = frame
        low, span = summary.low.min(), max(summary.high.max() - summary.low.min(), 1e-30)
        self._slope = (frame.unit / span).astype("f4")
        self._level = ((frame.offset - low) / span).astype("f4")
        chunks = rows.sample(10_000).chunks()
        sample = np.concatenate([self._edges(frame.to_units(chunk)) for chunk in chunks])
        values, axes = principal_axes(np.cov(sample, rowvar=False))
        spread = np.sqrt(values[:_WIDTH] + 1e-12)
        self._centre = sample.mean(axis=0)
        self._projection = (axes[:, :_WIDTH] / np.sqrt(spread * spread.sum())).astype("f4")
        self.width = len(spread)

    def _edges(self, units: tf.Tensor) -> tf.Tensor:
        return edges(tf.reshape(units * self._slope + self._level, [-1, *self._frame.padded]))

    def __call__(self, units: tf.Tensor) -> tf.Tensor:
        """Describes images that are in the flow's units."""
        return (self._edges(units) - self._centre) @ self._projection

    def neighbours(self, rows: Rows) -> np.ndarray:
        """For each row, the positions of the rows nearest to it by the cosine."""
        pools = np.array_split(
            np.random.default_rng(0).permutation(len(rows)), -(-len(rows) // _POOL)
        )
        count = min(_NEIGHBOURS, len(pools[-1]) - 1)
        found = np.empty((len(rows), count), np.int32)
        nearest = graph(lambda a, b: tf.math.top_k(tf.matmul(a, b, transpose_b=True), count + 1)[1])
        for pool in map(np.sort, pools):
            parts = [self(self._frame.to_units(chunk)) for chunk in rows.subset(pool).chunks()]
            unit = tf.math.l2_normalize(tf.concat(parts, axis=0), axis=1)
            for start in range(0, len(pool), 256):
                best = nearest(unit[start : start + 256], unit).numpy()
                found[pool[start : start + 256]] = pool[best[:, 1:]]  # the first is the row itself
        return found
