"""The linear layers. `BatchNormBijector` and `PCABijector` run the first two."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer


class BatchNorm(Layer, tag="batch_norm"):
    """`scale * (x - mean) / sqrt(variance)`, with those three as weights of `[..., features]`."""

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        gain = w["scale"] / xp.sqrt(w["variance"])
        # A scalar gain counts once for each feature, and `mean` may hold the only batch axes.
        log_gains = xp.log(gain) + xp.zeros(xp.shape(x)[-1:], x.dtype) + xp.zeros_like(w["mean"])
        return (x - w["mean"]) * gain, xp.sum(log_gains, axis=-1)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return z * (xp.sqrt(w["variance"]) / w["scale"]) + w["mean"]


class Rotation(Layer, tag="rotation"):
    """`x @ rotation`. `forward` takes any number of leading components; the rest count as zero.

    Weights:
        rotation: `[..., features, features]`, orthogonal, with the axes as columns.
    """

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return x @ w["rotation"], 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        axes = w["rotation"][..., : xp.shape(z)[-1]]
        return z @ xp.matrix_transpose(axes)


class Affine(Layer, tag="affine"):
    """`(x - mean) @ matrix`, for a matrix that is not trained.

    Weights:
        mean: `[features]`.
        matrix, inverse: `[features, features]`.
        log_det: That of `matrix`.
    """

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return (x - w["mean"]) @ w["matrix"], w["log_det"]

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return z @ w["inverse"] + w["mean"]
