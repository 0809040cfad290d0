"""RQ-NSF(C) (Durkan et al., 2019): spline couplings among the layers of Glow, on images.

`Multiscale` takes flattened images. The layers within it take `[rows, height, width, channels]`.
"""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace, TensorFlowNamespace, as_tensorflow
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Layer, Stack, split
from tfnpca._layers.networks import Residual
from tfnpca._layers.spline import Monotone

_MIN_VARIANCE = 1e-12  # keeps the first scale of a constant channel finite


class ActNorm(Layer, tag="act_norm"):
    """A scale and a shift for each channel, set to standardise the first batch."""

    channels: int

    def init(self, start: Initializer) -> Weights:
        return {"log_scale": np.zeros(self.channels, "f4"), "shift": np.zeros(self.channels, "f4")}

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        w["log_scale"] = -0.5 * np.log(np.var(x, axis=(0, 1, 2)) + _MIN_VARIANCE)
        w["shift"] = -np.mean(x, axis=(0, 1, 2)) * np.exp(w["log_scale"])
        return self.inverse_and_log_det(xp, w, x)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        _, height, width, _ = x.shape
        log_det = xp.sum(w["log_scale"]) * height * width
        return x * xp.exp(w["log_scale"]) + w["shift"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return (z - w["shift"]) * xp.exp(-w["log_scale"])


class ChannelMix(Layer, tag="channel_mix"):
    """An invertible 1×1 convolution, whose matrix is the product P L U.

    Weights:
        permutation: P, which is not trained.
        factors: L below its diagonal, U above it, and the log of U's diagonal on it.
    """

    channels: int

    def init(self, start: Initializer) -> Weights:
        permutation = start.rng.permutation(np.eye(self.channels))
        return {"permutation": permutation, "factors": np.zeros(permutation.shape, "f4")}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        _, height, width, _ = x.shape
        matrix, log_det = self._matrix_and_log_det(xp, w)
        return self._mix(xp, x, matrix), log_det * height * width

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        matrix, _ = self._matrix_and_log_det(xp, w)
        inverse = xp.linalg.inv(xp.asarray(matrix, np.float64))
        return self._mix(xp, z, xp.asarray(inverse, z.dtype))

    def _matrix_and_log_det(self, xp: ArrayNamespace, w: Weights) -> tuple[Array, Array]:
        eye = np.eye(self.channels)
        below = w["factors"] * np.tri(self.channels, k=-1)
        above = w["factors"] * (1 - np.tri(self.channels))
        log_diagonal = w["factors"] * eye
        matrix = w["permutation"] @ (below + eye) @ (above + xp.exp(log_diagonal) * eye)
        return matrix, xp.sum(log_diagonal)

    def _mix(self, xp: ArrayNamespace, x: Array, matrix: Array) -> Array:
        pixels = xp.reshape(x, (-1, self.channels))
        return xp.reshape(pixels @ matrix, (-1, *x.shape[1:]))


class ChannelCoupling(Layer, tag="channel_coupling"):
    """The first half of the channels sets a monotone map of the second.

    XLA slows a whole multiscale flow down, so training compiles only the parts that gain by it.
    """

    portable: ClassVar[bool] = False

    channels: int
    network: Residual
    monotone: Monotone

    def init(self, start: Initializer) -> Weights:
        half = self.channels // 2
        return self.network.init(start.rng, half, half * self.monotone.size)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        xp = as_tensorflow(xp)
        staying, changing = _halves(xp, x)
        raw = self._parameters(xp, w, staying)
        monotone = xp.compiled(self.monotone.inverse_and_log_det)
        changed, log_slopes = monotone(xp.reshape(changing, (-1,)), raw)
        changed = xp.reshape(changed, (-1, *staying.shape[1:]))
        log_slopes = xp.reshape(log_slopes, (-1, *staying.shape[1:]))
        return xp.concat([staying, changed], axis=-1), xp.sum(log_slopes, axis=(1, 2, 3))

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        xp = as_tensorflow(xp)
        staying, changing = _halves(xp, z)
        raw = self._parameters(xp, w, staying)
        changed = xp.compiled(self.monotone.forward)(xp.reshape(changing, (-1,)), raw)
        changed = xp.reshape(changed, (-1, *staying.shape[1:]))
        return xp.concat([staying, changed], axis=-1)

    def _parameters(self, xp: TensorFlowNamespace, w: Weights, staying: Array) -> Array:
        """`[monotone.size, values]`, for all the values that change as one vector."""
        _, height, width, half = staying.shape
        is_products = xp.uses_winograd(height, width, self.network.hidden)
        network = xp.compiled(self.network.__call__, when=is_products)
        raw = xp.reshape(network(w, staying), (-1, self.monotone.size, half))
        return xp.reshape(xp.transpose(raw, (1, 0, 2)), (self.monotone.size, -1))


class Multiscale(Stack, tag="multiscale"):
    """Each of `layers` is a level, which sees the images squeezed to half their sides again.

    Half the channels leave after each level. The latent vector lists what left first, first.

    Attributes:
        shape: `(height, width, channels)` of an image.
    """

    portable: ClassVar[bool] = False
    compiles: ClassVar[bool] = False  # XLA slows convolutions down

    shape: tuple[int, ...] = ()

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return self._encode(xp, w, x, [level.inverse_and_log_det for level in self.layers])

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return self._encode(xp, w, x, [level.init_from_batch for level in self.layers])

    def _encode(
        self,
        xp: ArrayNamespace,
        w: Weights,
        x: Array,
        levels: list[Callable[[ArrayNamespace, Weights, Array], tuple[Array, Array]]],
    ) -> tuple[Array, Array]:
        xp = as_tensorflow(xp)
        images = xp.reshape(x, (-1, *self.shape))
        total: Array | float = 0.0
        latents = []
        for place, level in enumerate(levels):
            images, log_det = level(xp, w.get(str(place), {}), xp.space_to_depth(images, 2))
            total = total + log_det
            if place < len(levels) - 1:
                leaving, images = _halves(xp, images)
                latents.append(_flattened(xp, leaving))
        latents.append(_flattened(xp, images))
        return xp.concat(latents, axis=1), total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        xp = as_tensorflow(xp)
        shapes = self._latent_shapes()
        latents = split(xp, z, [math.prod(shape) for shape in shapes], axis=1)
        from_deeper: Array | None = None
        for place, (level, weights) in reversed(list(enumerate(self.parts(w)))):
            images = xp.reshape(latents[place], (-1, *shapes[place]))
            if from_deeper is not None:
                images = xp.concat([images, from_deeper], axis=-1)
            from_deeper = xp.depth_to_space(level.forward(xp, weights, images), 2)
        return _flattened(xp, from_deeper)

    def _latent_shapes(self) -> list[tuple[int, int, int]]:
        """Of what leaves after each level: half the channels and, after the last, all of them."""
        *earlier, last = level_shapes(self.shape, len(self.layers))
        return [(height, width, channels // 2) for height, width, channels in earlier] + [last]


def level_shapes(shape: tuple[int, ...], levels: int) -> list[tuple[int, int, int]]:
    """The `(height, width, channels)` that each level sees."""
    height, width, channels = shape
    shapes = []
    for _ in range(levels):
        height //= 2
        width //= 2
        channels *= 4
        shapes.append((height, width, channels))
        channels //= 2
    return shapes


def _halves(xp: ArrayNamespace, images: Array) -> list[Array]:
    half = images.shape[3] // 2
    return split(xp, images, [half, half], axis=3)


def _flattened(xp: ArrayNamespace, images: Array) -> Array:
    return xp.reshape(images, (-1, math.prod(images.shape[1:])))
