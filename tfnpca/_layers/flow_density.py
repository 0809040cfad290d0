"""The paper's model as a density of its own: a flow, BatchNorm, a rotation and a Gaussian."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Stack
from tfnpca._layers.density import Density, Gaussian


class FlowDensity(Density, tag="flow_density"):
    """`flow` leads to N(0, diag scale²). Its networks hold `units` values for each row."""

    flow: Stack
    units: int

    @property
    def width(self) -> int:
        return self.units

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        z, log_det = self.flow.inverse_and_log_det(xp, w["flow"], h)
        return Gaussian(0, 0).log_prob(xp, w, z) + log_det

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return self.flow.forward(xp, w["flow"], noise * w["scale"])
