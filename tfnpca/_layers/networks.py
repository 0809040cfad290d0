"""The networks inside the layers. Each starts with an output of zero."""

import math
from itertools import pairwise

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights


def first_weights(
    rng: np.random.Generator, shapes: list[tuple[int, ...]], variances: list[float]
) -> Weights:
    """Uniform kernels that multiply the variance of their input by `variances`, and zero biases."""
    weights = {}
    for i, (shape, variance) in enumerate(zip(shapes, variances, strict=True)):
        limit = math.sqrt(3 * variance / max(math.prod(shape[:-1]), 1))
        weights[f"kernel{i}"] = rng.uniform(-limit, limit, shape).astype("f4")
        weights[f"bias{i}"] = np.zeros(shape[-1], "f4")
    return weights


def silu(xp: ArrayNamespace, x: Array) -> Array:
    if xp is not NUMPY:
        return x * xp.sigmoid(x)
    # In one array, since a new one costs more than a product. SciPy's expit takes twice as long.
    below = np.negative(x)
    np.exp(np.minimum(below, 60, out=below), out=below)
    below += 1
    return np.divide(x, below, out=below)


class Dense(Spec, tag="dense"):
    """A perceptron with `layers` hidden SiLU layers.

    Attributes:
        gain: Scales the output, and so the pace at which it learns.
        limit: Inputs are clipped to it, or rows far outside the training range would overflow.
    """

    hidden: int
    gain: float = 1.0
    limit: float = 10.0
    layers: int = 2

    def init(
        self, rng: np.random.Generator, inputs: int, outputs: int, variance: float = 1
    ) -> Weights:
        """Each hidden kernel multiplies the variance of its input by `variance`."""
        shapes = pairwise([inputs, *[self.hidden] * self.layers, outputs])
        return first_weights(rng, [*shapes], [*[variance] * self.layers, 0])

    def __call__(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, transposed: bool = False
    ) -> Array:
        """With `transposed`, input and output have the rows as their last axis."""
        x = xp.clip(x, -self.limit, self.limit)
        for i in range(self.layers + 1):
            x, kernel, bias = silu(xp, x) if i else x, w[f"kernel{i}"], w[f"bias{i}"]
            x = xp.transpose(kernel) @ x + bias[:, None] if transposed else x @ kernel + bias
        return self.gain * x


class Residual(Spec, tag="residual"):
    """The conditioner of RQ-NSF(C): pre-activation 3×3 residual blocks between 1×1 convolutions."""

    hidden: int
    blocks: int
    limit: float = 10.0

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        middle = [(3, 3, self.hidden, self.hidden)] * 2 * self.blocks
        shapes = [(1, 1, inputs, self.hidden), *middle, (1, 1, self.hidden, outputs)]
        return first_weights(rng, [*shapes], [1, *[1, 1e-3] * self.blocks, 0])

    def __call__(self, xp: ArrayNamespace, w: Weights, images: Array) -> Array:
        grid = xp.grid(*images.shape[1:3], self.hidden)  # lays images out for its convolution

        def convolve(x: Array, i: int) -> Array:
            return grid.convolve(x, w[f"kernel{i}"]) + w[f"bias{i}"]

        x = convolve(grid.pack(xp.clip(images, -self.limit, self.limit)), 0)
        for i in range(1, 2 * self.blocks, 2):
            x += convolve(xp.relu(convolve(xp.relu(x), i)), i + 1)
        return grid.unpack(convolve(x, 2 * self.blocks + 1))
