"""Spline couplings on pixels, from coarse to fine. Each group is mapped given the earlier ones.

The splines are rational-quadratic, on fixed knots, and a network gives each bin's probability. A
pixel's `place` is its bin's number plus its share of the way through that bin. Arrays have the rows
as their last axis.
"""

import math
from functools import cache

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights, saved_as
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.networks import first_weights, silu
from tfnpca._layers.spline import Bin

_OUTSIDE = 1e-5  # the probability on either side of the knots
_FLOOR = 1e-5  # the least probability of a piece, roughly
# z·sqrt(_LINEAR + z² / 4) is close to the logit of the normal distribution function.
_LINEAR = 8 / math.pi


class PixelLevel(Spec, tag="pixel_flow_scale"):
    """`groups` couplings of `size` pixels each, which share two networks.

    One network sums up all the earlier pixels in `hidden` units, and gives each pixel `hints`.
    The other, of `local` units, turns those and the nearest earlier pixels into a spline.
    """

    groups: int
    size: int
    hidden: int
    hints: int
    local: int

    def init(self, rng: np.random.Generator, known: int, nearest: int, pieces: int) -> Weights:
        g, s, h, seen = self.groups, self.size, self.hidden, known + self.groups * self.size
        shapes = [(self.hints + nearest, self.local), (self.local,) * 2, (self.local, pieces)]
        kernels = {
            "known_kernel": rng.normal(0, seen**-0.5, (h, known + 1)),
            "group_kernel": rng.normal(0, seen**-0.5, (g, h, s)),
            "middle_kernel": rng.normal(0, 1.4 * h**-0.5, (h, h)),
            "hint_kernel": rng.normal(0, 0.5 * h**-0.5, (g, self.hints * s, h)),
            "group_bias": np.zeros((g, h, 1)),
            "middle_bias": np.zeros((g, h, 1)),
            "hint_bias": np.zeros((g, self.hints * s, 1)),
        }
        local = first_weights(rng, [*shapes], [2, 2, 0])
        return local | {name: value.astype("f4") for name, value in kernels.items()}

    def shares(
        self, xp: ArrayNamespace, w: Weights, sums: Array, near: Array, which: slice
    ) -> Array:
        """Each piece's probability, `[pieces, pixels × rows]`, for the groups `which`."""
        state = silu(xp, sums + w["group_bias"][which])
        state = silu(xp, w["middle_kernel"] @ state + w["middle_bias"][which])
        hints = w["hint_kernel"][which] @ state + w["hint_bias"][which]
        hints = xp.reshape(hints, (len(range(self.groups)[which]), self.hints, -1))
        hints = xp.reshape(xp.transpose(hints, (1, 0, 2)), (self.hints, -1))
        x = xp.concat([hints, xp.reshape(near, (near.shape[0], -1))], axis=0)
        for i in range(3):
            x = xp.transpose(w[f"kernel{i}"]) @ (xp.maximum(x, 0.0) if i else x)
            x = x + w[f"bias{i}"][:, None]
        odds = xp.exp(xp.clip(x, -30.0, 30.0))
        return odds * ((1 - x.shape[0] * _FLOOR) / xp.sum(odds, axis=0)) + _FLOOR


class PixelFlow(Layer, tag="pixel_flow"):
    """Takes images to nearly standard normal values, in the order of `pixel_order`.

    Its constants are the `knots` of the splines, which all pixels share once `offset` is added.
    """

    shape: tuple[int, ...]
    levels: tuple[PixelLevel, ...] = saved_as("scales")
    bins: int = saved_as("pieces")
    nearest: int = 12

    def init(self, start: Initializer) -> Weights:
        return {
            str(i): scale.init(start.rng, known, self.nearest, self.bins)
            for i, (scale, known) in enumerate(zip(self.levels, _starts(self), strict=False))
        }

    def _seen(self, xp: ArrayNamespace, place: Array) -> Array:
        """What the networks are shown of a place on the splines, which counts in pieces."""
        return place * (4 / self.bins) - 1.5

    def _cumulative(
        self, xp: ArrayNamespace, knots: Array, shares: Array, place: Array
    ) -> tuple[Array, Array]:
        """The spline at each place, and the log of its slope in places."""
        number, own = _unit_bin(xp, knots, shares, place)
        way, log_slope = own.forward(xp, place - number)
        below, share = integrate(xp, shares, number)
        return below + share * way, xp.log(share) + log_slope

    def _quantile(self, xp: ArrayNamespace, knots: Array, shares: Array, below: Array) -> Array:
        """The place at which the spline has each value."""
        level = interpolate(xp, shares, below)[0]
        number, own = _unit_bin(xp, knots, shares, level)
        return number + own.inverse(xp, xp.clip(level - number, 0.0, 1.0))

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        x = xp.take(xp.transpose(x + w["offset"]), pixel_order(self.shape), axis=0)
        knots, starts, found = w["knots"], _starts(self), []
        inside = xp.clip(x, knots[0], knots[-1])
        place, log_slope = interpolate(xp, knots[1:, None] - knots[:-1, None], inside - knots[0])
        seen = xp.concat([xp.ones_like(x[:1]), self._seen(xp, place)], axis=0)
        for i, scale in enumerate(self.levels):
            own, (first, end) = w[str(i)], starts[i : i + 2]
            groups = xp.reshape(seen[first + 1 : end + 1], (scale.groups, scale.size, -1))
            earlier = xp.asarray(np.tri(scale.groups, k=-1), x.dtype)
            sums = earlier @ xp.reshape(own["group_kernel"] @ groups, (scale.groups, -1))
            sums = xp.reshape(sums, (scale.groups, scale.hidden, -1))
            sums = sums + own["known_kernel"] @ seen[: first + 1]
            near = xp.take(seen, _nearest(self)[:, first:end], axis=0)
            shares = scale.shares(xp, own, sums, near, slice(None))
            found.append(self._cumulative(xp, knots, shares, place[first:end]))
        below, log_share = (xp.concat(parts, axis=0) for parts in zip(*found, strict=True))
        z, log_det = _probit(xp, _OUTSIDE + (1 - 2 * _OUTSIDE) * below)
        log_det = log_det + math.log(1 - 2 * _OUTSIDE) + log_share + log_slope
        # Beyond the knots the map goes on in a straight line.
        log_det = xp.where(xp.equal(x, inside), log_det, -xp.log(_reach(knots)))
        return xp.transpose(z + (x - inside) / _reach(knots)), xp.sum(log_det, axis=0)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        z, knots, starts = xp.transpose(z), w["knots"], _starts(self)
        inside = xp.clip(z, -_EDGE, _EDGE)
        logit = inside * xp.sqrt(_LINEAR + 0.25 * inside * inside)
        below = (1 / (1 + xp.exp(-logit)) - _OUTSIDE) / (1 - 2 * _OUTSIDE)
        seen, places = xp.ones_like(z[:1]), []
        for i, scale in enumerate(self.levels):
            own = w[str(i)]
            sums = own["known_kernel"] @ seen
            for group, first in enumerate(range(starts[i], starts[i + 1], scale.size)):
                pixels = slice(first, first + scale.size)
                near = xp.take(seen, _nearest(self)[:, pixels], axis=0)
                shares = scale.shares(xp, own, sums[None], near, slice(group, group + 1))
                places.append(self._quantile(xp, knots, shares, below[pixels]))
                seen = xp.concat([seen, new := self._seen(xp, places[-1])], axis=0)
                sums = sums + own["group_kernel"][group] @ new
        x = integrate(xp, knots[1:, None] - knots[:-1, None], xp.concat(places, axis=0))[0]
        x = x + knots[0] + (z - inside) * _reach(knots)
        return xp.transpose(xp.take(x, np.argsort(pixel_order(self.shape)), axis=0)) - w["offset"]


def _unit_bin(xp: ArrayNamespace, knots: Array, shares: Array, place: Array) -> tuple[Array, Bin]:
    """The number of each place's bin, and that bin as a map of the unit square.

    A knot's slope is the geometric mean of its two bins' mean slopes, weighted by their
    probabilities. So the bin that holds an image's background stays flat up to its edge.
    """
    count = shares.shape[0]
    index = xp.asarray(xp.minimum(xp.reshape(place, (-1,)), count - 1.0), np.int32)
    number = xp.asarray(index, place.dtype)
    is_own = xp.asarray(
        xp.equal(number, xp.asarray(np.arange(count)[:, None], place.dtype)), place.dtype
    )
    share = xp.sum(shares * is_own, axis=0)
    widths = knots[1:] - knots[:-1]
    sides = (
        (xp.sum(shares[:-1] * is_own[1:], axis=0), xp.concat([widths[:1], widths[:-1]], axis=0)),
        (xp.sum(shares[1:] * is_own[:-1], axis=0), xp.concat([widths[1:], widths[-1:]], axis=0)),
    )
    slopes = []
    for other, other_widths in sides:  # beyond an end, the other bin's probability is 0
        ratio = xp.maximum(other, _FLOOR) / share * xp.take(widths / other_widths, index, axis=0)
        slopes.append(xp.exp(xp.log(ratio) * other / (other + share)))
    left, right = (xp.reshape(slope, (place.shape[0], -1)) for slope in slopes)
    return xp.reshape(number, (place.shape[0], -1)), Bin(0.0, 0.0, 1.0, 1.0, left, right)


def _reach(knots: Array) -> Array:
    return (knots[-1] - knots[0]) / 10


def integrate(xp: ArrayNamespace, widths: Array, place: Array) -> tuple[Array, Array]:
    """The sum of the pieces' `widths` up to `place`, and the width of the piece there."""
    flat, index = xp.reshape(place, (-1,)), np.arange(widths.shape[0])[:, None]
    index = xp.asarray(index, place.dtype)
    piece = xp.asarray(xp.minimum(flat, widths.shape[0] - 1.0), np.int32)
    own = xp.equal(xp.asarray(piece, place.dtype), index)
    parts = xp.clip(flat - index, 0.0, 1.0), xp.asarray(own, place.dtype)
    below, width = (xp.reshape(xp.sum(widths * p, axis=0), (place.shape[0], -1)) for p in parts)
    return below, width


def interpolate(xp: ArrayNamespace, widths: Array, total: Array) -> tuple[Array, Array]:
    """The place up to which the pieces' `widths` sum to `total`, and the log of its slope."""
    past = xp.reshape(total, (-1,)) - (xp.cumsum(widths, axis=0) - widths)
    place = xp.reshape(xp.sum(xp.clip(past / widths, 0.0, 1.0), axis=0), (total.shape[0], -1))
    return place, -xp.log(integrate(xp, widths, place)[1])


def _probit(xp: ArrayNamespace, p: Array) -> tuple[Array, Array]:
    """Nearly the normal quantile, in a form that inverts exactly, and the log of its slope."""
    low, high = xp.log(p), xp.log(1 - p)
    root = xp.sqrt(_LINEAR**2 + xp.square(low - high))
    gain = xp.sqrt(0.5 * (_LINEAR + root))
    return (low - high) / gain, xp.log(gain / root) - low - high


_EDGE = float(_probit(NUMPY, 1 - _OUTSIDE)[0])


def _starts(layer: PixelFlow) -> list[int]:
    return np.cumsum([0, *(scale.groups * scale.size for scale in layer.levels)]).tolist()


@cache
def pixel_order(shape: tuple[int, ...]) -> np.ndarray:
    """Ever finer lattices about the centre, as in Bayer's dither, and each channel by channel."""
    row, column, channel = np.indices(shape).reshape(3, -1)
    row, column, rank = row - shape[0] // 2, column - shape[1] // 2, 0 * row
    for bit in range(max(shape[:2]).bit_length()):
        rank = 4 * rank + 2 * ((row ^ column) >> bit & 1) + (row >> bit & 1)
    lattice = np.sum([(row | column) % step > 0 for step in (2, 4)], axis=0)
    return np.lexsort((rank, channel, lattice))


@cache
def _nearest(layer: PixelFlow) -> np.ndarray:
    """`[nearest, pixels]`: the closest in earlier groups, counted from 1. Where they lack, 0."""
    where = np.indices(layer.shape).reshape(3, -1).T[pixel_order(layer.shape)] * [1, 1, 0.4]
    found, first = [], 0
    for size in (scale.size for scale in layer.levels for _ in range(scale.groups)):
        steps = where[:first] - where[first : first + size, None]
        # The small term breaks ties alike for every pixel, so that they can share a network.
        distances = np.square(steps).sum(axis=2) + steps @ [1e-3, 1e-5, 1e-7]
        closest = 1 + np.argsort(distances, axis=1)[:, : layer.nearest]
        found.append(np.pad(closest, [(0, 0), (0, layer.nearest - closest.shape[1])]))
        first += size
    return np.concatenate(found).T.astype(np.int32)
