"""The linear layers. `BatchNormBijector` and `PCABijector` run the lines of the first two."""

from typing import Any

from tfnpca._layers.base import Layer
from tfnpca._specs import Array, Weights


class BatchNorm(Layer, tag="batch_norm"):
    """`scale * (x - mean) / sqrt(variance)`."""

    def normalize(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        gain = w["scale"] / xp.sqrt(w["variance"])
        # A scalar gain counts once for each feature, and `mean` may hold the only batch axes.
        each = xp.log(gain) + xp.zeros(xp.shape(x)[-1:], x.dtype) + xp.zeros_like(w["mean"])
        return (x - w["mean"]) * gain, xp.sum(each, axis=-1)

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        return z * (xp.sqrt(w["variance"]) / w["scale"]) + w["mean"]


class Rotation(Layer, tag="rotation"):
    """`x @ rotation`. `generate` takes any number of leading components; the rest count as zero."""

    def normalize(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        return x @ w["rotation"], 0.0

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        return z @ xp.matrix_transpose(w["rotation"][..., : xp.shape(z)[-1]])


class Affine(Layer, tag="affine"):
    """`(x - mean) @ matrix`, for constants that come with their `inverse` and `log_det`."""

    def normalize(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        return (x - w["mean"]) @ w["matrix"], w["log_det"]

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        return z @ w["inverse"] + w["mean"]
