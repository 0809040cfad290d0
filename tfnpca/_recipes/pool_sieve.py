"""Thins a smoothed pool where it has spread beyond the values of the rows, or of the near ones.

Smoothing widens a column evenly. Distances are in normal scores, where a step counts for more among
crowded values, and for less in a long tail.
"""

from dataclasses import asdict

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.cluster import KMeans

from tfnpca._layers.pool import Pool
from tfnpca._layers.sieved import Sieved, log_chance, normal_scores
from tfnpca._rows import in_chunks
from tfnpca._specs import Weights

_LEVELS = np.r_[0, ndtr(np.linspace(-2.5, 2.5, 15)), 1]  # the quantiles that are knots
_BLUR = 0.03  # in standard deviations of a column
_FAINT = 1e-3  # the weight of a column that does not count, which still tells two rows apart
_NOWHERE = 1e30
_SURE, _SURE_OF_PART = 0.15, 0.05  # the least shares of the tries that are sure to pass
_PRIOR = 3  # average tries that join each part's own
_REGIONS, _ROWS_IN_REGION, _ROUNDS = 24, 6, 2


def with_sieve(
    pool: Pool, w: Weights, blur: np.ndarray, columns: np.ndarray, draws: int, seed: int
) -> tuple[Sieved, Weights]:
    """`columns` marks those that count. The pool must have kernels, and cover all the columns."""
    x, rng = w["centres"].reshape(-1, pool.dims), np.random.default_rng(seed)
    w = w | {"sieve": _sieve(x, blur, columns & (np.ptp(x, axis=0) > 0))}
    sieved = Sieved(**asdict(pool), points=len(w["sieve"]["cells"]))
    width, drawn = 2 * sieved.points + pool.dims**2, pool.for_draws(np, w)

    def trial(w: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some tries, their parts and their penalties."""
        noise = pool.noise(np, w, rng, (draws, pool.dims), 1.0)
        h = in_chunks(lambda noise: pool.draw(np, w, noise), noise, width)
        penalties = in_chunks(lambda h: sieved.penalty(np, w, h), h, width)
        return h, pool.part(np, w, noise[:, :1]), penalties

    h, parts, penalties = trial(drawn)
    slack = w["sieve"]["slack"] = np.full(pool.parts, np.quantile(penalties, _SURE))
    for part in np.unique(parts):
        slack[part] = max(slack[part], np.quantile(penalties[parts == part], _SURE_OF_PART))
    count = int(np.clip(sieved.points // _ROWS_IN_REGION, 1, _REGIONS))
    regions = KMeans(count, n_init=1, max_iter=20, random_state=seed).fit(x)
    wanted = np.bincount(regions.labels_, minlength=count) / len(x)
    chances = _chances(slack, parts, penalties)
    more = _balance(pool.parts, parts, chances, regions.predict(h), wanted)
    more /= w["share"] @ more
    tried = {"share": w["share"] * more}
    rate = _chances(slack, *trial(drawn | tried)[1:]).mean()  # the first tries would misjudge it
    return sieved, w | {"tried": tried | {"log_height": w["log_height"] + np.log(more / rate)}}


def _chances(slack: np.ndarray, parts: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(log_chance(np, slack[parts], penalties)))


def _balance(
    count: int, parts: np.ndarray, chances: np.ndarray, regions: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """How much more often to try each of `count` parts, from the tries' parts, chances and regions.

    Each first gets its share of the samples back. But a broad part's now gather in its most crowded
    region, so steps of EM move the regions' shares towards the `wanted` ones.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(parts, values, count) + _PRIOR * values.mean()

    more = total(np.ones(len(parts))) / total(chances)
    for _ in range(_ROUNDS):
        found = np.bincount(regions, more[parts] * chances, len(wanted))
        lack = (wanted + 0.002) / (found / found.sum() + 0.002)
        more *= total(chances * lack[regions]) / total(chances)
    return np.asarray(more)


def _fences(distinct: np.ndarray) -> Weights:
    """At each column's extremes. One that rows share is a limit, such as zero, and needs none.

    Half of the tries near such a limit would overshoot it, and new rows never do.
    """
    fences = {}
    for name, sign in (("low", -1), ("high", 1)):
        values = sign * distinct
        lone = np.sum(values == values.max(axis=0), axis=0) == 1
        fences[name] = sign * np.where(lone, values.max(axis=0), _NOWHERE)
    return fences


def _sieve(x: np.ndarray, blur: np.ndarray, columns: np.ndarray) -> Weights:
    distinct, knots = np.unique(x, axis=0), np.quantile(x, _LEVELS, axis=0)
    widths = np.sqrt(_BLUR**2 + np.square(blur).sum(axis=1) / 12)
    below = np.array([ndtr((knot - x) / widths).mean(axis=0) for knot in knots])
    scores = ndtri((below * len(distinct) + 0.5) / (len(distinct) + 1))
    spread = [np.interp(*column).std() for column in zip(x.T, knots.T, scores.T, strict=True)]
    steps = np.diff(knots, axis=0) * spread
    sieve = {"knots": knots, "bends": np.diff(scores, axis=0) / np.maximum(steps, 1e-12) - 1}
    sieve["metric"] = np.where(columns, max(columns.sum(), 1) ** -0.5, _FAINT)
    y = normal_scores(np, sieve, distinct) * sieve["metric"]
    sieve["points"] = np.vstack([-2 * y.T, np.ones(len(y)), np.square(y).sum(axis=1)])
    return sieve | {"cells": distinct, "counts": columns.astype(float)} | _fences(distinct)
