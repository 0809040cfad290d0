"""The `Subspace` of formats 1 to 3, which may couple its coordinates with the rest of the row."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, saved_as
from tfnpca._layers.base import Initializer, bounded
from tfnpca._layers.networks import Dense
from tfnpca._layers.subspace import Subspace, project
from tfnpca._saving.legacy.initializer import OldInitializer


class CoupledSubspace(Subspace, tag="format_3_subspace"):
    """Before `inner` come two additive couplings, one each way between coordinates and rest.

    Attributes:
        outer: The shape of their networks, or None if there are no such couplings. One predicts
            the rest, and the other refines the coordinates.
        max_shift: Their largest shift, which keeps an unusual row from being thrown far out.
    """

    outer: Dense | None = None
    max_shift: float = saved_as("reach", default=6.0)

    def init(self, start: Initializer) -> Weights:
        assert isinstance(start, OldInitializer)
        weights: Weights = {"read": start.read, "write": start.write}
        weights["inner"] = self.inner.init(start)
        if self.outer:
            weights["predict"] = self.outer.init(start.rng, self.leading, self.features)
            weights["refine"] = self.outer.init(start.rng, self.features, self.leading)
        return weights

    def _shift(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        assert self.outer
        return bounded(xp, self.outer(xp, w, x), self.max_shift)

    def _predicted_rest(self, xp: ArrayNamespace, w: Weights, leading: Array) -> Array:
        _, rest = project(w, self._shift(xp, w["predict"], leading))
        return rest

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        leading, rest = project(w, x)
        if self.outer:
            rest = rest + self._predicted_rest(xp, w, leading)
            leading = leading + self._shift(xp, w["refine"], rest)
        leading, log_det = self.inner.inverse_and_log_det(xp, w["inner"], leading)
        return rest + leading @ w["write"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        leading, rest = project(w, z)
        leading = self.inner.forward(xp, w["inner"], leading)
        if self.outer:
            leading = leading - self._shift(xp, w["refine"], rest)
            rest = rest - self._predicted_rest(xp, w, leading)
        return rest + leading @ w["write"]
