"""Thins a smoothed pool where it has spread far from every row, in the columns' normal scores.

Smoothing widens a column evenly. In normal scores, a step counts for more where values are crowded,
and for less in a long tail.
"""

from dataclasses import asdict, replace

import numpy as np
from scipy.special import ndtr, ndtri

from tfnpca._layers.pool import Pool
from tfnpca._layers.sieved import Sieved, normal_scores
from tfnpca._rows import in_chunks
from tfnpca._specs import Weights

_LEVELS = np.r_[0, ndtr(np.linspace(-2.5, 2.5, 15)), 1]  # the quantiles that are knots
_BLUR = 0.03  # in standard deviations of a column
_FAINT = 1e-3  # the weight of a column that does not count, which still tells two rows apart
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

    def trial(w: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The distance of each of some samples, and its part."""
        noise = pool.noise(np, rng, (draws, pool.dims), 1.0)
        found = in_chunks(lambda n: sieved.distances(np, w, pool.draw(np, w, n)), noise, width)
        return found, pool.part(np, w, noise[:, :1])

    distances, parts = trial(drawn)
    sieved = replace(sieved, reach=float(np.quantile(distances, _SURE)))
    more = _balance(sieved, w["share"], sieved.chance(np, distances), parts)
    w["tried"] = {"share": w["share"] * more, "log_height": w["log_height"] + np.log(more)}
    # The samples that set the shares would give too low a rate.
    return replace(sieved, rate=float(sieved.chance(np, trial(drawn | w["tried"])[0]).mean())), w


def _balance(
    sieved: Sieved, share: np.ndarray, chances: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """How much more often to try each part, so that it keeps its share of the samples."""
    passed = np.bincount(parts, chances, len(share)) + _PRIOR * chances.mean()
    rates = passed / (np.bincount(parts, minlength=len(share)) + _PRIOR)
    more = np.ones(len(share))
    for _ in range(_ROUNDS):
        more = 1 / replace(sieved, rate=share * more @ rates).factor(rates)
        more /= share @ more
    return more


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
    return sieve | {"metric": metric, "points": points}
