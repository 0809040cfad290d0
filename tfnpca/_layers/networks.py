"""The networks inside the layers. Each starts with an output of zero.

Their weights are named `kernel0`, `bias0`, `kernel1` and so on, from the input to the output.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace, as_tensorflow
from tfnpca._core.specs import Spec, Weights

_MAX_EXPONENT = 60  # exp of much more would overflow float32
_RESIDUAL_VARIANCE = 1e-3  # of a block's last convolution, so that it starts near the identity


def first_weights(
    rng: np.random.Generator, shapes: Sequence[tuple[int, ...]], variances: Sequence[float]
) -> Weights:
    """Uniform kernels that multiply the variance of their input by `variances`, and zero biases."""
    weights = {}
    for i, (shape, variance) in enumerate(zip(shapes, variances, strict=True)):
        fan_in = max(math.prod(shape[:-1]), 1)
        limit = math.sqrt(3 * variance / fan_in)
        weights[f"kernel{i}"] = rng.uniform(-limit, limit, shape).astype("f4")
        weights[f"bias{i}"] = np.zeros(shape[-1], "f4")
    return weights


def silu(xp: ArrayNamespace, x: Array) -> Array:
    """`x * sigmoid(x)`."""
    if xp is not NUMPY:
        return x * xp.sigmoid(x)
    # In one array, since a new one costs more than a product. SciPy's expit takes twice as long.
    buffer = np.negative(x)
    np.minimum(buffer, _MAX_EXPONENT, out=buffer)
    np.exp(buffer, out=buffer)
    buffer += 1
    return np.divide(x, buffer, out=buffer)


class Dense(Spec, tag="dense"):
    """A multilayer perceptron with SiLU activations.

    Attributes:
        hidden: The units in each hidden layer.
        gain: Scales the output, and so the pace at which it learns.
        limit: Inputs are clipped to it, or rows far outside the training range would overflow.
        layers: The number of hidden layers.
    """

    hidden: int
    gain: float = 1.0
    limit: float = 10.0
    layers: int = 2

    def init(
        self, rng: np.random.Generator, inputs: int, outputs: int, variance: float = 1
    ) -> Weights:
        """Each hidden kernel multiplies the variance of its input by `variance`."""
        sizes = [inputs] + [self.hidden] * self.layers + [outputs]
        variances = [variance] * self.layers + [0]
        return first_weights(rng, list(pairwise(sizes)), variances)

    def __call__(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, transposed: bool = False
    ) -> Array:
        """`[rows, outputs]`, of `[rows, inputs]`. With `transposed`, the rows are the last axis."""
        x = xp.clip(x, -self.limit, self.limit)
        for i in range(self.layers + 1):
            if i > 0:
                x = silu(xp, x)
            if transposed:
                x = xp.transpose(w[f"kernel{i}"]) @ x + w[f"bias{i}"][:, None]
            else:
                x = x @ w[f"kernel{i}"] + w[f"bias{i}"]
        return self.gain * x


class Residual(Spec, tag="residual"):
    """The conditioner of RQ-NSF(C): pre-activation 3×3 residual blocks between 1×1 convolutions.

    Attributes:
        hidden: The channels within it.
        blocks: The number of blocks, each of two convolutions.
        limit: Inputs are clipped to it, as in `Dense`.
    """

    hidden: int
    blocks: int
    limit: float = 10.0

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        middle = [(3, 3, self.hidden, self.hidden)] * 2 * self.blocks
        shapes = [(1, 1, inputs, self.hidden), *middle, (1, 1, self.hidden, outputs)]
        variances = [1.0] + [1.0, _RESIDUAL_VARIANCE] * self.blocks + [0.0]
        return first_weights(rng, shapes, variances)

    def __call__(self, xp: ArrayNamespace, w: Weights, images: Array) -> Array:
        """`[rows, height, width, outputs]`, of `[rows, height, width, inputs]`."""
        xp = as_tensorflow(xp)
        _, height, width, _ = images.shape
        convolution = xp.convolution(height, width, self.hidden)

        def convolve(x: Array, i: int) -> Array:
            return convolution.convolve(x, w[f"kernel{i}"]) + w[f"bias{i}"]

        x = convolution.pack(xp.clip(images, -self.limit, self.limit))
        x = convolve(x, 0)
        for block in range(self.blocks):
            change = convolve(xp.relu(x), 2 * block + 1)
            change = convolve(xp.relu(change), 2 * block + 2)
            x = x + change
        return convolution.unpack(convolve(x, 2 * self.blocks + 1))
