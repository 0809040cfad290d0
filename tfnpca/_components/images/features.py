"""Features of an image's shape and texture, learnt without labels. Images run from 0 to 1."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from tfnpca._core.statistics import principal_axes


@dataclass(frozen=True)
class PatchSettings:
    """The patterns, and the features that are made with them.

    Attributes:
        patterns: How many patterns are learnt.
        patches: How many random patches they are learnt from.
        patch_side: A patch's side, in pixels. An image with a side below `small_image` gets
            `small_patch_side`.
        flat_variance: A patch with less variance counts as fainter, and is not blown up to a
            variance of 1.
        whitening_ridge: Added to the patches' eigenvalues, so that whitening magnifies no noise.
        iterations: The iterations of k-means.
        threshold: A pattern occurs where its match with the normalised patch is above this.
        cells: The matches are averaged on a grid with this many cells to a side.
        coarse_side: The coarse copy has about this many pixels on its longer side.
        coarse_weight: The coarse copy's total standard deviation, beside 1 for the patterns.
    """

    patterns: int = 32
    patches: int = 30_000
    patch_side: int = 5
    small_patch_side: int = 3
    small_image: int = 20
    flat_variance: float = 2e-3
    whitening_ridge: float = 0.1
    iterations: int = 10
    threshold: float = 0.5
    cells: int = 4
    coarse_side: int = 14
    coarse_weight: float = 0.5


SETTINGS = PatchSettings()
_BLACK = 1e-5  # any level below it counts as 0, where a square root would magnify rounding
_TINY = 1e-9  # keeps the weights finite and positive for blank images


class PatchFeatures:
    """Where in an image each of a few common patterns occurs, and a coarse copy of the image.

    The patterns are k-means centres of whitened patches, after Coates, Lee and Ng (2011).

    Args:
        sample: `[images, height, width, channels]`, to learn the patterns from.
    """

    def __init__(self, sample: tf.Tensor) -> None:
        height, width, channels = sample.shape[1:]
        is_small = min(height, width) < SETTINGS.small_image
        side = SETTINGS.small_patch_side if is_small else SETTINGS.patch_side
        self._patch = (min(side, height), min(side, width))
        positions = (height - self._patch[0] + 1, width - self._patch[1] + 1)
        self._cell = [math.ceil(count / SETTINGS.cells) for count in positions]
        self._coarse_pixel = max(1, round(max(height, width) / SETTINGS.coarse_side))

        sample = _gamma_corrected(sample)
        patterns = _common_patterns(_random_patches(sample.numpy(), self._patch))
        self._kernel = patterns.reshape(*self._patch, channels, -1).astype("f4")
        self._pattern_weight = 1 / _total_spread(self._pattern_counts(sample))
        self._coarse_weight = SETTINGS.coarse_weight / _total_spread(self._coarse_copy(sample))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """`[images, features]`: the pattern counts, followed by the coarse copy."""
        images = _gamma_corrected(images)
        patterns = self._pattern_weight * self._pattern_counts(images)
        coarse = self._coarse_weight * self._coarse_copy(images)
        return tf.concat([patterns, coarse], axis=1)

    def _pattern_counts(self, images: tf.Tensor) -> tf.Tensor:
        """The root of each pattern's mean match in each cell."""
        mean = self._patch_means(images)
        variance = self._patch_means(tf.square(images)) - mean**2
        products = tf.nn.conv2d(images, self._kernel, 1, "VALID")
        matches = products * tf.math.rsqrt(variance + SETTINGS.flat_variance)
        occurrences = tf.nn.relu(matches - SETTINGS.threshold)
        return _flattened(tf.sqrt(tf.nn.avg_pool2d(occurrences, self._cell, self._cell, "SAME")))

    def _patch_means(self, images: tf.Tensor) -> tf.Tensor:
        grey = tf.reduce_mean(images, axis=-1, keepdims=True)
        return tf.nn.avg_pool2d(grey, self._patch, 1, "VALID")

    def _coarse_copy(self, images: tf.Tensor) -> tf.Tensor:
        return _flattened(tf.nn.avg_pool2d(images, self._coarse_pixel, self._coarse_pixel, "SAME"))


def _gamma_corrected(images: tf.Tensor) -> tf.Tensor:
    """The square root, which brings out the dark parts."""
    return tf.sqrt(tf.maximum(images - _BLACK, 0.0))


def _flattened(maps: tf.Tensor) -> tf.Tensor:
    return tf.reshape(maps, [tf.shape(maps)[0], -1])


def _total_spread(features: tf.Tensor) -> float:
    return float(np.sqrt(np.var(features, axis=0).sum()) + _TINY)


def _random_patches(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`[patches, values]`, each with a mean of 0 and a variance of at most 1."""
    windows = sliding_window_view(images, (*size, images.shape[-1]), axis=(1, 2, 3))
    draws = np.random.default_rng(0).integers(windows.shape[:3], size=(SETTINGS.patches, 3))
    image, top, left = draws.T
    patches = windows[image, top, left].reshape(SETTINGS.patches, -1).astype(np.float64)
    patches -= patches.mean(axis=1, keepdims=True)
    spread = np.sqrt(patches.var(axis=1, keepdims=True) + SETTINGS.flat_variance)
    return np.asarray(patches / spread)


def _common_patterns(patches: np.ndarray) -> np.ndarray:
    """`[values, patterns]`, by k-means on the sphere of whitened patches.

    Each column takes in the whitening and ignores a patch's mean, so it applies to raw pixels.
    """
    variances, axes = principal_axes(patches.T @ patches / len(patches))
    whitening = axes / np.sqrt(variances + SETTINGS.whitening_ridge) @ axes.T
    directions, lengths = normalize(patches @ whitening, return_norm=True)
    k_means = KMeans(
        SETTINGS.patterns, init="random", n_init=1, max_iter=SETTINGS.iterations, random_state=0
    )
    # It warns if the images have fewer distinct patches than there are patterns.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        k_means.fit(directions, sample_weight=lengths + _TINY)
    patterns = whitening @ normalize(k_means.cluster_centers_).T
    return np.asarray(patterns - patterns.mean(axis=0))
