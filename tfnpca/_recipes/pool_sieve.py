"""Thins a smoothed pool where it has spread beyond the columns' ranges, or far from every row.

Smoothing widens a column evenly. Distances are in normal scores, where a step counts for more among
crowded values, and for less in a long tail.
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from tfnpca._layers.pool import Pool
from tfnpca._layers.sieved import Sieved, normal_scores, overshoot
from tfnpca._rows import in_chunks
from tfnpca._specs import Weights

_LEVELS = np.r_[0, ndtr(np.linspace(-2.5, 2.5, 15)), 1]  # the quantiles that are knots
_BLUR = 0.03  # in standard deviations of a column
_FAINT = 1e-3  # the weight of a column that does not count, which still tells two rows apart
_NOWHERE = 1e30
_TRIES, _POWER = 8, 0.22  # the power is for each column
_SURE = 0.1  # the share of the pool's samples that are within reach
_PRIOR, _ROUNDS = 3, 6  # average samples that join each part's own; and steps to balance the parts


def with_sieve(
    pool: Pool, w: Weights, blur: np.ndarray, columns: np.ndarray, draws: int, seed: int
) -> tuple[Sieved, Weights]:
    """`columns` marks those that count in a distance. The pool must have kernels on all columns."""
    x, rng = w["centres"].reshape(-1, pool.dims), np.random.default_rng(seed)
    columns = columns & (np.ptp(x, axis=0) > 0)
    w = w | {"sieve": _sieve(x, blur, columns)}
    points, power = w["sieve"]["points"].shape[1], _POWER * int(columns.sum())
    sieved = Sieved(**asdict(pool), points=points, tries=_TRIES, power=power)
    width, drawn = points + pool.dims**2, pool.for_draws(np, w)

    def measure(noise: np.ndarray, w: Weights) -> np.ndarray:
        h = pool.draw(np, w, noise)
        return np.c_[overshoot(np, w["sieve"], h), sieved.distances(np, w, h)]

    def trial(w: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The overshoots and the distances of some samples, and their parts."""
        noise = pool.noise(np, rng, (draws, pool.dims), 1.0)
        return in_chunks(partial(measure, w=w), noise, width).T, pool.part(np, w, noise[:, :1])

    found, parts = trial(drawn)
    slack, reach = float(np.median(found[0])), float(np.quantile(found[1], _SURE))
    sieved = replace(sieved, slack=slack, reach=reach)
    more = _balance(sieved, w["share"], sieved.chances(np, *found), parts)
    w["tried"] = {"share": w["share"] * more, "log_height": w["log_height"] + np.log(more)}
    # The samples that set the shares would give too low rates.
    found = trial(drawn | w["tried"])[0]
    return _with_rates(sieved, np.mean(sieved.chances(np, *found), axis=1)), w


def _with_rates(sieved: Sieved, rates: np.ndarray) -> Sieved:
    return replace(sieved, fenced=min(float(rates[0]), 1.0), rate=float(rates[1]))


def _balance(
    sieved: Sieved, share: np.ndarray, chances: tuple[np.ndarray, np.ndarray], parts: np.ndarray
) -> np.ndarray:
    """How much more often to try each part, so that it keeps its share of the samples."""
    passed = np.array([np.bincount(parts, c, len(share)) + _PRIOR * c.mean() for c in chances])
    rates = passed / (np.bincount(parts, minlength=len(share)) + _PRIOR)
    more = np.ones(len(share))
    for _ in range(_ROUNDS):
        more = 1 / _with_rates(sieved, rates @ (share * more)).factor(*rates)
        more /= share @ more
    return more


def _fences(distinct: np.ndarray, columns: np.ndarray) -> Weights:
    """At each column's extremes. One that rows share is a limit, such as zero, and needs none.

    Half of the tries near such a limit would overshoot it, and new rows never do.
    """
    fences = {}
    for name, sign in (("low", -1), ("high", 1)):
        values = sign * distinct
        lone = np.sum(values == values.max(axis=0), axis=0) == 1
        fences[name] = sign * np.where(columns & lone, values.max(axis=0), _NOWHERE)
    return fences


def _sieve(x: np.ndarray, blur: np.ndarray, columns: np.ndarray) -> Weights:
    distinct, knots = np.unique(x, axis=0), np.quantile(x, _LEVELS, axis=0)
    widths = np.sqrt(_BLUR**2 + np.square(blur).sum(axis=1) / 12)
    below = np.array([ndtr((knot - x) / widths).mean(axis=0) for knot in knots])
    scores = ndtri((below * len(distinct) + 0.5) / (len(distinct) + 1))
    spread = [np.interp(*column).std() for column in zip(x.T, knots.T, scores.T, strict=True)]
    steps = np.diff(knots, axis=0) * spread
    sieve = {"knots": knots, "bends": np.diff(scores, axis=0) / np.maximum(steps, 1e-12) - 1}

    metric = np.diag(np.where(columns, max(columns.sum(), 1) ** -0.5, _FAINT))
    y = normal_scores(np, sieve, distinct) @ metric
    points = np.vstack([-2 * y.T, np.ones(len(y)), np.square(y).sum(axis=1)])
    return sieve | {"metric": metric, "points": points} | _fences(distinct, columns)
