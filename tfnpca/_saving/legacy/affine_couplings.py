"""The components of a table or a map in format 3: couplings between a head and a tail."""

from typing import Any

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights
from tfnpca._layers.base import Layer, split
from tfnpca._layers.linear import Affine
from tfnpca._layers.networks import silu


class AffineStep(Spec, tag="affine_coupling_step"):
    """One step, between the first `cut` coordinates and the others up to `end`.

    An update is `head * exp(tanh s(tail)) + u(tail)`, and a prediction is `tail + p(head)`.

    Attributes:
        limit: The network's inputs saturate here, in standard deviations.
    """

    update: bool
    cut: int
    end: int
    hidden: tuple[int, ...]
    limit: float = 30.0

    def _network(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        x = self.limit * xp.tanh(x * (w["into"] / self.limit))
        x = xp.concat([x, xp.ones_like(x[:, :1])], axis=1)  # the only bias
        for i in range(len(self.hidden)):
            x = silu(xp, 2 * (x @ w[f"kernel{i}"]))
        return x @ w[f"kernel{len(self.hidden)}"]

    def __call__(self, xp: ArrayNamespace, w: Weights, head: Array, tail: Array, back: bool) -> Any:
        """Both sides, and each coordinate's share of the log-det."""
        if not self.update:
            guess = self._network(xp, w, head) * w["out"]
            return head, tail - guess if back else tail + guess, None
        shift, raw = split(xp, self._network(xp, w, tail), [self.cut] * 2, 1)
        shift = shift * w["out"]
        log_scale = xp.tanh(raw)
        moved = (head - shift) * xp.exp(-log_scale) if back else head * xp.exp(log_scale) + shift
        return moved, tail, log_scale


class AffineCouplings(Layer, tag="affine_couplings"):
    """The first steps split off the head. Any that end within it order the head itself."""

    steps: tuple[AffineStep, ...]

    def inverse_and_log_det(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, back: bool = False
    ) -> Any:
        k = self.steps[0].cut
        total: Array | float = 0.0
        head, tail = split(xp, x, [k, self.steps[0].end - k], 1)
        for i, step in list(enumerate(self.steps))[:: -1 if back else 1]:
            if step.cut == k:
                head, tail, log_scale = step(xp, w[str(i)], head, tail, back)
            else:
                sides = split(xp, head, [step.cut, k - step.cut], 1)
                *sides, log_scale = step(xp, w[str(i)], sides[0], sides[1], back)
                head = xp.concat(sides, axis=1)
            total = total + xp.sum(log_scale, axis=1) if step.update else total
        return xp.concat([head, tail], axis=1), total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return self.inverse_and_log_det(xp, w, z, back=True)[0]


class Embedding(AffineCouplings, tag="embedding"):
    """A map. Its head starts as the coordinates from `first` on, and a linear step comes last."""

    first: int = 0

    def inverse_and_log_det(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, back: bool = False
    ) -> Any:
        k = self.steps[0].cut
        n = self.steps[0].end
        if back:
            head, tail = split(xp, x, [k, n - k], 1)
            x = xp.concat([Affine().forward(xp, w["turn"], head), tail], axis=1)
            x, log_det = super().inverse_and_log_det(xp, w, x, back=True)
            return _swapped(xp, x, k, self.first), log_det + w["turn"]["log_det"]
        z, log_det = super().inverse_and_log_det(xp, w, _swapped(xp, x, self.first, k))
        head, tail = split(xp, z, [k, n - k], 1)
        head, turned = Affine().inverse_and_log_det(xp, w["turn"], head)
        return xp.concat([head, tail], axis=1), log_det + turned


def _swapped(xp: ArrayNamespace, x: Array, a: int, b: int) -> Array:
    """The first `a` columns change places with the next `b`."""
    if not a or not b:
        return x
    return xp.concat([x[:, a : a + b], x[:, :a], x[:, a + b :]], axis=1)
