"""A density with a flow of its own, apart from the layers that give a model's components."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Stack
from tfnpca._layers.density import Density, gaussian_log_prob


class FlowDensity(Density, tag="flow_density"):
    """The paper's model as a density: a flow, BatchNorm, a rotation and a Gaussian.

    Attributes:
        flow: Leads to N(0, diag scale²).
        units: How many values its networks hold for each row.

    Weights:
        flow: Those of `flow`.
        scale: `[features]`.
    """

    flow: Stack
    units: int

    @property
    def width(self) -> int:
        return self.units

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        z, log_det = self.flow.inverse_and_log_det(xp, w["flow"], h)
        return gaussian_log_prob(xp, z, w["scale"]) + log_det

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return self.flow.forward(xp, w["flow"], noise * w["scale"])
