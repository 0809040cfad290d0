"""A pool whose samples are the best of a few tries: a resampled density (Bauer and Mnih, 2019)."""

from typing import Any, ClassVar

import numpy as np

from tfnpca._layers.pool import Pool
from tfnpca._specs import Array, Weights

_TOUCHING = 4e-4  # a squared distance; any below it is about as good as none
_STEEPNESS, _STEP = 1.5, 0.1  # of a fence; the step is in standard deviations of a column


def normal_scores(xp: Any, sieve: Weights, h: Array) -> Array:
    """Each column's slope is 1, plus its `bends` between each two of its `knots`."""
    within = xp.minimum(xp.maximum(h[:, None], sieve["knots"][:-1]), sieve["knots"][1:])
    return h + xp.sum((within - sieve["knots"][:-1]) * sieve["bends"], axis=1)


def squared_distances(xp: Any, sieve: Weights, h: Array) -> Array:
    """`[rows, points]`. Each column of `points` is a place times -2, 1, and its squared length."""
    y = normal_scores(xp, sieve, h) @ sieve["metric"]
    own = xp.sum(y * y, axis=1, keepdims=True)
    return xp.concat([y, own, xp.ones_like(own)], axis=1) @ sieve["points"]


def overshoot(xp: Any, sieve: Weights, h: Array) -> Array:
    """In nats, for the cells of each row that lie beyond the fences."""
    beyond = xp.maximum(xp.maximum(sieve["low"] - h, h - sieve["high"]), 0.0)
    return _STEEPNESS * xp.sum(xp.log1p(beyond / _STEP), axis=1)


class Sieved(Pool):
    """A sample is the first of `tries` from the pool to pass the most of two tests, taken in turn.

    The fence is passed with a chance that falls with any overshoot beyond the `slack`. The second
    test is always passed within `reach` of a fitted row, and otherwise with a chance that falls as
    the squared distance to the `power`. Of all the tries, the share `fenced` pass the first, and
    `rate` pass both. If `fenced` is 1, there is no fence.

    The weights under "sieve" give the fences and the distances. Those under "tried" stand in for
    the pool's own, so that a part whose samples seldom pass is tried more often.
    """

    uniforms: ClassVar[int] = Pool.uniforms + 1
    points: int = 0
    tries: int = 1
    power: float = 0.0
    reach: float = 1.0
    rate: float = 1.0
    slack: float = 0.0
    fenced: float = 1.0

    @property
    def width(self) -> int:
        return super().width + self.points

    def distances(self, xp: Any, w: Weights, h: Array) -> Array:
        """Squared, from each row to the nearest fitted one."""
        nearest = xp.min(self.counted(xp, squared_distances(xp, w["sieve"], h)), axis=1)
        return xp.maximum(nearest, 0.0) + _TOUCHING

    def chances(self, xp: Any, overshoots: Array, distances: Array) -> tuple[Array, Array]:
        """Of passing the fence, and of passing both tests."""
        first = xp.exp(-xp.maximum(overshoots - self.slack, 0.0))
        return first, first * xp.exp(-self.power * xp.maximum(xp.log(distances / self.reach), 0.0))

    def _chances_of(self, xp: Any, w: Weights, h: Array) -> tuple[Array, Array]:
        distances = self.distances(xp, w, h)
        overshoots = overshoot(xp, w["sieve"], h) if self.fenced < 1 else 0 * distances
        return self.chances(xp, overshoots, distances)

    def factor(self, first: Array, both: Array) -> Array:
        """The density of samples over that of tries."""
        before = np.arange(self.tries)  # how many tries came before the one that is kept
        no_both, no_first, after = 1 - self.rate, 1 - self.fenced, before[::-1]
        return (
            both * float(np.sum(no_both**before))
            + (first - both) * float(np.sum(no_first**before * no_both**after))
            + (1 - first) * no_first ** (self.tries - 1)
        )

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        factor = self.factor(*self._chances_of(xp, w, h))
        return super().log_prob(xp, w | w["tried"], h) + xp.log(factor)

    def noise(self, xp: Any, random: Any, shape: tuple[Any, int], temperature: Any) -> Array:
        each = super().noise(xp, random, (shape[0] * self.tries, shape[1]), temperature)
        return xp.reshape(each, (-1, self.tries * (self.uniforms + len(self.dofs) + 1 + shape[1])))

    def draw(self, xp: Any, w: Weights, noise: Array) -> Array:
        noise = xp.reshape(noise, (-1, self.tries, noise.shape[1] // self.tries))
        return self._best(xp, w | w["tried"], noise)[0]

    def _best(self, xp: Any, w: Weights, noise: Array) -> tuple[Array, Array]:
        """Each row's best try, and how many tests it passed. `noise` is `[rows, tries, values]`."""
        h = super().draw(xp, w, noise[:, 0, 1:])
        passed = sum(xp.asarray(noise[:, 0, 0] < c, np.int32) for c in self._chances_of(xp, w, h))
        if noise.shape[1] == 1:
            return h, passed
        if xp is np:
            again, later, more = passed < 2, h.copy(), np.copy(passed)
            later[again], more[again] = self._best(xp, w, noise[again, 1:])
        else:  # a graph keeps its shapes, so that XLA can take it
            later, more = self._best(xp, w, noise[:, 1:])
        return xp.where((more > passed)[:, None], later, h), xp.maximum(more, passed)
