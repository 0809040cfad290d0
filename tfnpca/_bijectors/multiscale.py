"""The image layers of Glow (Kingma and Dhariwal, 2018) that RQ-NSF(C) puts around its couplings."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer, like, zero_log_det


def _per_image(log_det: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return zero_log_det(x) + log_det * (x.shape[1] * x.shape[2])


class ActNorm(Layer):
    """A scale and a shift for each channel, set to standardise the first batch."""

    def __init__(self, channels: int) -> None:
        super().__init__([tf.Variable(tf.zeros([channels])) for _ in range(2)], event_ndims=3)

    def initialize(self, x: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, axes=[0, 1, 2])
        log_scale = -0.5 * tf.math.log(variance + 1e-12)
        self.weights[0].assign(log_scale)
        self.weights[1].assign(-mean * tf.exp(log_scale))
        return self.normalize(x)[0]

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        log_scale, shift = (like(weight, x) for weight in self.weights)
        return x * tf.exp(log_scale) + shift, _per_image(tf.reduce_sum(log_scale), x)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        log_scale, shift = (like(weight, z) for weight in self.weights)
        return (z - shift) * tf.exp(-log_scale)


class ChannelMix(Layer):
    """A 1×1 convolution held as its LU factors, starting as a random permutation."""

    def __init__(self, channels: int, rng: np.random.Generator) -> None:
        permutation = np.eye(channels, dtype=np.float32)[rng.permutation(channels)]
        # One square holds both factors: L below the diagonal, U above it, log diag(U) on it.
        factors = tf.Variable(tf.zeros([channels, channels]))
        super().__init__([tf.Variable(permutation, trainable=False), factors], event_ndims=3)

    def _matrix(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        permutation, factors = (like(weight, x) for weight in self.weights)
        log_diagonal = tf.linalg.diag_part(factors)
        lower = tf.linalg.set_diag(tf.linalg.band_part(factors, -1, 0), tf.ones_like(log_diagonal))
        upper = tf.linalg.set_diag(tf.linalg.band_part(factors, 0, -1), tf.exp(log_diagonal))
        return permutation @ lower @ upper, tf.reduce_sum(log_diagonal)

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        matrix, log_det = self._matrix(x)
        return _mix(x, matrix), _per_image(log_det, x)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        matrix = tf.cast(self._matrix(z)[0], tf.float64)
        return _mix(z, like(tf.linalg.inv(matrix), z))


def _mix(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.reshape(x, [-1, x.shape[-1]]) @ matrix, [-1, *x.shape[1:]])


class Multiscale(Layer):
    """Levels of squeeze and transform on flattened images; half the channels leave after each.

    The latent vector lists what left first, first.

    Args:
        shape: Height, width and channels. Both sides must divide by `2 ** len(levels)`.
        levels: For each level, a layer on the shape that `level_shapes` gives.
    """

    def __init__(self, shape: Sequence[int], levels: Sequence[Layer]) -> None:
        super().__init__([weight for level in levels for weight in level.weights])
        self._image_shape = tuple(shape)
        self._levels = list(levels)

    def _descend(
        self, x: tf.Tensor, apply: Callable[[Layer, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        total = zero_log_det(x)
        x = tf.reshape(x, [-1, *self._image_shape])
        parts = []
        for level in self._levels:
            x, log_det = apply(level, tf.nn.space_to_depth(x, 2))
            total += log_det
            leaving, x = (x, x) if level is self._levels[-1] else tf.split(x, 2, axis=-1)
            parts.append(tf.reshape(leaving, [-1, math.prod(leaving.shape[1:])]))
        return tf.concat(parts, axis=1), total

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._descend(x, lambda level, image: level.normalize(image))

    def initialize(self, x: tf.Tensor) -> tf.Tensor:
        return self._descend(x, lambda level, image: (level.initialize(image), 0.0))[0]

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        *outer, last = level_shapes(self._image_shape, len(self._levels))
        shapes = [*((h, w, c // 2) for h, w, c in outer), last]
        parts = tf.split(z, [math.prod(shape) for shape in shapes], axis=1)
        staying: list[tf.Tensor] = []
        for level, part, shape in reversed(list(zip(self._levels, parts, shapes, strict=True))):
            image = tf.concat([tf.reshape(part, [-1, *shape]), *staying], axis=-1)
            staying = [tf.nn.depth_to_space(level.generate(image), 2)]
        return tf.reshape(staying[0], [-1, math.prod(self._image_shape)])


def level_shapes(shape: Sequence[int], levels: int) -> list[tuple[int, int, int]]:
    """The shape that each level's transform sees."""
    height, width, channels = shape
    return [(height >> i, width >> i, channels << (i + 1)) for i in range(1, levels + 1)]
