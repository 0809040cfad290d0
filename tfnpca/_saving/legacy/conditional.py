"""Some values of a row given the others: what imputes a value, and gives its contribution.

Rows are in the scaler's units, in float64, and a missing value is NaN.
"""

from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights

_BATCH_VALUES = 2**20  # at a time, which stay in the CPU's cache


class MissingValues(NamedTuple):
    """Where some rows lack values. Each row has as many slots as the one that lacks the most.

    Attributes:
        known: The rows, with zero for each missing value.
        mask: `[rows, n]`, 1 for a missing value.
        columns: `[rows, slots]`, the column of each slot.
        used: `[rows, slots]`, 1 where the slot holds a missing value.
    """

    known: Array
    mask: Array
    columns: Array
    used: Array

    @classmethod
    def of(cls, xp: ArrayNamespace, x: Array) -> "MissingValues":
        n = x.shape[1]
        missing = xp.not_equal(x, x)
        flags = xp.asarray(missing, np.int32)
        counts = xp.sum(flags, axis=1)
        slots = xp.maximum(xp.max(counts), 1)
        columns = xp.argsort(np.arange(n, dtype=np.int32) - n * flags)[:, :slots]
        used = xp.cumsum(xp.ones_like(columns), axis=1) <= counts[:, None]
        known = xp.where(missing, xp.zeros_like(x), x)
        return cls(known, xp.asarray(missing, x.dtype), columns, xp.asarray(used, x.dtype))

    def identity(self, xp: ArrayNamespace) -> Array:
        """`[rows, slots, slots]`."""
        return xp.asarray(
            xp.equal(self.columns[:, None], self.columns[:, :, None]), self.mask.dtype
        )

    def imputed(self, xp: ArrayNamespace, values: Array) -> Array:
        """The rows with `values`, `[rows, slots]`, for their missing ones."""
        slots = xp.maximum(xp.cumsum(xp.asarray(self.mask, np.int32), axis=1) - 1, 0)
        return self.known + self.mask * along_rows(xp, values[None], slots)[0]


def along_rows(xp: ArrayNamespace, x: Array, index: Array) -> Array:
    """`x[:, i, index[i]]` for each row i."""
    index = xp.asarray(index, np.int32)
    starts = (xp.cumsum(xp.ones_like(index[:, :1]), axis=0) - 1) * xp.shape(x)[2]
    return xp.take(xp.reshape(x, (xp.shape(x)[0], -1)), starts + index, axis=1)


class CellScores(NamedTuple):
    """For each cell, given the rest of its row.

    Attributes:
        expected: Its mean.
        contribution: Its squared distance from that, in standard deviations, for a Gaussian.
            In general, `-2 log density - log(2π variance)`, and at least 0.
        swap_gain: The log-density that the row would gain by the cell's swap, or 0 without swaps.
    """

    expected: np.ndarray
    contribution: np.ndarray
    swap_gain: np.ndarray


class Swaps(NamedTuple):
    """For each row and indicator, the move of the row's category onto it.

    The indicator rises by `up`, and the one at `current` falls by `down`. Both are 0 for a number.
    """

    up: np.ndarray
    current: np.ndarray
    down: np.ndarray

    def change(self, pull: np.ndarray, diagonal: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """In some squared distances `r @ precision @ r` of each row, as `[rows, some, n]`.

        In that shape, `pull` is `r @ precision`, `diagonal` the precision's, and `cross` its
        entries between each indicator and its `current`.
        """
        own = self.current[:, None]
        down = self.down[:, None]
        own_pull, own_diagonal = (np.take_along_axis(a, own, axis=2) for a in (pull, diagonal))
        fixed = self.up**2 * diagonal + down**2 * own_diagonal - 2 * self.up * down * cross
        return np.asarray(2 * (self.up * pull - down * own_pull) + fixed)


class Conditional(Spec):
    def cost(self, slots: int) -> int:
        """How many values `impute` holds for each row. With no slots, those of `score_cells`."""
        raise NotImplementedError

    def prepared(self, xp: ArrayNamespace, w: Weights) -> Weights:
        """The weights as the other methods take them."""
        return w

    def impute(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """The rows with each missing value's mean, and the log-density of just those values."""
        raise NotImplementedError

    def score_cells(self, w: Weights, x: np.ndarray, swaps: Swaps | None = None) -> CellScores:
        """Of complete rows."""
        raise NotImplementedError


class Factors(Conditional, tag="format_3_factors"):
    """A Gaussian: `mean + noise * (loadings @ h + e)`, for standard normal h and e.

    The weight `covariance` is that of h, given a whole row.
    """

    features: int
    rank: int

    def cost(self, slots: int) -> int:
        return self.features + 2 * (slots + 1) * self.rank

    def impute(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        missing = MissingValues.of(xp, x)
        loadings = w["loadings"]
        white = (missing.known - w["mean"]) / w["noise"] * (1 - missing.mask)
        hidden = xp.take(loadings, missing.columns, axis=0) * missing.used[:, :, None]
        # Woodbury's identity gives the solution in two forms. The one that is likely smaller runs.
        h = (white @ loadings @ w["covariance"])[:, :, None]
        taken = w["covariance"] @ xp.matrix_transpose(hidden)
        if self.features <= 4 * self.rank:
            left = missing.identity(xp) - hidden @ taken
            h = h + taken @ xp.linalg.solve(left, hidden @ h)
        else:
            left = np.eye(self.rank) - taken @ hidden
            h = xp.linalg.solve(left, h)
        expected = w["mean"] + w["noise"] * (h[:, :, 0] @ xp.transpose(loadings))
        log_det = xp.linalg.slogdet(left)[1]
        each = xp.log(w["noise"] * float(np.sqrt(2 * np.pi)))
        log_prob = log_det / 2 - xp.sum(missing.mask * each, axis=1)
        return missing.known + missing.mask * expected, log_prob

    def score_cells(self, w: Weights, x: np.ndarray, swaps: Swaps | None = None) -> CellScores:
        white = (x - w["mean"]) / w["noise"]
        back = w["covariance"] @ w["loadings"].T
        pull = white - white @ w["loadings"] @ back
        sharpness = 1 - np.einsum("ij,ji->i", w["loadings"], back)
        swap_gain = np.zeros_like(x)
        if swaps:
            cross = -np.einsum("ijk,kj->ij", w["loadings"][swaps.current], back)
            cross += swaps.current == np.arange(self.features)
            white_swaps = Swaps(
                swaps.up / w["noise"], swaps.current, swaps.down / w["noise"][swaps.current]
            )
            change = white_swaps.change(pull[:, None], sharpness[None, None], cross[:, None])
            swap_gain = change[:, 0] / -2
        return CellScores(x - w["noise"] * pull / sharpness, np.square(pull) / sharpness, swap_gain)


def impute_in_batches(
    conditional: Conditional, w: Weights, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`conditional.impute` on NumPy, in groups of rows that lack about as many values."""
    counts = np.isnan(x).sum(axis=1)
    waiting = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    imputed = x.copy()
    log_prob = np.zeros(len(x))
    while len(waiting):
        size = max(1, _BATCH_VALUES // conditional.cost(int(counts[waiting[0]])))
        rows, waiting = np.split(waiting, [size])
        imputed[rows], log_prob[rows] = conditional.impute(NUMPY, w, x[rows])
    return imputed, log_prob
