"""What a model's density offers, and the plainest one."""

import math
from typing import Any

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights


class Density(Spec):
    """A normalised density of the frame's rows as `layers[start:stop]` of the model give them."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        """How many values its arrays hold for each row, beyond the row's own."""
        return 0

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        raise NotImplementedError

    def noise(
        self, xp: ArrayNamespace, w: Weights, random: Any, shape: Any, temperature: Any
    ) -> Array:
        """All that is random in samples of `shape`. `random` is like NumPy's `Generator`."""
        return temperature * random.standard_normal(shape)

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        raise NotImplementedError


class Gaussian(Density, tag="gaussian"):
    """N(0, diag scale²)."""

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        constant = xp.sum(xp.log(w["scale"] * math.sqrt(2 * math.pi)))
        return -0.5 * xp.sum(xp.square(h / w["scale"]), axis=1) - constant

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return noise * w["scale"]
