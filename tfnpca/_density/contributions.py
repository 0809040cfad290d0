"""Each cell's contribution to an anomaly: how surprising it is, given the rest of its row."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._density.batching import BATCH_VALUES, in_batches
from tfnpca._density.missing import likeliest_categories
from tfnpca._density.mixture import Mixture, log_sum_exp, student_constant

_MAX_DEVIATIONS = 1e6  # one cell further out would round the others' share away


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
    layout = mixture.layout
    complete = in_batches(partial(_imputed_by_one_component, mixture), mixture, x)
    limit = _MAX_DEVIATIONS * mixture.unit
    numbers = complete[:, layout.numeric]
    complete[:, layout.numeric] = numbers.clip(mixture.centre - limit, mixture.centre + limit)
    precisions = _precision_diagonals(mixture)

    expected = np.empty_like(complete)
    surprise = np.empty_like(complete)
    batch_size = max(1, BATCH_VALUES // (mixture.components * x.shape[1]))
    for start in range(0, len(x), batch_size):
        rows = slice(start, start + batch_size)
        numeric = _of_numbers(mixture, complete[rows], precisions)
        categorical = _of_categories(mixture, complete[rows])
        expected[rows] = layout.joined(NUMPY, numeric.expected, list(categorical.expected.T))
        surprise[rows] = layout.joined(NUMPY, numeric.surprise, list(categorical.surprise.T))
    return Contributions(expected, np.where(np.isnan(x), 0, surprise))


def _imputed_by_one_component(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """With what each row's likeliest component expects. The mean of several may fit none."""
    if not np.isnan(x).any():
        return x
    conditional = mixture.conditional(NUMPY, x)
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


def _of_numbers(mixture: Mixture, x: np.ndarray, precisions: np.ndarray) -> Contributions:
    """Leaves out each number in turn, which changes a Student-t's distance in closed form.

    The "rest" is the row without that number. Arrays of three axes are
    `[components, rows, numeric]`.
    """
    scaled = mixture.scaled(NUMPY, x)
    dimensions = scaled.shape[1]
    if not dimensions:
        return Contributions(scaled, scaled)
    dof = mixture.dof
    precisions = precisions[:, None]

    # Under each component: a number less its mean given the rest, and the distance of the rest.
    whitened, distance = mixture.mahalanobis(NUMPY, scaled)
    gradient = whitened @ mixture.whiten.mT  # of half the squared distance
    if mixture.axes is not None:
        gradient = scaled + (gradient - scaled @ mixture.axes) @ mixture.axes.T
    residuals = gradient / precisions
    rest_distance = np.maximum(distance[:, :, None] - gradient * residuals, 0)

    # The density of a number given the rest is that of the row over that of the rest.
    log_common = mixture.log_categories(NUMPY, x, missing=False) + mixture.log_det[:, None]
    row_joint = log_common + student_constant(dof, dimensions)
    row_joint = row_joint + mixture.log_kernel(NUMPY, distance, dimensions)
    rest_joint = log_common[:, :, None] + student_constant(dof, dimensions - 1)
    rest_joint = rest_joint - np.log(precisions) / 2
    rest_joint = rest_joint + mixture.log_kernel(NUMPY, rest_distance, dimensions - 1)
    log_rest = log_sum_exp(NUMPY, rest_joint)
    log_density = log_sum_exp(NUMPY, row_joint)[:, None] - log_rest

    # Its mean and variance under the whole mixture, by the law of total variance.
    responsibilities = np.exp(rest_joint - log_rest)
    mean_residual = np.sum(responsibilities * residuals, axis=0)
    within = (dof + rest_distance) / (dof + dimensions - 3) / precisions
    between = np.square(residuals - mean_residual)
    variance = np.sum(responsibilities * (within + between), axis=0)

    surprise = -2 * log_density - np.log(2 * np.pi * variance)
    expected = mixture.centre + mixture.unit * (scaled - mean_residual)
    return Contributions(expected, np.maximum(surprise, 0))


def _of_categories(mixture: Mixture, x: np.ndarray) -> Contributions:
    """Leaves out each category in turn, which takes one term from each component's log-density."""
    layout = mixture.layout
    outcomes = layout.outcomes(NUMPY, x)
    log_joint = mixture.log_joint(NUMPY, x)
    probabilities = np.empty((len(x), layout.sizes.sum()))
    surprise = np.empty(outcomes.shape)
    for column, span in enumerate(layout.spans):
        rest_joint = log_joint - mixture.log_tables[outcomes[:, column]].T
        responsibilities = np.exp(rest_joint - log_sum_exp(NUMPY, rest_joint))
        probabilities[:, span] = responsibilities.T @ np.exp(mixture.log_tables[span]).T
        of_observed = probabilities[np.arange(len(x)), outcomes[:, column]]
        of_likeliest = probabilities[:, span].max(axis=1)
        surprise[:, column] = 2 * np.log(of_likeliest / of_observed)
    expected = np.reshape(likeliest_categories(mixture, probabilities), outcomes.T.shape)
    return Contributions(expected.T, surprise)
