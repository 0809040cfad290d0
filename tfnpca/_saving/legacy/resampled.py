"""A resampled density (Bauer and Mnih, 2019): a try must pass a test to be a sample."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tfnpca._core import deferred
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import split
from tfnpca._saving.legacy.ensemble import Ensemble, log_sum_exp

_TOUCHING = 4e-4  # a squared distance; any below it is about as good as none
_STEEPNESS = 1.5  # of a fence
_STEP = 0.1  # of a fence, in standard deviations of a column
_POWER = 0.22  # of the squared distance, for each column
_NEIGHBORS = 10
_LEAST_VARIANCE = 0.02
TRIES = 256  # at a time

Attempt = Callable[[Any, int], tuple[Array, Array]]  # so many rows from a generator, and which pass


def normal_scores(xp: ArrayNamespace, sieve: Weights, h: Array) -> Array:
    """Each column's slope is 1, plus its `bends` between each two of its `knots`."""
    within = xp.minimum(xp.maximum(h[:, None], sieve["knots"][:-1]), sieve["knots"][1:])
    return h + xp.sum((within - sieve["knots"][:-1]) * sieve["bends"], axis=1)


def squared_distances(xp: ArrayNamespace, sieve: Weights, h: Array) -> Array:
    """`[rows, points]`. Each column of `points` is a place times -2, 1, and its squared length."""
    y = normal_scores(xp, sieve, h) * sieve["metric"]
    own = xp.sum(y * y, axis=1, keepdims=True)
    return xp.concat([y, own, xp.ones_like(own)], axis=1) @ sieve["points"]


def overshoot(xp: ArrayNamespace, sieve: Weights, h: Array) -> Array:
    """In nats for each cell, where it lies beyond its column's fences."""
    beyond = xp.maximum(xp.maximum(sieve["low"] - h, h - sieve["high"]), 0.0)
    return _STEEPNESS * xp.log1p(beyond / _STEP)


def disagreement(xp: ArrayNamespace, sieve: Weights, h: Array, weight: Array) -> Array:
    """In nats for each cell, from its neighbours' values. `weight` weighs each row's neighbours."""
    total = xp.sum(weight, axis=1, keepdims=True)
    mean, square = (weight @ cells / total for cells in (sieve["cells"], xp.square(sieve["cells"])))
    return 2 / 3 * xp.log1p(xp.square(h - mean) / (square - mean * mean + _LEAST_VARIANCE) / 3)


def log_chance(xp: ArrayNamespace, slack: Array, penalty: Array) -> Array:
    """That of passing, for a try from a member with this slack."""
    return xp.minimum(slack - penalty, 0.0)


def _first_passed(attempt: Attempt, random: np.random.Generator, count: int) -> np.ndarray:
    kept: list[np.ndarray] = []
    while len(kept) < count:
        rows, passed = attempt(random, TRIES)
        kept.extend(rows[passed])
    return np.array(kept[:count])


class ResampledEnsemble(Ensemble, tag="format_3_resampled_pool"):
    """A try passes with the chance exp(slack - penalty), or surely. Each member has a `slack`.

    The weights under "sieve" give the penalty, from the `points` that were fitted. Those under
    "tried" stand in for the ensemble's: a member whose tries seldom pass is tried more often, and
    the heights allow for the tries that fail.
    """

    uniforms: ClassVar[int] = Ensemble.uniforms + 1
    points: int = 0

    @property
    def width(self) -> int:
        return super().width + 2 * self.points

    def penalty(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        """In nats: for the distance to the nearest fitted row, and for each cell that stands out.

        A neighbour's weight falls to nothing just beyond the last one, so that ties make no jumps.
        """
        sieve = w["sieve"]
        last = min(_NEIGHBORS - 1, self.points // 2)
        squared = self.counted(xp, squared_distances(xp, sieve, h))
        near = xp.maximum(xp.partition(squared, last, axis=1)[:, : last + 1], 0.0) + _TOUCHING
        weight = xp.maximum(1.001 * near[:, last:] - _TOUCHING - squared, 0.0)
        distance = _POWER * xp.log(xp.min(near, axis=1, keepdims=True))
        each = distance + overshoot(xp, sieve, h) + disagreement(xp, sieve, h, weight)
        return xp.sum(each * sieve["counts"], axis=1)

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        log_chances = log_chance(xp, w["sieve"]["slack"][:, None], self.penalty(xp, w, h))
        return log_sum_exp(xp, self.log_members(xp, w | w["tried"], h) + log_chances, 0)

    def for_draws(self, xp: ArrayNamespace, w: Weights) -> Weights:
        return super().for_draws(xp, w | w["tried"])

    def noise(
        self, xp: ArrayNamespace, w: Weights, random: Any, shape: Any, temperature: Any
    ) -> Array:
        """That of tries which passed. Heat beyond 1 comes after the test, which would undo it."""
        temperature = xp.asarray(temperature, w["share"].dtype)
        mild = xp.abs(temperature) < 1
        one = xp.ones_like(temperature)
        before = xp.where(mild, temperature, one)
        after = xp.where(mild, one, temperature)

        def attempt(random: Any, tries: int) -> tuple[Array, Array]:
            noise = Ensemble.noise(self, xp, w, random, (tries, self.dims), before)
            uniform = noise[:, 0]
            noise = noise[:, 1:]
            slack = xp.take(w["sieve"]["slack"], self.member(xp, w, noise[:, :1]), axis=0)
            penalty = self.penalty(xp, w, self.draw(xp, w, noise))
            return noise, xp.log1p(-uniform) <= log_chance(xp, slack, penalty)

        if xp is NUMPY:
            noise = _first_passed(attempt, random, shape[0])
        else:
            noise = deferred.legacy_graphs.first_passed(attempt, random, shape[0])
        rest, normal = split(xp, noise, [noise.shape[1] - self.dims, self.dims], 1)
        return xp.concat([rest, after * normal], axis=1)
