"""The contract of a density that is trained with a model's layers, and the Gaussian."""

import math

from tfnpca._core.arrays import Array, ArrayNamespace, Operand, Random, Shape
from tfnpca._core.specs import Spec, Weights


class Density(Spec):
    """A normalised density of `h`, which is the scaled rows after the model's `layers[start:stop]`.

    Sampling has two steps, so that the second can run on blocks of rows: `noise` is random, and
    `draw` is not.
    """

    start: int
    stop: int

    @property
    def width(self) -> int:
        """How many values its arrays hold for each row, beyond the row's own."""
        return 0

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        """`[rows]`, for `[rows, features]`."""
        raise NotImplementedError

    def noise(
        self, xp: ArrayNamespace, w: Weights, random: Random, shape: Shape, temperature: Operand
    ) -> Array:
        """All that is random in samples of the shape `[rows, features]`."""
        return temperature * random.standard_normal(shape)

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        """The samples that this noise stands for."""
        raise NotImplementedError


class Gaussian(Density, tag="gaussian"):
    """N(0, diag scale²).

    Weights:
        scale: `[features]`.
    """

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        return gaussian_log_prob(xp, h, w["scale"])

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return noise * w["scale"]


def gaussian_log_prob(xp: ArrayNamespace, z: Array, scale: Array) -> Array:
    """`[rows]`: the log-density of `[rows, features]` under N(0, diag scale²)."""
    log_normaliser = xp.sum(xp.log(scale * math.sqrt(2 * math.pi)))
    return -0.5 * xp.sum(xp.square(z / scale), axis=1) - log_normaliser
