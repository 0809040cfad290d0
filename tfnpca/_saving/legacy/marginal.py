"""A learned, monotone, piecewise-linear map of each feature on its own."""

from collections.abc import Callable

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Layer
from tfnpca._saving.legacy.initializer import OldInitializer


class Marginal(Layer, tag="format_2_marginal"):
    """Fixed knots and learned slopes; the identity at the start. The outer pieces have no end.

    Its jumps in slope suit dequantised data, whose density jumps at the edge of each integer's bin.
    The rates multiply the weights: Adam moves one by about its learning rate a step, but the bin
    that holds an image's background must stretch a hundredfold within a few hundred steps.
    """

    features: int
    pieces: int = 11
    own_rate: float = 4.0
    shared_rate: float = 20.0

    def init(self, start: Initializer) -> Weights:
        assert isinstance(start, OldInitializer)
        own, shared = (np.zeros((self.pieces, width), "f4") for width in (self.features, 1))
        return {"knots": start.knots, "own": own, "shared": shared}

    def _pieces(self, xp: ArrayNamespace, w: Weights) -> tuple[Array, Array, Array]:
        """The start of each piece in the data and in the latent space, and its log-slope."""
        knots = w["knots"]
        log_slopes = self.own_rate * w["own"] + self.shared_rate * w["shared"]
        ends = xp.cumsum(xp.exp(log_slopes) * (knots[1:] - knots[:-1]), axis=0)
        levels = xp.concat([xp.zeros_like(ends[:1]), ends[:-1]], axis=0)
        fixed = 2 * self.pieces // 3  # one knot stays put, so a stretch moves only its own side
        return knots[:-1], levels + (knots[fixed] - levels[fixed]), log_slopes

    def _picker(self, xp: ArrayNamespace, x: Array, starts: Array) -> Callable[[Array], Array]:
        """Looks up, in a `[pieces, n]` table, the entry of the piece that each element lies in."""
        piece = sum(xp.asarray(x > start, np.int32) for start in xp.unstack(starts[1:]))
        index = piece * self.features + np.arange(self.features, dtype=np.int32)
        return lambda table: xp.take(xp.reshape(table, (-1,)), index, axis=0)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        knots, levels, log_slopes = self._pieces(xp, w)
        pick = self._picker(xp, x, knots)
        y = pick(levels) + (x - pick(knots)) * pick(xp.exp(log_slopes))
        return y, xp.sum(pick(log_slopes), axis=1)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        knots, levels, log_slopes = self._pieces(xp, w)
        pick = self._picker(xp, z, levels)
        return pick(knots) + (z - pick(levels)) * pick(xp.exp(-log_slopes))
