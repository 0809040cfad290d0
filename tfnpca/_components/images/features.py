"""Label-free features of an image's shape and texture. Images run from 0 to 1."""

import warnings

import numpy as np
import tensorflow as tf
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from tfnpca._core.statistics import principal_axes

_PATTERNS = 32
_PATCHES = 30_000  # to learn the patterns from
_FLAT = 2e-3  # a patch of less variance than this counts as fainter, and is not blown up
_THRESHOLD = 0.5


def _lift(images: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.maximum(images - 1e-5, 0.0))  # or the root would magnify rounding at 0


def _flat(part: tf.Tensor) -> tf.Tensor:
    return tf.reshape(part, [tf.shape(part)[0], -1])


class PatchFeatures:
    """Where each of a few common patterns occurs, on a grid of 4×4 cells, and a coarse copy.

    The patterns are k-means centres of whitened patches, after Coates, Lee and Ng (2011).

    Args:
        sample: Images to learn the patterns from.
    """

    def __init__(self, sample: tf.Tensor) -> None:
        height, width, channels = sample.shape[1:]
        side = 5 if min(height, width) >= 20 else 3
        self._patch = min(side, height), min(side, width)
        self._cell = [
            -(-(n - p + 1) // 4) for n, p in zip((height, width), self._patch, strict=True)
        ]
        self._coarse = max(1, round(max(height, width) / 14))
        patterns = _common_patterns(_random_patches(_lift(sample).numpy(), self._patch))
        self._kernel = patterns.reshape(*self._patch, channels, -1).astype("f4")
        self._weights = [1.0, 0.5]
        spreads = (np.sqrt(np.var(part, axis=0).sum()) + 1e-9 for part in self._parts(sample))
        self._weights = [w / float(s) for w, s in zip(self._weights, spreads, strict=True)]

    def _parts(self, images: tf.Tensor) -> list[tf.Tensor]:
        lifted = _lift(images)
        mean, square = (
            tf.nn.avg_pool2d(tf.reduce_mean(power, -1, keepdims=True), self._patch, 1, "VALID")
            for power in (lifted, tf.square(lifted))
        )
        match = tf.nn.conv2d(lifted, self._kernel, 1, "VALID")
        found = tf.nn.relu(match * tf.math.rsqrt(square - mean**2 + _FLAT) - _THRESHOLD)
        pooled = tf.sqrt(tf.nn.avg_pool2d(found, self._cell, self._cell, "SAME"))
        return [_flat(pooled), _flat(tf.nn.avg_pool2d(lifted, self._coarse, self._coarse, "SAME"))]

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        pairs = zip(self._weights, self._parts(images), strict=True)
        return tf.concat([weight * part for weight, part in pairs], axis=1)


def _random_patches(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Flat patches of zero mean and a variance of at most 1."""
    windows = np.lib.stride_tricks.sliding_window_view(images, (*size, images.shape[-1]), (1, 2, 3))
    where = np.random.default_rng(0).integers(windows.shape[:3], size=(_PATCHES, 3))
    patches = windows[tuple(where.T)].reshape(_PATCHES, -1).astype(np.float64)
    patches -= patches.mean(axis=1, keepdims=True)
    return np.asarray(patches / np.sqrt(patches.var(axis=1, keepdims=True) + _FLAT))


def _common_patterns(patches: np.ndarray) -> np.ndarray:
    """K-means on the sphere. The columns take in the whitening, and ignore a patch's mean."""
    values, axes = principal_axes(patches.T @ patches / len(patches))
    whiten = axes / np.sqrt(values + 0.1) @ axes.T
    directions, lengths = normalize(patches @ whiten, return_norm=True)
    means = KMeans(_PATTERNS, init="random", n_init=1, max_iter=10, random_state=0)
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # few distinct patches
        centres = normalize(means.fit(directions, sample_weight=lengths + 1e-9).cluster_centers_)
    patterns = whiten @ centres.T
    return np.asarray(patterns - patterns.mean(axis=0))


def edges(images: tf.Tensor) -> tf.Tensor:
    """Edge strength in 8 directions on a grid of about 7×7 cells, and a coarse copy of the image.

    After Dalal and Triggs (2005). Runs that began in format 1 use it.
    """
    cell, lifted = max(2, round(max(images.shape[1:3]) / 7)), _lift(images)
    grey = tf.pad(tf.reduce_mean(lifted, axis=-1), [[0, 0], [1, 1], [1, 1]])
    across = grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    down = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1]
    signed = tf.stack([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5], -1)
    pooled = tf.nn.avg_pool2d(tf.nn.relu(tf.concat([signed, -signed], -1)), cell, cell, "SAME")
    pooled = tf.sqrt(pooled / (0.1 + tf.norm(pooled, axis=-1, keepdims=True)))
    coarse = tf.nn.avg_pool2d(lifted, cell // 2, cell // 2, "SAME")
    return tf.concat([_flat(pooled), _flat(coarse) * (0.5 / images.shape[-1] ** 0.5)], axis=1)
