"""Held-out likelihood alone picks a pool from many candidates, and says how far to smooth it."""

from bisect import bisect
from typing import NamedTuple

import numpy as np

from tfnpca._layers.pool import log_sum_exp
from tfnpca._recipes.pool_members import DOFS, Candidate
from tfnpca._recipes.pool_views import EXACT, View
from tfnpca._recipes.ranks import FOLDS

_PICKS, _MAX_JUDGES = 12, 600
_MAX_KERNELS = 2  # kernel densities in a pool; each holds the rows again, and is slow to score
_BROAD = (1, 0, 2)  # the first fields of a candidate
_NATS, _SHARE = 0.2, 0.5  # what smoothing may cost: for a column, and of the gain over a Gaussian
_PLOTTED = 3  # columns that earn no nats: samples of so few are looked at, and a blur would show
_AMOUNTS = [2.0**i for i in range(-11, -1)]

Trials = list[tuple[np.ndarray, np.ndarray]]  # a mask of the rows to fit, and the rows that judge


class Pick(NamedTuple):
    candidate: Candidate
    dof: float
    share: float


class Choice(NamedTuple):
    """`smoothing` is a multiple of the root of the `smoothed` columns' covariance."""

    picks: list[Pick]
    smoothed: np.ndarray
    smoothing: float

    def extra(self, x: np.ndarray) -> np.ndarray:
        """The matrix to add to each part's covariance, in a pool of the rows `x`."""
        return self.smoothing * _root(x, self.smoothed)


def _root(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(np.cov(x.T, bias=True) * np.outer(columns, columns))
    return np.asarray(axes * np.sqrt(np.where(values > EXACT, values, 0)) @ axes.T)


def choose(
    seen: View,
    fold: np.ndarray,
    tried: list[Candidate],
    smoothed: np.ndarray,
    seed: int,
    rng: np.random.Generator,
) -> Choice:
    """`fold` numbers each row's fold, and `smoothed` marks the columns that may be smoothed."""
    x, blur, trials = seen.x, seen.blur, []
    for held in (fold == i for i in range(min(FOLDS, -(-1000 // len(x))))):
        judges = x[held][:_MAX_JUDGES]
        trials.append((~held, judges + (rng.random((len(judges), blur.shape[1])) - 0.5) @ blur.T))
    scores = np.dstack(
        [[one.log_probs(new) for one in seen.members(tried, seed, old)] for old, new in trials]
    )
    picks = _greedy(tried, scores)
    gaussian = scores[[candidate.size == 1 for candidate in tried], -1].mean(axis=1).max()
    return Choice(picks, smoothed, _smoothing(seen, smoothed, picks, trials, gaussian, seed))


def _greedy(tried: list[Candidate], scores: np.ndarray) -> list[Pick]:
    """`scores` is `[candidates, len(DOFS), rows]`."""
    allowed = np.array([dof >= candidate.least_dof for candidate in tried for dof in DOFS])
    kernel = np.repeat([not candidate.size for candidate in tried], len(DOFS))
    likely = scores.reshape(len(allowed), -1)
    likely = np.exp(np.maximum(likely - likely.max(axis=0), -600))
    # A broad member with heavy tails is always there, for rows unlike any that were held out.
    picks = np.zeros((len(tried), len(DOFS)))
    picks[[candidate[:3] for candidate in tried].index(_BROAD), 0] = _PICKS / likely.shape[1] / 4
    for _ in range(_PICKS):
        now = picks.ravel()
        if np.count_nonzero(now[kernel]) == _MAX_KERNELS:
            allowed &= ~kernel | (now > 0)
        now[np.log(now @ likely + likely * allowed[:, None]).sum(axis=1).argmax()] += 1
    return [Pick(tried[i], DOFS[j], picks[i, j] / picks.sum()) for i, j in np.argwhere(picks)]


def _smoothing(
    seen: View, columns: np.ndarray, picks: list[Pick], trials: Trials, gaussian: float, seed: int
) -> float:
    """The largest multiple of the root of the rows' covariance that the judges allow, or zero.

    The likeliest pool hugs the rows. It then sets ordinary rows many nats apart, for a rare value
    or a tight neighbourhood, and that drowns the score of a row that is far from all the others.
    """
    most = _NATS * (columns.sum() - _PLOTTED)
    if most <= 0:
        return 0.0
    root, wanted = _root(seen.x, columns), [pick.candidate for pick in picks]
    fits = [(list(seen.members(wanted, seed, old)), new) for old, new in trials]

    def likelihood(extra: np.ndarray) -> float:
        logs = [
            [
                member.widened(extra).log_probs(new)[DOFS.index(dof)] + np.log(share)
                for member, (_, dof, share) in zip(members, picks, strict=True)
            ]
            for members, new in fits
        ]
        return float(log_sum_exp(np, np.hstack(logs), 0).mean())

    best = likelihood(0 * root)
    spare = min(most, _SHARE * (best - gaussian))
    allowed = spare > 0 and bisect(_AMOUNTS, spare, key=lambda a: best - likelihood(a * root))
    return _AMOUNTS[allowed - 1] if allowed else 0.0
