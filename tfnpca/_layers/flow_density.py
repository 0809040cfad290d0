"""The paper's model as a density of its own: a flow, BatchNorm, a rotation and a Gaussian."""

from typing import Any

from tfnpca._layers.base import Stack
from tfnpca._layers.density import Density, Gaussian
from tfnpca._specs import Array, Weights


class FlowDensity(Density, tag="flow_density"):
    """`flow` leads to N(0, diag scale²). Its networks hold `units` values for each row."""

    flow: Stack
    units: int

    @property
    def width(self) -> int:
        return self.units

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        z, log_det = self.flow.normalize(xp, w["flow"], h)
        return Gaussian(0, 0).log_prob(xp, w, z) + log_det

    def draw(self, xp: Any, w: Weights, noise: Array) -> Array:
        return self.flow.generate(xp, w["flow"], noise * w["scale"])
