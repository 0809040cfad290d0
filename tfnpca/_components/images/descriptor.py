"""A fixed, label-free description of each image, and the images most like each other by it.

It guides training, and is no part of the saved model.
"""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import normalize

from tfnpca._components.images.features import PatchFeatures, edges
from tfnpca._core.neighbours import nearest_rows
from tfnpca._core.rows import Rows, spool
from tfnpca._core.statistics import principal_axes
from tfnpca._core.tensorflow_arrays import traced
from tfnpca._layers.scaler import ColumnStatistics

_WIDTH = 64  # principal components of the features
_NEIGHBOURS = 10
_BLOCK = 128  # images whose feature maps are held at once


def describe(rows: Rows, summary: ColumnStatistics, kind: str) -> np.ndarray:
    """Each row's leading components of the features, half whitened, with a total variance of 1."""
    low, span = summary.low.min(), max(summary.high.max() - summary.low.min(), 1e-30)

    def levels(x: np.ndarray) -> tf.Tensor:
        return tf.constant((x - low) / span, tf.float32)

    chosen = edges if kind == "edges" else PatchFeatures(levels(rows.sample(500).take()))
    compute = traced(chosen, tf.TensorSpec([None, *rows.shape]))

    def features(of: Rows) -> Iterator[np.ndarray]:
        for start in range(0, len(of), _BLOCK):
            yield compute(levels(of.take(slice(start, start + _BLOCK)))).numpy()

    sample = np.concatenate(list(features(rows.sample(10_000))))
    values, axes = principal_axes(np.cov(sample, rowvar=False))
    centre, spread = sample.mean(axis=0), np.sqrt(np.maximum(values[:_WIDTH], 0) + 1e-12)
    projection = (axes[:, :_WIDTH] / np.sqrt(spread * spread.sum())).astype("f4")
    # TensorFlow's product, since NumPy's threads would spin against it from block to block.
    return spool(tf.matmul(block - centre, projection).numpy() for block in features(rows))


def most_alike(described: np.ndarray) -> np.ndarray:
    """For each row, the positions of the rows nearest to it by the cosine."""
    return nearest_rows(normalize(described), _NEIGHBOURS)
