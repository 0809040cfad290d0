"""Gives each fitted row of a table its p-value, from a density that has not seen it."""

from collections.abc import Callable

import numpy as np

from tfnpca._model.model import Model
from tfnpca._model.rarity import shares_below, sketches
from tfnpca._rows import Rows
from tfnpca._specs import Weights
from tfnpca._statistics import principal_axes

FOLDS = 5
MAX_RANKED = 15_000  # rows; among more, one row moves the density little
_TURNED = 256  # principal coordinates, within which each fold finds its own axes

Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]


def deal(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, which is that of its twins."""
    distinct, places = np.unique(groups, return_inverse=True)
    return rng.permutation(len(distinct))[places] % FOLDS


def ranked(model: Model, rows: Rows, scores: np.ndarray, own: np.ndarray) -> Weights:
    """The facts by which the model knows the rows again. Each one's `own` is put among `scores`."""
    p, lowest = shares_below(scores, own + 1e-6), scores.argmin()  # with the last of its copies
    p[lowest] = shares_below(np.delete(scores, lowest), own[lowest])
    known = (np.where(part.missing(), np.nan, part.take()) for part in rows.parts())
    return {"p_values": p, "sketches": np.concatenate([sketches(model, x) for x in known])}


def ranked_on_axes(
    linear: Model, rows: Rows, fold: np.ndarray, dims: int, judge: Judge | None = None
) -> Weights:
    """`ranked`, for a density on the `dims` leading axes of these rows' `linear` PCA.

    An odd row turns an axis towards itself, and then looks ordinary, so each fold has its own.
    `judge` takes all the rows' coordinates and a mask, and scores the marked rows by the others.
    Without one they are Gaussian, as the distance from the axes always is.
    """
    frame, mean = linear.frame, linear.weights["0"]["mean"]
    axes, noise = linear.axes(min(linear.ordered, _TURNED)), frame.noise_variance * frame.gain**2
    centred = ((frame.to_units(x) - mean) * frame.gain for x in rows.chunks())
    pairs = [(x @ axes, np.square(x).sum(axis=1)) for x in centred]
    z, lengths = map(np.concatenate, zip(*pairs, strict=True))
    beyond, scores = np.maximum(lengths - np.square(z).sum(axis=1), 0), np.empty(len(rows))
    noise_along = noise @ axes**2
    for held in (fold == i for i in np.unique(fold)):
        x = z - z[~held].mean(axis=0)
        variances, turn = principal_axes(x[~held].T @ x[~held] / np.sum(~held))
        head, tail = np.hsplit(x @ turn, [dims])
        spread = np.sqrt(variances + noise_along @ turn**2)[:dims]
        scores[held] = judge(head, held) if judge else -np.square(head[held] / spread).sum(1) / 2
        beyond[held] += np.square(tail[held]).sum(axis=1)
    if rest := frame.features - dims:
        scores -= beyond / (np.median(beyond) / rest + noise.mean()) / 2
    return ranked(linear, rows, scores, scores)
