"""A pool whose samples must pass a test: a resampled density (Bauer and Mnih, 2019)."""

from typing import Any, ClassVar

from tfnpca._layers.pool import Pool
from tfnpca._specs import Array, Weights

_TOUCHING = 4e-4  # a squared distance; any below it is about as good as none


def normal_scores(xp: Any, w: Weights, h: Array) -> Array:
    """Each column's slope is 1, plus its `bends` between each two of its `knots`."""
    within = xp.minimum(xp.maximum(h[:, None], w["knots"][:-1]), w["knots"][1:])
    return h + xp.sum((within - w["knots"][:-1]) * w["bends"], axis=1)


class Thinned(Pool):
    """A sample is the first of `tries` from the pool that passes, or else the last of them.

    One always passes if it is within `reach` of a fitted row, and otherwise with a chance that
    falls as its squared distance to the `power`. The `rate` of the pool's samples pass.
    The weights under "sieve" give the normal scores, a `metric` for them, the rows as those place
    them (`points`), and their squared `lengths`.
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
        sieve = w["sieve"]
        y = normal_scores(xp, sieve, h) @ sieve["metric"]
        cross = y @ (2 * xp.matrix_transpose(sieve["points"]))
        squared = xp.sum(y * y, axis=1, keepdims=True) + sieve["lengths"] - cross
        return _TOUCHING + xp.maximum(xp.min(self.counted(xp, squared), axis=1), 0.0)

    def chance(self, xp: Any, distances: Array) -> Array:
        return xp.exp(-self.power * xp.maximum(xp.log(distances / self.reach), 0.0))

    def log_prob(self, xp: Any, w: Weights, h: Array) -> Array:
        untested = (1 - self.rate) ** (self.tries - 1)
        passed = self.chance(xp, self.distances(xp, w, h)) * ((1 - untested) / self.rate)
        return super().log_prob(xp, w, h) + xp.log(passed + untested)

    def noise(self, xp: Any, random: Any, shape: tuple[Any, int], temperature: Any) -> Array:
        each = super().noise(xp, random, (shape[0] * self.tries, shape[1]), temperature)
        return xp.reshape(each, (-1, self.tries * (self.uniforms + len(self.dofs) + 1 + shape[1])))

    def draw(self, xp: Any, w: Weights, noise: Array) -> Array:
        noise = xp.reshape(noise, (-1, noise.shape[1] // self.tries))
        h = super().draw(xp, w, noise[:, 1:])
        passed = noise[:, 0] < self.chance(xp, self.distances(xp, w, h))
        passed, h = xp.reshape(passed, (-1, self.tries)), xp.reshape(h, (-1, self.tries, self.dims))
        first = h[:, -1]
        for i in reversed(range(self.tries - 1)):
            first = xp.where(passed[:, i, None], h[:, i], first)
        return first
