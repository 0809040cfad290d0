"""What a model's density offers, and the plainest one."""

import math
from typing import Any

from tfnpca._specs import Array, Spec, Weights


class Density(Spec):
    """A normalised density of what the first `after` of the model's layers give."""

    after: int

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        raise NotImplementedError

    def draw(self, xp: Any, w: Weights, noise: Array, temperature: float) -> Array:
        """Samples from standard normal `noise`, `[rows, noise_width(features)]`."""
        raise NotImplementedError

    def noise_width(self, features: int) -> int:
        return features


class Gaussian(Density):
    """N(0, diag scale²)."""

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        constant = xp.sum(xp.log(w["scale"] * math.sqrt(2 * math.pi)))
        return -0.5 * xp.sum(xp.square(h / w["scale"]), axis=1) - constant

    def draw(self, xp: Any, w: Weights, noise: Array, temperature: float) -> Array:
        return noise * (temperature * w["scale"])
