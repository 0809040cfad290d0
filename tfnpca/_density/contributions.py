"""How surprising each cell is, given the rest of its row."""

from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._density.batching import BATCH_VALUES, in_batches
from tfnpca._density.missing import likeliest_categories
from tfnpca._density.mixture import Mixture, log_sum_exp, student_constant

_FARTHEST = 1e6  # standard deviations; one cell further out would round the others' share away


class Contributions(NamedTuple):
    """For each cell, as `[rows, columns]`.

    Attributes:
        expected: A number's mean, or the likeliest category.
        surprise: For a number, `-2 log density - log(2π variance)`, and at least 0. Under a
            Gaussian that is its squared z-score. For a category, twice the log-odds of the
            likeliest one against it. A missing cell has 0.
    """

    expected: np.ndarray
    surprise: np.ndarray


def contributions(mixture: Mixture, x: np.ndarray) -> Contributions:
    """Of any number of rows, which may have missing values."""
    whole = in_batches(lambda rows: _completed(mixture, rows), mixture, x)
    numeric = mixture.layout.numeric
    reach = _FARTHEST * mixture.unit
    whole[:, numeric] = whole[:, numeric].clip(mixture.centre - reach, mixture.centre + reach)
    sharpness = _precision_diagonals(mixture)

    expected = np.empty_like(whole)
    surprise = np.empty_like(whole)
    size = max(1, BATCH_VALUES // (mixture.components * x.shape[1]))
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        numbers = _of_numbers(mixture, whole[rows], sharpness)
        categories = _of_categories(mixture, whole[rows])
        expected[rows] = mixture.layout.joined(NUMPY, numbers.expected, list(categories.expected.T))
        surprise[rows] = mixture.layout.joined(NUMPY, numbers.surprise, list(categories.surprise.T))
    return Contributions(expected, np.where(np.isnan(x), 0, surprise))


def _completed(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """With what each row's likeliest component expects. The mean of several may fit none."""
    if not np.isnan(x).any():
        return x
    conditional = mixture.given(NUMPY, x)
    component = conditional.log_joint.argmax(axis=0)
    numbers = mixture.unscaled(NUMPY, conditional.means[component, np.arange(len(x))])
    codes = likeliest_categories(mixture, mixture.log_tables[:, component].T)
    return np.where(np.isnan(x), mixture.layout.joined(NUMPY, numbers, codes), x)


def _precision_diagonals(mixture: Mixture) -> np.ndarray:
    """`[components, numeric]`, those of the inverse scale matrices."""
    if mixture.axes is None:
        return np.asarray(np.square(mixture.whiten).sum(axis=2))
    across = np.maximum(1 - np.square(mixture.axes).sum(axis=1), 0)
    along = [np.square(mixture.axes @ whiten).sum(axis=1) for whiten in mixture.whiten]
    return np.asarray(across + along)


def _of_numbers(mixture: Mixture, x: np.ndarray, sharpness: np.ndarray) -> Contributions:
    """Leaving one number out of a Student-t changes its squared distance in closed form."""
    scaled = mixture.scaled(NUMPY, x)
    count = scaled.shape[1]
    if not count:
        return Contributions(scaled, scaled)
    white, distance = mixture.distances(NUMPY, scaled)
    pull = white @ mixture.whiten.mT  # the precision times the residual
    if mixture.axes is not None:
        pull = scaled + (pull - scaled @ mixture.axes) @ mixture.axes.T
    sharpness = sharpness[:, None]
    miss = pull / sharpness  # each number less its mean, given the others
    rest = np.maximum(distance[:, :, None] - pull * miss, 0)

    height = mixture.log_categories(NUMPY, x, missing=False) + mixture.log_det[:, None]
    log_row = height + student_constant(mixture.dof, count)
    log_row = log_sum_exp(NUMPY, log_row + mixture.log_student(NUMPY, distance, count))
    logs = height[:, :, None] + student_constant(mixture.dof, count - 1) - np.log(sharpness) / 2
    logs = logs + mixture.log_student(NUMPY, rest, count - 1)
    log_rest = log_sum_exp(NUMPY, logs)

    shares = np.exp(logs - log_rest)
    mean_miss = np.sum(shares * miss, axis=0)
    within = (mixture.dof + rest) / (mixture.dof + count - 3) / sharpness
    variance = np.sum(shares * (within + np.square(miss - mean_miss)), axis=0)
    surprise = -2 * (log_row[:, None] - log_rest) - np.log(2 * np.pi * variance)
    expected = mixture.centre + mixture.unit * (scaled - mean_miss)
    return Contributions(expected, np.maximum(surprise, 0))


def _of_categories(mixture: Mixture, x: np.ndarray) -> Contributions:
    layout = mixture.layout
    outcomes = layout.outcomes(NUMPY, x)
    probabilities = np.empty((len(x), layout.sizes.sum()))
    surprise = np.empty(outcomes.shape)
    log_joint = mixture.log_joint(NUMPY, x)
    for place, span in enumerate(layout.spans):
        logs = log_joint - mixture.log_tables[outcomes[:, place]].T
        shares = np.exp(logs - log_sum_exp(NUMPY, logs))
        probabilities[:, span] = shares.T @ np.exp(mixture.log_tables[span]).T
        own = probabilities[np.arange(len(x)), outcomes[:, place]]
        surprise[:, place] = 2 * np.log(probabilities[:, span].max(axis=1) / own)
    expected = np.reshape(likeliest_categories(mixture, probabilities), outcomes.T.shape)
    return Contributions(expected.T, surprise)
