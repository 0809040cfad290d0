"""A flow on the leading principal directions, whose cost grows only linearly with the rest."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Layer, bounded
from tfnpca._layers.networks import Dense


class Subspace(Layer, tag="subspace"):
    """`x @ read` gives `leading` coordinates for `inner`, and `@ write` puts them back.

    `write @ read` is the identity, so the rest of `x` is left as it is.

    Attributes:
        outer: The shape of two networks, for an additive coupling each way with the rest. One
            predicts the rest, so truncated codes decode to more than a linear projection. The other
            refines the coordinates.
        reach: Their largest shift, which keeps an unusual row from being thrown far out.
    """

    features: int
    leading: int
    inner: Layer
    outer: Dense | None = None
    reach: float = 6.0

    def init(self, start: Initializer) -> Weights:
        weights: Weights = {"read": start.read, "write": start.write}
        weights["inner"] = self.inner.init(start)
        if self.outer:
            weights["predict"] = self.outer.init(start.rng, self.leading, self.features)
            weights["refine"] = self.outer.init(start.rng, self.features, self.leading)
        return weights

    def _shift(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        assert self.outer
        return bounded(xp, self.outer(xp, w, x), self.reach)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        leading, rest = _parts(w, x)
        if self.outer:
            rest = rest + _parts(w, self._shift(xp, w["predict"], leading))[1]
            leading = leading + self._shift(xp, w["refine"], rest)
        leading, log_det = self.inner.inverse_and_log_det(xp, w["inner"], leading)
        return rest + leading @ w["write"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        leading, rest = _parts(w, z)
        leading = self.inner.forward(xp, w["inner"], leading)
        if self.outer:
            leading = leading - self._shift(xp, w["refine"], rest)
            rest = rest - _parts(w, self._shift(xp, w["predict"], leading))[1]
        return rest + leading @ w["write"]


def _parts(w: Weights, x: Array) -> tuple[Array, Array]:
    leading = x @ w["read"]
    return leading, x - leading @ w["write"]
