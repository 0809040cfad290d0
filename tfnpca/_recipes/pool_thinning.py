"""Thins a smoothed pool where it has spread far from every row, in the columns' normal scores.

Smoothing widens a column evenly. In normal scores, a step counts for more where values are crowded,
and for less in a long tail.
"""

from dataclasses import asdict, replace

import numpy as np
from scipy.special import ndtr, ndtri

from tfnpca._layers.pool import Pool
from tfnpca._layers.thinned import Thinned, normal_scores
from tfnpca._rows import in_chunks
from tfnpca._specs import Weights

_LEVELS = np.r_[0, ndtr(np.linspace(-2.5, 2.5, 15)), 1]  # the quantiles that are knots
_BLUR, _RIDGE = 0.03, 0.03  # in standard deviations of a column, and in variances of its scores
_TRIES = 8  # more would draw a sparse cluster too seldom
_POWER, _SURE = 0.15, 0.02  # for each column; and the share of samples that are sure to pass


def with_sieve(
    pool: Pool, w: Weights, blur: np.ndarray, columns: np.ndarray, draws: int, seed: int
) -> tuple[Thinned, Weights]:
    """`columns` marks those that count in a distance. The pool must have kernels on all columns."""
    sieve = _sieve(w["centres"].reshape(-1, pool.dims), blur, columns)
    w, power = w | {"sieve": sieve}, _POWER * int(columns.sum())
    thinned = Thinned(**asdict(pool), points=len(sieve["points"]), tries=_TRIES, power=power)
    noise = pool.noise(np, np.random.default_rng(seed), (draws, pool.dims), 1.0)
    found = in_chunks(lambda n: thinned.distances(np, w, pool.draw(np, w, n)), noise, thinned.width)
    thinned = replace(thinned, reach=float(np.quantile(found, _SURE)))
    return replace(thinned, rate=float(thinned.chance(np, found).mean())), w


def _sieve(x: np.ndarray, blur: np.ndarray, columns: np.ndarray) -> Weights:
    distinct, knots = np.unique(x, axis=0), np.quantile(x, _LEVELS, axis=0)
    widths = np.sqrt(_BLUR**2 + np.square(blur).sum(axis=1) / 12)
    below = np.array([ndtr((knot - x) / widths).mean(axis=0) for knot in knots])
    scores = ndtri((below * len(distinct) + 0.5) / (len(distinct) + 1))
    spread = [np.interp(*column).std() for column in zip(x.T, knots.T, scores.T, strict=True)]
    steps = np.diff(knots, axis=0) * spread
    sieve = {"knots": knots, "bends": np.diff(scores, axis=0) / np.maximum(steps, 1e-12) - 1}
    covariance = np.cov(normal_scores(np, sieve, x).T, bias=True) * np.outer(columns, columns)
    values, axes = np.linalg.eigh(covariance)
    total = max(np.sum(values / (values + _RIDGE)), 1)  # the points then have a variance of 1
    metric = columns[:, None] * axes / np.sqrt((values + _RIDGE) * total)
    points = normal_scores(np, sieve, distinct) @ metric
    return sieve | {"metric": metric, "points": points, "lengths": np.square(points).sum(axis=1)}
