"""A pool whose samples must pass a test: a resampled density (Bauer and Mnih, 2019)."""

from typing import Any, ClassVar

import numpy as np

from tfnpca._layers.pool import Pool
from tfnpca._specs import Array, Weights

_TOUCHING = 4e-4  # a squared distance; any below it is about as good as none


def normal_scores(xp: Any, sieve: Weights, h: Array) -> Array:
    """Each column's slope is 1, plus its `bends` between each two of its `knots`."""
    within = xp.minimum(xp.maximum(h[:, None], sieve["knots"][:-1]), sieve["knots"][1:])
    return h + xp.sum((within - sieve["knots"][:-1]) * sieve["bends"], axis=1)


def squared_distances(xp: Any, sieve: Weights, h: Array) -> Array:
    """`[rows, points]`. Each column of `points` is a place times -2, 1, and its squared length."""
    y = normal_scores(xp, sieve, h) @ sieve["metric"]
    own = xp.sum(y * y, axis=1, keepdims=True)
    return xp.concat([y, own, xp.ones_like(own)], axis=1) @ sieve["points"]


class Sieved(Pool):
    """A sample is the first of `tries` from the pool that passes, or else the last of them.

    One always passes if it is within `reach` of a fitted row, and otherwise with a chance that
    falls as its squared distance to the `power`. Of all the tries, the share `rate` pass.
    The weights under "sieve" give the distances. Those under "tried" stand in for the pool's own,
    so that a part whose samples seldom pass is tried more often.
    """

    uniforms: ClassVar[int] = Pool.uniforms + 1
    points: int = 0
    tries: int = 1
    power: float = 0.0
    reach: float = 1.0
    rate: float = 1.0

    @property
    def width(self) -> int:
        return super().width + self.points

    def distances(self, xp: Any, w: Weights, h: Array) -> Array:
        """Squared, from each row to the nearest fitted one."""
        nearest = xp.min(self.counted(xp, squared_distances(xp, w["sieve"], h)), axis=1)
        return xp.maximum(nearest, 0.0) + _TOUCHING

    def chance(self, xp: Any, distances: Array) -> Array:
        return xp.exp(-self.power * xp.maximum(xp.log(distances / self.reach), 0.0))

    def factor(self, chance: Array) -> Array:
        """The density of samples over that of tries."""
        untested = (1 - self.rate) ** (self.tries - 1)
        return chance * ((1 - untested) / self.rate) + untested

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        factor = self.factor(self.chance(xp, self.distances(xp, w, h)))
        return super().log_prob(xp, w | w["tried"], h) + xp.log(factor)

    def noise(self, xp: Any, random: Any, shape: tuple[Any, int], temperature: Any) -> Array:
        each = super().noise(xp, random, (shape[0] * self.tries, shape[1]), temperature)
        return xp.reshape(each, (-1, self.tries * (self.uniforms + len(self.dofs) + 1 + shape[1])))

    def draw(self, xp: Any, w: Weights, noise: Array) -> Array:
        noise = xp.reshape(noise, (-1, self.tries, noise.shape[1] // self.tries))
        return self._first_to_pass(xp, w | w["tried"], noise)

    def _first_to_pass(self, xp: Any, w: Weights, noise: Array) -> Array:
        """`noise` is `[rows, tries, values]`."""
        h = super().draw(xp, w, noise[:, 0, 1:])
        if noise.shape[1] == 1:
            return h
        failed = noise[:, 0, 0] >= self.chance(xp, self.distances(xp, w, h))
        if xp is not np:  # a graph keeps its shapes, so that XLA can take it
            return xp.where(failed[:, None], self._first_to_pass(xp, w, noise[:, 1:]), h)
        h[failed] = self._first_to_pass(xp, w, noise[failed, 1:])
        return h
