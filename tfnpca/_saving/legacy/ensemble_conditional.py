"""The conditionals of an ensemble on the columns. A Student-t's are known in closed form."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Weights, saved_as
from tfnpca._density.mixture import student_constant
from tfnpca._saving.legacy.conditional import (
    CellScores,
    Conditional,
    MissingValues,
    Swaps,
    along_rows,
)
from tfnpca._saving.legacy.ensemble import Ensemble, log_student, log_sum_exp

_CELLS = 8192  # of the centres that contributions look at, for each row


class _Group(NamedTuple):
    """Members that each have some centres: the mixtures' with one, or the kernels.

    Attributes:
        pulls: `[members, centres, n]`, the centres times the precision.
        norms: The centres' squared lengths, by the precision.
    """

    precision: Array
    pulls: Array
    norms: Array
    dof: Array
    log_height: Array

    def distances(self, xp: ArrayNamespace, x: Array) -> tuple[Array, Array]:
        """The rows times the precision, and their squared distances to each centre."""
        own = x @ self.precision
        squared = xp.sum(own * x, axis=2, keepdims=True) - 2 * x @ xp.matrix_transpose(self.pulls)
        return own, squared + self.norms[:, None]


class _Given(NamedTuple):
    """Each member given each row's known cells. The first axes are `[members, rows]`.

    Attributes:
        logs: The log-density of the known cells about each centre.
        means: `[slots, centres]`, those of the missing values.
    """

    logs: Array
    means: Array


class EnsembleConditional(Conditional, tag="format_3_pool_conditional"):
    """Its weights are the ensemble's own.

    With `likeliest`, one member alone imputes: the mean of several may lie between them.
    """

    ensemble: Ensemble = saved_as("pool")
    likeliest: bool = False

    def cost(self, slots: int) -> int:
        ensemble = self.ensemble
        each = ensemble.kernels * ensemble.centres * max(slots, 1)
        return ensemble.parts * (ensemble.dims + slots**2) + each + (0 if slots else _CELLS)

    @cached_property
    def _constants(self) -> np.ndarray:
        """How the constant of each of the `dofs` changes with the number of missing values."""
        table = [
            [student_constant(dof, known) for known in range(self.ensemble.dims, -1, -1)]
            for dof in self.ensemble.dofs
        ]
        return np.array(table) - np.array(table)[:, :1]

    def prepared(self, xp: ArrayNamespace, w: Weights) -> Weights:
        mixed = self.ensemble.parts - self.ensemble.kernels
        groups = {}
        precision = w["whiten"] @ xp.matrix_transpose(w["whiten"])
        kinds = (slice(mixed), w["means"][:, None]), (slice(mixed, None), w["centres"])
        for i, (which, centres) in enumerate(kinds[: 1 + bool(self.ensemble.kernels)]):
            pulls = centres @ precision[which]
            values = precision[which], pulls, xp.sum(pulls * centres, axis=2)
            groups[str(i)] = _Group(*values, w["dof"][which], w["log_height"][which])._asdict()
        return w | {"groups": groups}

    def _groups(self, w: Weights) -> list[_Group]:
        return [_Group(**group) for group in w["groups"].values()]

    def _given(self, xp: ArrayNamespace, group: _Group, missing: MissingValues) -> _Given:
        x = missing.known
        n = self.ensemble.dims
        used = missing.used
        dof = group.dof[:, None, None]
        rows, squared = group.distances(xp, x)
        pull = xp.take(xp.matrix_transpose(group.pulls), missing.columns, axis=1)
        pull = (pull - along_rows(xp, rows, missing.columns)[..., None]) * used[:, :, None]
        across = missing.columns[:, None]
        down = missing.columns[:, :, None]
        precision = xp.take(xp.reshape(group.precision, (-1, n * n)), down * n + across, axis=1)
        precision = xp.where(used[:, None] * used[:, :, None] > 0, precision, missing.identity(xp))
        many = group.pulls.shape[1] > 1  # then one inverse is cheaper than a solve for each
        means = xp.linalg.inv(precision) @ pull if many else xp.linalg.solve(precision, pull)
        squared = xp.maximum(squared - xp.sum(pull * means, axis=2), 0.0)
        squared = self.ensemble.counted(xp, squared) if many else squared

        count = xp.sum(used, axis=1)
        own = xp.asarray(xp.equal(dof[:, 0], xp.asarray(self.ensemble.dofs, x.dtype)), x.dtype)
        height = xp.take(own @ self._constants, xp.asarray(count, np.int32), axis=1)
        height = height + group.log_height[:, None] - xp.linalg.slogdet(precision)[1] / 2
        known = n - count[:, None]
        logs = height[..., None] + log_student(xp, squared, dof, known)
        return _Given(logs, means)

    def impute(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        missing = MissingValues.of(xp, x)
        found = [self._given(xp, group, missing) for group in self._groups(w)]
        each = xp.concat([log_sum_exp(xp, given.logs, 2) for given in found], axis=0)
        total = log_sum_exp(xp, each, 0)
        shares = [xp.exp(given.logs - total[:, None])[..., None] for given in found]
        if self.likeliest:
            top = np.max([share.max(axis=(0, 2)) for share in shares], axis=0)[:, None]
            shares = [share == top for share in shares]
        means = sum(xp.sum(g.means @ s, axis=(0, 3)) for g, s in zip(found, shares, strict=True))
        imputed = missing.imputed(xp, means / sum(xp.sum(share, axis=(0, 2)) for share in shares))
        return imputed, self.ensemble.log_prob(xp, w, imputed) - total

    def score_cells(self, w: Weights, x: np.ndarray, swaps: Swaps | None = None) -> CellScores:
        found = (_each_cell(self.ensemble, group, x, swaps) for group in self._groups(w))
        whole, logs, misses, squares, swapped = map(np.stack, zip(*found, strict=True))
        whole = log_sum_exp(NUMPY, whole, 0)
        others = log_sum_exp(NUMPY, logs, 0)
        shares = np.exp(logs - others)
        miss = np.sum(shares * misses, axis=0)
        # Far out, rounding takes the variance away, and the density alone decides.
        variance = np.maximum(np.sum(shares * squares, axis=0) - miss**2, 1e-12)
        contribution = np.maximum(-2 * (whole - others) - np.log(2 * np.pi * variance), 0)
        return CellScores(
            x - miss, contribution, log_sum_exp(NUMPY, swapped, 0) - whole + np.zeros_like(x)
        )


def _nearest(group: _Group, own: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """Which centres matter to each row: its likeliest, and its likeliest but for its worst cell.

    The result is `[rows, some]`, and counts through the centres of one member after another.
    """
    (parts, centres, n) = group.pulls.shape
    rows = np.arange(own.shape[1])
    if parts * centres <= (count := _CELLS // n):
        return np.tile(np.arange(parts * centres), (len(rows), 1))

    def behind(squared: np.ndarray, height: np.ndarray) -> np.ndarray:
        logs = height[..., None] + log_student(NUMPY, squared, group.dof[:, None, None], n)
        logs = logs.swapaxes(0, 1).reshape(len(rows), -1)
        return np.asarray(logs.max(axis=1, keepdims=True) - logs)

    whole = behind(np.maximum(squared, 0), group.log_height[:, None])
    part, centre = np.divmod(whole.argmin(axis=1), centres)
    sharpness = np.diagonal(group.precision, axis1=1, axis2=2)
    worst = np.argmax((own[part, rows] - group.pulls[part, centre]) ** 2 / sharpness[part], axis=1)
    pull = own[:, rows, worst, None] - group.pulls.mT[:, worst]
    sharpness = sharpness[:, worst]
    squared = np.maximum(squared - pull**2 / sharpness[..., None], 0)
    without = behind(squared, group.log_height[:, None] - np.log(sharpness) / 2)
    return np.argpartition(np.minimum(whole, without), count, axis=1)[:, :count]


def _each_cell(
    ensemble: Ensemble, group: _Group, x: np.ndarray, swaps: Swaps | None
) -> tuple[np.ndarray, ...]:
    """For each row, the group's log-density. Then, for each cell too: that of the other cells, two
    moments of the cell's miss, and the log-density after its swap.
    """
    (_, centres, n) = group.pulls.shape
    rows = np.arange(len(x))[:, None]
    own, squared = group.distances(NUMPY, x)
    squared = ensemble.counted(NUMPY, squared) if centres > 1 else squared
    part, centre = np.divmod(_nearest(group, own, squared), centres)
    pull = own[part, rows] - group.pulls[part, centre]
    squared = squared[part, rows, centre, None]
    dof = group.dof[part, None]
    height = group.log_height[part, None]

    def log_prob(squared: np.ndarray) -> np.ndarray:
        logs = height + log_student(NUMPY, np.maximum(squared, 0), dof, n)
        return np.asarray(log_sum_exp(NUMPY, logs, 1))

    diagonal = np.diagonal(group.precision, axis1=1, axis2=2)
    dofs = group.dof[:, None]
    sharpness = diagonal[part]
    whole = log_prob(squared)
    swapped = whole
    if swaps:
        cross = group.precision[part[..., None], swaps.current[:, None], np.arange(n)]
        swapped = log_prob(squared + swaps.change(pull, sharpness, cross))
    miss = pull / sharpness
    squared = np.maximum(squared - pull * miss, 0)
    constant = gammaln((dofs + n - 1) / 2) - gammaln((dofs + n) / 2)
    constant = constant + np.log(np.pi * dofs / diagonal) / 2
    logs = height + constant[part] + log_student(NUMPY, squared, dof, n - 1)
    total = log_sum_exp(NUMPY, logs, 1)
    shares = np.exp(logs - total[:, None])
    square = miss**2 + (dof + squared) / (dof + n - 3) / sharpness
    return whole, total, np.sum(shares * miss, axis=1), np.sum(shares * square, axis=1), swapped
