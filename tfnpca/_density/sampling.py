"""Draws from a mixture: whole rows, or the missing cells of rows.

A valid row is a draw that `margins` has snapped to values that its columns could hold.
"""

from dataclasses import replace

import numpy as np

from tfnpca._columns.layout import UNSEEN, Layout
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace, Operand, Random
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture

_NOISE_KEPT = 0.01  # of the variance of rounding; some must stay, or a matrix could be singular

# Trial draws show which draws a given number stands for. A wide table gets fewer.
_TRIAL_CELLS = 2**17
_MIN_TRIALS = 50
_MAX_TRIALS = 2000
_MIN_MATCHES = 5  # trials that must snap to a number, for it to count as a common value
_MATCH_TOLERANCE = 1e-7  # relative; about the precision of float32


def without_noise(xp: ArrayNamespace, mixture: Mixture) -> Mixture:
    """The mixture of the values as they were recorded, without the variance of rounding.

    Draws that will be rounded again come from it. With that variance they would land on the wrong
    integer too often, and 0/1 columns would lose much of their correlation.
    """
    if not mixture.rank:
        return mixture
    unwhiten = xp.linalg.inv(mixture.whiten)
    scale_matrices = xp.matrix_transpose(unwhiten) @ unwhiten
    removed = (1 - _NOISE_KEPT) * mixture.noise * np.eye(mixture.rank)
    roots = xp.linalg.cholesky(scale_matrices - removed)
    _, log_det = xp.linalg.slogdet(roots)
    return replace(
        mixture,
        noise=_NOISE_KEPT * mixture.noise,
        whiten=xp.matrix_transpose(xp.linalg.inv(roots)),
        log_det=-log_det,
    )


# Whole rows


def draw_noise(
    xp: ArrayNamespace,
    mixture: Mixture,
    random: Random,
    count: Array | int,
    temperature: Operand,
    spare: int = 0,
) -> Array:
    """All that is random in `count` rows. `draw_rows` makes the rows of it.

    Args:
        xp: The array library.
        mixture: What to draw from.
        random: The source of random numbers.
        count: How many rows.
        temperature: It scales each row's distance from the mean of its component.
        spare: How many standard normal columns to add, for the caller's own use.

    Returns:
        `[count, 1 + categorical + numeric + spare]`: a uniform column for the component and one for
        each category, a standard Student-t for the numbers, and the spare columns.
    """
    numeric = len(mixture.layout.numeric)
    uniform = random.random((count, 1 + len(mixture.layout.categorical)))
    chi_square = random.chisquare(np.array([mixture.dof]), (count, 1))
    normal = random.standard_normal((count, numeric + spare))
    student = temperature * xp.sqrt(mixture.dof / chi_square) * normal[:, :numeric]
    return xp.concat([uniform, student, normal[:, numeric:]], axis=1)


def draw_rows(xp: ArrayNamespace, mixture: Mixture, noise: Array) -> Array:
    """`[rows, columns]`: the rows that `draw_noise`'s result stands for."""
    uniform_columns = 1 + len(mixture.layout.categorical)
    uniform = noise[:, :uniform_columns]
    numbers = noise[:, uniform_columns:]
    component = _choice(xp, xp.exp(mixture.log_weights)[None], uniform[:, 0])
    if mixture.rank:
        means = mixture.unscaled(xp, xp.take(mixture.means, component, axis=0))
        numbers = means + _unwhitened(xp, mixture, component, numbers)
    codes = _draw_categories(xp, mixture, component, uniform[:, 1:])
    return mixture.layout.joined(xp, numbers, codes)


def snap_rows(xp: ArrayNamespace, layout: Layout, margins: Margins, draws: Array) -> Array:
    """Draws as valid rows. Their categories already are."""
    if not len(layout.numeric):
        return draws
    numbers = margins.snapped(xp, layout.numbers(xp, draws))
    return layout.joined(xp, numbers, layout.codes(draws))


# Missing cells


def draw_missing(
    mixture: Mixture, rng: np.random.Generator, temperature: float, x: np.ndarray
) -> np.ndarray:
    """The rows with a draw in each missing cell, given their known cells."""
    layout = mixture.layout
    conditional = mixture.conditional(NUMPY, x)
    uniform = rng.random((len(x), 1 + len(layout.categorical)))
    component = _choice(NUMPY, conditional.responsibilities(NUMPY).T, uniform[:, 0])

    # A Student-t's conditional has more degrees of freedom, and is wider for a row that is far out.
    distance = conditional.distance[component, np.arange(len(x))]
    chi_square = rng.chisquare(mixture.dof + conditional.known_count)
    scale = temperature * np.sqrt((mixture.dof + distance) / chi_square)
    normal = rng.standard_normal((len(x), len(layout.numeric)))
    residuals = scale[:, None] * _unwhitened(NUMPY, mixture, component, normal)

    # Matheron's rule: take a free draw off the row, find the conditional mean, and add it back.
    shifted = x.copy()
    shifted[:, layout.numeric] -= residuals
    means = np.empty_like(residuals)
    for index in np.unique(component):
        rows = component == index
        means[rows], _ = mixture.component(index).expectations(NUMPY, shifted[rows])

    codes = _draw_categories(NUMPY, mixture, component, uniform[:, 1:])
    return np.where(np.isnan(x), layout.joined(NUMPY, residuals + means, codes), x)


def draw_valid_missing(
    mixture: Mixture, margins: Margins, rng: np.random.Generator, temperature: float, x: np.ndarray
) -> np.ndarray:
    """`draw_missing` for valid rows, where every row of `x` has the same known cells.

    The known numbers go back through the margins' map first. So the result follows the conditional
    of the very distribution that valid rows are drawn from.
    """
    draws = draw_missing(mixture, rng, temperature, _unsnapped(mixture, margins, rng, x))
    return np.where(np.isnan(x), snap_rows(NUMPY, mixture.layout, margins, draws), x)


def _unsnapped(
    mixture: Mixture, margins: Margins, rng: np.random.Generator, x: np.ndarray
) -> np.ndarray:
    """The rows, with each known number replaced by a draw that snaps to it."""
    layout = mixture.layout
    trial_count = int(np.clip(_TRIAL_CELLS // x.shape[1], _MIN_TRIALS, _MAX_TRIALS))
    noise = draw_noise(NUMPY, mixture, rng, trial_count, temperature=1.0)
    trials = layout.numbers(NUMPY, draw_rows(NUMPY, mixture, noise))
    snapped = margins.snapped(NUMPY, trials)

    unsnapped = x.copy()
    for index, column in enumerate(layout.numeric.tolist()):
        value = x[0, column]
        if np.isnan(value):
            continue
        is_match = np.isclose(snapped[:, index], value, rtol=_MATCH_TOLERANCE, atol=0)
        if is_match.sum() >= _MIN_MATCHES:  # a common value stands for a whole interval of draws
            unsnapped[:, column] = rng.choice(trials[is_match, index], len(x))
        else:
            unsnapped[:, column] = margins.unsnapped(index, value)
    return unsnapped


# From standard noise to a component's draws


def _choice(xp: ArrayNamespace, weights: Array, uniform: Array) -> Array:
    """For each row, an index drawn in proportion to its `weights`, by the inverse CDF."""
    cumulative = xp.cumsum(weights, axis=1)
    is_passed = uniform[:, None] * cumulative[:, -1:] > cumulative
    return xp.sum(xp.asarray(is_passed, np.int32), axis=1)


def _unwhitened(xp: ArrayNamespace, mixture: Mixture, component: Array, white: Array) -> Array:
    """`[rows, numeric]` white noise, given its components' scale matrices, in the data's units."""
    coordinates = mixture.coordinates(white)
    unwhiten = xp.take(xp.linalg.inv(mixture.whiten), component, axis=0)
    residuals = (coordinates[:, None] @ unwhiten)[:, 0]
    if mixture.axes is not None:
        residuals = white + (residuals - coordinates) @ xp.transpose(mixture.axes)
    return residuals * mixture.unit


def _draw_categories(
    xp: ArrayNamespace, mixture: Mixture, component: Array, uniform: Array
) -> list[Array]:
    """A draw for each categorical column. It is unseen only if the column has no category."""
    codes = []
    for column, span in enumerate(mixture.layout.spans):
        if span.stop - span.start == 1:
            codes.append(xp.zeros_like(uniform[:, column]) + UNSEEN)
            continue
        probabilities = xp.transpose(xp.exp(mixture.log_tables[span][:-1]))
        chosen = _choice(xp, xp.take(probabilities, component, axis=0), uniform[:, column])
        codes.append(xp.asarray(chosen, np.float64))
    return codes
