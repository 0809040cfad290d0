"""Batches for the lifting. A small table is blurred and mixed, or the networks would learn it."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tfnpca._specs import Weights

_BLUR = 11.0  # over the root of the row count
_MAX_MIXED = 10_000  # with more rows there are no gaps between them to fill
_STRAYS = 0.03  # the share of rows that are thrown off the data, to teach extrapolation


class Blurred:
    """Draws from `x`, in principal coordinates. Far rows come more often, and weigh less.

    Args:
        distinct: Marks one row of each group of twins.
        cuts: For each row of a batch, how many components it keeps. The first rows keep `top`.
        gaps: Each row's, as `Truncation` takes them.
    """

    def __init__(
        self,
        x: np.ndarray,
        distinct: np.ndarray,
        cuts: np.ndarray,
        top: int,
        gaps: np.ndarray | None = None,
    ) -> None:
        whole, residual = (np.einsum("ij,ij->i", a, a, dtype=float) for a in (x, x[:, top:]))
        self._chance = 0.3 + 0.35 * (whole / whole.mean() + residual / (residual.mean() + 1e-30))
        self._x, self._ends, self._top = x, np.cumsum(self._chance), top
        self._blur = min(1.2, _BLUR / float(np.sqrt(distinct.sum())))
        self._scatter = float(np.sqrt(residual.mean() / (x.shape[1] - top)))
        self._keep = np.arange(x.shape[1]) < cuts[:, None]
        # The first rows also keep some of the tail, so that the error goes on falling beyond k.
        self._tail_kept = np.linspace(0, 0.8, 3 * len(cuts) // 16)[:, None]
        self._near, self._gaps = None, gaps
        if 2 < distinct.sum() <= _MAX_MIXED:
            search = NearestNeighbors(n_neighbors=min(11, distinct.sum())).fit(x[distinct])
            self._near = np.flatnonzero(distinct)[
                search.kneighbors(x, return_distance=False)[:, 1:]
            ]

    def draw(self, rng: np.random.Generator, loudness: float) -> Weights:
        """`loudness` scales the noise, in step with the error that is left."""
        size, n = self._keep.shape
        index = np.searchsorted(self._ends, rng.random(size) * self._ends[-1])
        x, (mix, volume) = self._x[index], rng.random((2, size, 1), np.float32)
        if self._near is not None:
            others = self._x[self._near[index, rng.integers(self._near.shape[1], size=size)]]
            x += min(1, 1.5 * self._blur) * mix * (others - x)
        x *= 1 + 0.2 * self._blur * rng.standard_normal((size, 1), np.float32)
        stray = rng.random((size,)) < _STRAYS
        x[stray] += 4 * self._scatter * volume[stray] * rng.standard_normal((stray.sum(), n))
        noise = rng.standard_normal((size, n), np.float32)
        noise *= self._blur * self._scatter * loudness * volume
        keep, first = self._keep.astype("f4"), len(self._tail_kept)
        keep[:first, self._top :] = rng.random((first, n - self._top)) < self._tail_kept
        share, plain = (np.where(stray, 0.25, 1) / self._chance[index] ** p for p in (0.5, 1))
        shares = {"share": share / share.sum(), "plain_share": plain / plain.sum()}
        # The target has half the input's noise: the networks learn to smooth, but not to flatten.
        batch = {"clean": x + noise, "noise": noise, "keep": keep}
        if self._gaps is not None:
            batch["gaps"] = self._gaps[index].astype("f4")
        return batch | {name: value.astype("f4") for name, value in shares.items()}
