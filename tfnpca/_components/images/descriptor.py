"""A fixed descriptor of each image, learnt without labels, and the images most alike by it.

Two loss terms use it to guide training. It is no part of the saved model.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import normalize

from tfnpca._components.images.features import PatchFeatures
from tfnpca._core.neighbors import nearest_rows
from tfnpca._core.rows import Rows, spool
from tfnpca._core.statistics import principal_axes
from tfnpca._core.tensorflow_arrays import traced
from tfnpca._layers.scaler import ColumnStatistics


@dataclass(frozen=True)
class DescriptorSettings:
    """The descriptor's size, and how many images each step reads.

    Attributes:
        width: How many principal components of the features it keeps.
        neighbors: How many neighbours are found for each image.
        pattern_images: The sample that the features' patterns are learnt from.
        pca_images: The sample that gives the features' principal axes.
        block_images: How many images' feature maps are held at once.
    """

    width: int = 64
    neighbors: int = 10
    pattern_images: int = 500
    pca_images: int = 10_000
    block_images: int = 128


SETTINGS = DescriptorSettings()

# Blank images have no range of levels, and their features no variance.
_SMALLEST_RANGE = 1e-30
_SMALLEST_VARIANCE = 1e-12


def describe(images: Rows, statistics: ColumnStatistics) -> np.ndarray:
    """`[images, width]`: the leading principal components of their `PatchFeatures`.

    They are halfway to whitened, with a total variance of 1.
    """
    darkest = statistics.low.min()
    level_range = max(statistics.high.max() - darkest, _SMALLEST_RANGE)

    def from_0_to_1(rows: Rows) -> tf.Tensor:
        return tf.constant((rows.take() - darkest) / level_range, tf.float32)

    patch_features = PatchFeatures(from_0_to_1(images.sample(SETTINGS.pattern_images)))
    features_of = traced(patch_features, tf.TensorSpec([None, *images.shape]))

    def feature_blocks(rows: Rows) -> Iterator[np.ndarray]:
        for start in range(0, len(rows), SETTINGS.block_images):
            block = rows.subset(slice(start, start + SETTINGS.block_images))
            yield features_of(from_0_to_1(block)).numpy()

    sample = np.concatenate(list(feature_blocks(images.sample(SETTINGS.pca_images))))
    mean = sample.mean(axis=0)
    projection = _half_whitening(sample)
    # The product is TensorFlow's, since NumPy's threads would spin against its own between blocks.
    return spool(tf.matmul(block - mean, projection).numpy() for block in feature_blocks(images))


def most_alike(descriptors: np.ndarray) -> np.ndarray:
    """`[images, neighbours]`: the positions of the images nearest to each, by the cosine."""
    return nearest_rows(normalize(descriptors), SETTINGS.neighbors)


def _half_whitening(features: np.ndarray) -> np.ndarray:
    """`[features, width]`: a projection whose components have the variances `σ / sum(σ)`.

    Here σ are the standard deviations of the features' principal components.
    """
    variances, axes = principal_axes(np.cov(features, rowvar=False))
    spread = np.sqrt(variances[: SETTINGS.width] + _SMALLEST_VARIANCE)
    return np.asarray(axes[:, : SETTINGS.width] / np.sqrt(spread * spread.sum()), "f4")
