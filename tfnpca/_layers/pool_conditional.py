"""The conditionals of a pool on the columns. A Student-t's are known in closed form."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from tfnpca._layers.conditional import Conditional, Gaps, Surprise, along_rows
from tfnpca._layers.pool import Pool, log_student, log_sum_exp, student_constant
from tfnpca._specs import Array, Weights


class _Group(NamedTuple):
    """Parts that each have `[centres, n]`: the mixtures' with one, or the kernels."""

    precision: Array
    centres: Array
    dof: Array
    log_height: Array


class _Given(NamedTuple):
    """Each part given each row's known cells. The first axes are `[parts, rows]`.

    Attributes:
        logs: The log-density of the known cells about each centre.
        means: `[slots, centres]`, those of the gaps.
        precision: `[slots, slots]`, that of the gaps, before it is divided by `stretch`.
    """

    logs: Array
    means: Array
    precision: Array
    stretch: Array


class Pooled(Conditional):
    """Its weights are the pool's own.

    With `likeliest`, gaps are filled from one part alone: the mean of several may lie between them.
    """

    pool: Pool
    likeliest: bool = False

    def cost(self, slots: int) -> int:
        pool = self.pool
        return pool.parts * (pool.dims + slots**2) + pool.kernels * pool.centres * slots

    @cached_property
    def _constants(self) -> np.ndarray:
        """How each of the pool's `dofs` changes its constant, for each number of gaps."""
        table = [
            [student_constant(dof, known) for known in range(self.pool.dims, -1, -1)]
            for dof in self.pool.dofs
        ]
        return np.array(table) - np.array(table)[:, :1]

    def _groups(self, xp: Any, w: Weights) -> Iterator[_Group]:
        mixed = self.pool.parts - self.pool.kernels
        precision = w["whiten"] @ xp.matrix_transpose(w["whiten"])
        groups = (slice(mixed), w["means"][:, None]), (slice(mixed, None), w["centres"][None])
        for which, centres in groups[: 1 + bool(self.pool.kernels)]:
            yield _Group(precision[which], centres, w["dof"][which], w["log_height"][which])

    def _given(self, xp: Any, group: _Group, gaps: Gaps) -> _Given:
        x, n, used, dof = gaps.known, self.pool.dims, gaps.used, group.dof[:, None, None]
        rows, centres = x @ group.precision, group.centres @ group.precision
        squared = xp.sum(rows * x, axis=2, keepdims=True) - 2 * x @ xp.matrix_transpose(centres)
        squared = squared + xp.sum(centres * group.centres, axis=2)[:, None]
        pull = xp.take(xp.matrix_transpose(centres), gaps.columns, axis=1)
        pull = (pull - along_rows(xp, rows, gaps.columns)[..., None]) * used[:, :, None]
        across, down = gaps.columns[:, None], gaps.columns[:, :, None]
        precision = xp.take(xp.reshape(group.precision, (-1, n * n)), down * n + across, axis=1)
        precision = xp.where(used[:, None] * used[:, :, None] > 0, precision, gaps.identity(xp))
        many = group.centres.shape[1] > 1  # then one inverse is cheaper than a solve for each
        means = xp.linalg.inv(precision) @ pull if many else xp.linalg.solve(precision, pull)
        squared = xp.maximum(squared - xp.sum(pull * means, axis=2), 0.0)
        squared = self.pool.counted(xp, squared) if many else squared

        count = xp.sum(used, axis=1)
        own = xp.asarray(xp.equal(dof[:, 0], xp.asarray(self.pool.dofs, x.dtype)), x.dtype)
        height = xp.take(own @ self._constants, xp.asarray(count, np.int32), axis=1)
        height = height + group.log_height[:, None] - xp.linalg.slogdet(precision)[1] / 2
        known = n - count[:, None]
        logs = height[..., None] + log_student(xp, squared, dof, known)
        return _Given(logs, means, precision, (dof + squared) / (dof + known))

    def fill(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        gaps = Gaps.of(xp, x)
        found = [self._given(xp, group, gaps) for group in self._groups(xp, w)]
        each = xp.concat([log_sum_exp(xp, given.logs, 2) for given in found], axis=0)
        total = log_sum_exp(xp, each, 0)
        shares = [xp.exp(given.logs - total[:, None])[..., None] for given in found]
        if self.likeliest:
            top = np.max([share.max(axis=(0, 2)) for share in shares], axis=0)[:, None]
            shares = [share == top for share in shares]
        means = sum(xp.sum(g.means @ s, axis=(0, 3)) for g, s in zip(found, shares, strict=True))
        filled = gaps.filled(xp, means / sum(xp.sum(share, axis=(0, 2)) for share in shares))
        return filled, self.pool.log_prob(xp, w, filled) - total

    def draw_gaps(self, w: Weights, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """From the mixtures alone: a kernel would only give a training row its own cells back."""
        gaps = Gaps.of(np, x)
        given = self._given(np, next(self._groups(np, w)), gaps)
        part = np.argmax(given.logs + rng.gumbel(size=given.logs.shape), axis=0)[:, 0]
        _, means, precision, stretch = (values[part, np.arange(len(part))] for values in given)
        noise = np.linalg.solve(np.linalg.cholesky(precision).mT, rng.standard_normal(means.shape))
        return np.asarray(gaps.filled(np, means[..., 0] + np.sqrt(stretch) * noise[..., 0]))

    def surprise(self, w: Weights, x: np.ndarray) -> Surprise:
        found = zip(
            *(_without_each(self.pool, group, x) for group in self._groups(np, w)), strict=True
        )
        logs, misses, squares = (np.concatenate(values) for values in found)
        shares = softmax(logs, axis=0)
        miss = np.sum(shares * misses, axis=0)
        variance = np.sum(shares * squares, axis=0) - miss**2
        log_density = self.pool.log_prob(np, w, x)[:, None] - logsumexp(logs, axis=0)
        # Far out, rounding takes the variance away, and the density alone decides.
        blame = -2 * log_density - np.log(2 * np.pi * np.maximum(variance, 1e-12))
        return Surprise(x - miss, np.maximum(blame, 0))


def _without_each(pool: Pool, group: _Group, x: np.ndarray) -> tuple[np.ndarray, ...]:
    """`[parts, rows, n]`: the log-density of the other cells, and two moments of a cell's miss."""
    n, dof = x.shape[1], group.dof[:, None, None, None]
    sharpness = np.diagonal(group.precision, axis1=1, axis2=2)[:, None, None]
    pull = (x @ group.precision)[:, :, None] - (group.centres @ group.precision)[:, None]
    squared = np.sum(pull * (x[:, None] - group.centres[:, None]), axis=3, keepdims=True)
    squared = pool.counted(np, squared) if group.centres.shape[1] > 1 else squared
    miss = pull / sharpness
    squared = np.maximum(squared - pull * miss, 0)
    logs = log_student(np, squared, dof, n - 1)
    total = log_sum_exp(np, logs, 2)
    shares = np.exp(logs - total[:, :, None])
    square = miss**2 + (dof + squared) / (dof + n - 3) / sharpness
    constant = (
        gammaln((dof + n - 1) / 2) - gammaln((dof + n) / 2) + np.log(np.pi * dof / sharpness) / 2
    )
    total += group.log_height[:, None, None] + constant[:, 0]
    return total, np.sum(shares * miss, axis=2), np.sum(shares * square, axis=2)
