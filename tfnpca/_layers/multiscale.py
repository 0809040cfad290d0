"""RQ-NSF(C) (Durkan et al., 2019): spline couplings among the layers of Glow, on images."""

import math
from typing import Any, ClassVar

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Layer, Stack, split
from tfnpca._layers.networks import Residual
from tfnpca._layers.spline import Monotone


class ActNorm(Layer, tag="act_norm"):
    """A scale and a shift for each channel, set to standardise the first batch."""

    channels: int

    def init(self, start: Initializer) -> Weights:
        return {name: np.zeros(self.channels, "f4") for name in ("log_scale", "shift")}

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        w["log_scale"] = -0.5 * np.log(np.var(x, axis=(0, 1, 2)) + 1e-12)
        w["shift"] = -np.mean(x, axis=(0, 1, 2)) * np.exp(w["log_scale"])
        return self.inverse_and_log_det(xp, w, x)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        log_det = xp.sum(w["log_scale"]) * x.shape[1] * x.shape[2]
        return x * xp.exp(w["log_scale"]) + w["shift"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return (z - w["shift"]) * xp.exp(-w["log_scale"])


class ChannelMix(Layer, tag="channel_mix"):
    """A 1×1 convolution. `factors` has L below its diagonal, U above it, and log diag(U) on it."""

    channels: int

    def init(self, start: Initializer) -> Weights:
        order = start.rng.permutation(np.eye(self.channels))
        return {"permutation": order, "factors": np.zeros(order.shape, "f4")}

    def _matrix(self, xp: ArrayNamespace, w: Weights) -> tuple[Array, Array]:
        factors, eye = w["factors"], np.eye(self.channels)
        lower, upper = factors * np.tri(self.channels, k=-1), factors * (1 - np.tri(self.channels))
        logs = factors * eye
        return w["permutation"] @ (lower + eye) @ (upper + xp.exp(logs) * eye), xp.sum(logs)

    def _mix(self, xp: ArrayNamespace, x: Array, matrix: Array) -> Array:
        return xp.reshape(xp.reshape(x, (-1, self.channels)) @ matrix, (-1, *x.shape[1:]))

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        matrix, log_det = self._matrix(xp, w)
        return self._mix(xp, x, matrix), log_det * x.shape[1] * x.shape[2]

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        inverse = xp.linalg.inv(xp.asarray(self._matrix(xp, w)[0], np.float64))
        return self._mix(xp, z, xp.asarray(inverse, z.dtype))


class ChannelCoupling(Layer, tag="channel_coupling"):
    """The first half of the channels sets a monotone map of the second."""

    channels: int
    network: Residual
    monotone: Monotone

    def init(self, start: Initializer) -> Weights:
        half = self.channels // 2
        return self.network.init(start.rng, half, half * self.monotone.size)

    def _run(self, xp: ArrayNamespace, w: Weights, x: Array, direction: str) -> tuple[Array, Any]:
        half, size = self.channels // 2, self.monotone.size
        kept, changed = split(xp, x, [half, half], -1)
        network = xp.compiled(
            self.network.__call__, when=xp.tiles(*x.shape[1:3], self.network.hidden)
        )
        raw = xp.reshape(network(w, kept), (-1, size, half))
        raw = xp.reshape(xp.transpose(raw, (1, 0, 2)), (size, -1))
        return kept, xp.compiled(getattr(self.monotone, direction))(xp.reshape(changed, (-1,)), raw)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        kept, found = self._run(xp, w, x, "inverse_and_log_det")
        y, log_det = (xp.reshape(part, (-1, *kept.shape[1:])) for part in found)
        return xp.concat([kept, y], axis=-1), xp.sum(log_det, axis=(1, 2, 3))

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        kept, x = self._run(xp, w, z, "forward")
        return xp.concat([kept, xp.reshape(x, (-1, *kept.shape[1:]))], axis=-1)


class Multiscale(Stack, tag="multiscale"):
    """Each of `layers` is a level, on flattened images of `shape` squeezed to half their sides.

    Half the channels leave after each level. The latent vector lists what left first, first.
    """

    portable: ClassVar[bool] = False
    compiles: ClassVar[bool] = False  # XLA slows convolutions down
    shape: tuple[int, ...] = ()

    def inverse_and_log_det(
        self, xp: ArrayNamespace, w: Weights, x: Array, how: str = "inverse_and_log_det"
    ) -> Any:
        x, total, parts = xp.reshape(x, (-1, *self.shape)), 0.0, []
        for i, (level, own) in enumerate(self.parts(w), 1):
            x, log_det = getattr(level, how)(xp, own, xp.space_to_depth(x, 2))
            total += log_det
            leaving, x = (x, x) if i == len(self.layers) else split(xp, x, [x.shape[3] // 2] * 2, 3)
            parts.append(xp.reshape(leaving, (-1, math.prod(leaving.shape[1:]))))
        return xp.concat(parts, axis=1), total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        *outer, last = level_shapes(self.shape, len(self.layers))
        shapes = [*((height, width, channels // 2) for height, width, channels in outer), last]
        parts = split(xp, z, [math.prod(shape) for shape in shapes], 1)
        staying: list[Array] = []
        for (level, own), part, shape in list(zip(self.parts(w), parts, shapes, strict=True))[::-1]:
            image: Array = xp.concat([xp.reshape(part, (-1, *shape)), *staying], axis=-1)
            staying = [xp.depth_to_space(level.forward(xp, own, image), 2)]
        return xp.reshape(staying[0], (-1, math.prod(self.shape)))


def level_shapes(shape: tuple[int, ...], levels: int) -> list[tuple[int, int, int]]:
    """The shape that each level sees."""
    height, width, channels = shape
    return [(height >> i, width >> i, channels << (i + 1)) for i in range(1, levels + 1)]
