"""Some cells of a row, given the others: what fills a gap, and what blames a cell.

Rows are in the flow's units, in float64, and a gap is NaN.
"""

from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights


class Gaps(NamedTuple):
    """Where the gaps of some rows are. Each row has as many slots as the one with the most gaps.

    Attributes:
        known: The rows, with zero in the gaps.
        mask: `[rows, n]`, 1 in a gap.
        columns: `[rows, slots]`, the column of each slot.
        used: `[rows, slots]`, 1 where the slot holds a gap.
    """

    known: Array
    mask: Array
    columns: Array
    used: Array

    @classmethod
    def of(cls, xp: ArrayNamespace, x: Array) -> "Gaps":
        n, missing = x.shape[1], xp.not_equal(x, x)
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

    def filled(self, xp: ArrayNamespace, values: Array) -> Array:
        """The rows with `values`, `[rows, slots]`, in their gaps."""
        slots = xp.maximum(xp.cumsum(xp.asarray(self.mask, np.int32), axis=1) - 1, 0)
        return self.known + self.mask * along_rows(xp, values[None], slots)[0]


def along_rows(xp: ArrayNamespace, x: Array, index: Array) -> Array:
    """`x[:, i, index[i]]` for each row i."""
    index = xp.asarray(index, np.int32)
    starts = (xp.cumsum(xp.ones_like(index[:, :1]), axis=0) - 1) * xp.shape(x)[2]
    return xp.take(xp.reshape(x, (xp.shape(x)[0], -1)), starts + index, axis=1)


class Surprise(NamedTuple):
    """For each cell, given the rest of its row.

    Attributes:
        expected: Its mean.
        blame: Its squared distance from that, in standard deviations, if its density is Gaussian.
            In general, `-2 log density - log(2π variance)`, and at least 0.
        gain: The log-density that the row would gain by the cell's swap, or 0 without swaps.
    """

    expected: np.ndarray
    blame: np.ndarray
    gain: np.ndarray


class Swaps(NamedTuple):
    """For each row and indicator, the move of the row's label onto it.

    The indicator rises by `up`, and the one at `own` falls by `down`. Both are 0 for a number.
    """

    up: np.ndarray
    own: np.ndarray
    down: np.ndarray

    def change(self, pull: np.ndarray, diagonal: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """In some squared distances `r @ precision @ r` of each row, as `[rows, some, n]`.

        In that shape, `pull` is `r @ precision`, `diagonal` the precision's, and `cross` its
        entries between each indicator and its `own`.
        """
        own, down = self.own[:, None], self.down[:, None]
        own_pull, own_diagonal = (np.take_along_axis(a, own, axis=2) for a in (pull, diagonal))
        fixed = self.up**2 * diagonal + down**2 * own_diagonal - 2 * self.up * down * cross
        return np.asarray(2 * (self.up * pull - down * own_pull) + fixed)


class Conditional(Spec):
    def cost(self, slots: int) -> int:
        """How many values the arrays of `fill` hold for each row. For 0, those of `surprise`."""
        raise NotImplementedError

    def prepared(self, xp: ArrayNamespace, w: Weights) -> Weights:
        """The weights as the other methods take them."""
        return w

    def fill(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """The rows with each gap's expected value, and the log-density of just those values."""
        raise NotImplementedError

    def surprise(self, w: Weights, x: np.ndarray, swaps: Swaps | None = None) -> Surprise:
        """Of rows without gaps."""
        raise NotImplementedError


class Factors(Conditional, tag="format_3_factors"):
    """A Gaussian: `mean + noise * (loadings @ h + e)`, for standard normal h and e.

    The weight `covariance` is that of h, given a whole row.
    """

    features: int
    rank: int

    def cost(self, slots: int) -> int:
        return self.features + 2 * (slots + 1) * self.rank

    def fill(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        gaps, loadings = Gaps.of(xp, x), w["loadings"]
        white = (gaps.known - w["mean"]) / w["noise"] * (1 - gaps.mask)
        hidden = xp.take(loadings, gaps.columns, axis=0) * gaps.used[:, :, None]
        # Woodbury's identity gives the solution in two forms. The one that is likely smaller runs.
        h, taken = (
            (white @ loadings @ w["covariance"])[:, :, None],
            w["covariance"] @ xp.matrix_transpose(hidden),
        )
        if self.features <= 4 * self.rank:
            left = gaps.identity(xp) - hidden @ taken
            h = h + taken @ xp.linalg.solve(left, hidden @ h)
        else:
            left = np.eye(self.rank) - taken @ hidden
            h = xp.linalg.solve(left, h)
        expected = w["mean"] + w["noise"] * (h[:, :, 0] @ xp.transpose(loadings))
        log_det = xp.linalg.slogdet(left)[1]
        each = xp.log(w["noise"] * float(np.sqrt(2 * np.pi)))
        return gaps.known + gaps.mask * expected, log_det / 2 - xp.sum(gaps.mask * each, axis=1)

    def surprise(self, w: Weights, x: np.ndarray, swaps: Swaps | None = None) -> Surprise:
        white, back = (x - w["mean"]) / w["noise"], w["covariance"] @ w["loadings"].T
        pull = white - white @ w["loadings"] @ back
        sharpness = 1 - np.einsum("ij,ji->i", w["loadings"], back)
        gain = np.zeros_like(x)
        if swaps:
            cross = -np.einsum("ijk,kj->ij", w["loadings"][swaps.own], back)
            cross += swaps.own == np.arange(self.features)
            white_swaps = Swaps(
                swaps.up / w["noise"], swaps.own, swaps.down / w["noise"][swaps.own]
            )
            change = white_swaps.change(pull[:, None], sharpness[None, None], cross[:, None])
            gain = change[:, 0] / -2
        return Surprise(x - w["noise"] * pull / sharpness, np.square(pull) / sharpness, gain)
