"""Draws from a mixture: whole rows, or the missing cells of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture

_NOISE_KEPT = 0.01  # of the variance of rounding; some must stay, or a matrix could be singular
# Trial draws show which values of a draw a given number stands for.
_MAX_TRIALS = 2000
_TRIAL_CELLS = 2**17
_SHARED_TRIALS = 5


def without_noise(xp: ArrayNamespace, mixture: Mixture) -> Mixture:
    """The mixture of the values as they were recorded, without the variance of rounding.

    Draws that will be rounded again come from it. With that variance they would land on the wrong
    integer too often, and 0/1 columns would lose much of their correlation.
    """
    if not mixture.rank:
        return mixture
    colour = xp.linalg.inv(mixture.whiten)
    removed = (1 - _NOISE_KEPT) * mixture.noise * np.eye(mixture.rank)
    roots = xp.linalg.cholesky(xp.matrix_transpose(colour) @ colour - removed)
    return replace(
        mixture,
        noise=_NOISE_KEPT * mixture.noise,
        whiten=xp.matrix_transpose(xp.linalg.inv(roots)),
        log_det=-xp.linalg.slogdet(roots)[1],
    )


def draw_noise(
    xp: ArrayNamespace, mixture: Mixture, random: Any, count: Any, temperature: Any, spare: int = 0
) -> Array:
    """All that is random in `count` rows: a column for the component, and one for each column.

    `random` is like NumPy's `Generator`. The temperature scales each row's distance from the mean
    of its component. `spare` columns of standard normal values follow, for the caller's own use.
    """
    layout = mixture.layout
    uniform = random.random((count, 1 + len(layout.categorical)))
    chi_square = random.chisquare(np.array([mixture.dof]), (count, 1))
    width = len(layout.numeric)
    normal = random.standard_normal((count, width + spare))
    student = temperature * xp.sqrt(mixture.dof / chi_square) * normal[:, :width]
    return xp.concat([uniform, student, normal[:, width:]], axis=1)


def draw_rows(xp: ArrayNamespace, mixture: Mixture, noise: Array) -> Array:
    """The rows that `draw_noise`'s result stands for."""
    uniform = noise[:, : 1 + len(mixture.layout.categorical)]
    numbers = noise[:, 1 + len(mixture.layout.categorical) :]
    component = _choice(xp, xp.exp(mixture.log_weights)[None], uniform[:, 0])
    if mixture.rank:
        means = mixture.unscaled(xp, xp.take(mixture.means, component, axis=0))
        numbers = means + _coloured(xp, mixture, component, numbers)
    return mixture.layout.joined(xp, numbers, _categories(xp, mixture, component, uniform[:, 1:]))


def draw_missing(
    mixture: Mixture, rng: np.random.Generator, temperature: float, x: np.ndarray
) -> np.ndarray:
    """The rows with a draw in each missing cell, given their known cells."""
    layout = mixture.layout
    conditional = mixture.given(NUMPY, x)
    uniform = rng.random((len(x), 1 + len(layout.categorical)))
    component = _choice(NUMPY, conditional.responsibilities(NUMPY).T, uniform[:, 0])
    distance = conditional.distance[component, np.arange(len(x))]
    chi_square = rng.chisquare(mixture.dof + conditional.known)
    stretch = temperature * np.sqrt((mixture.dof + distance) / chi_square)
    normal = rng.standard_normal((len(x), len(layout.numeric)))
    residuals = stretch[:, None] * _coloured(NUMPY, mixture, component, normal)

    # Matheron's rule: take a free draw off the row, find the conditional mean, and add it back.
    shifted = x.copy()
    shifted[:, layout.numeric] -= residuals
    numbers = residuals
    for one in np.unique(component):
        rows = component == one
        numbers[rows] += mixture.only(one).expectations(NUMPY, shifted[rows])[0]
    drawn = layout.joined(NUMPY, numbers, _categories(NUMPY, mixture, component, uniform[:, 1:]))
    return np.where(np.isnan(x), drawn, x)


def snap_rows(xp: ArrayNamespace, layout: Layout, margins: Margins, draws: Array) -> Array:
    """Draws as valid rows. Their categories already are."""
    if not len(layout.numeric):
        return draws
    return layout.joined(xp, margins.snapped(xp, layout.numbers(xp, draws)), layout.codes(draws))


def draw_valid_missing(
    mixture: Mixture, margins: Margins, rng: np.random.Generator, temperature: float, x: np.ndarray
) -> np.ndarray:
    """`draw_missing` for valid rows, where every row of `x` has the same known cells.

    The known numbers go back through the margins' map first. So the result follows the conditional
    of the very distribution that valid rows are drawn from.
    """
    layout = mixture.layout
    noise = draw_noise(
        NUMPY, mixture, rng, int(np.clip(_TRIAL_CELLS // x.shape[1], 50, _MAX_TRIALS)), 1.0
    )
    trials = layout.numbers(NUMPY, draw_rows(NUMPY, mixture, noise))
    snapped = margins.snapped(NUMPY, trials)
    raw = x.copy()
    for place in np.flatnonzero(~np.isnan(x[0, layout.numeric])).tolist():
        column = layout.numeric[place]
        # A value that many rows share stands for a whole interval of draws, and not for one.
        alike = trials[np.isclose(snapped[:, place], x[0, column], rtol=1e-7, atol=0), place]
        is_shared = len(alike) >= _SHARED_TRIALS
        raw[:, column] = (
            rng.choice(alike, len(x)) if is_shared else margins.unsnapped(place, x[0, column])
        )
    drawn = snap_rows(NUMPY, layout, margins, draw_missing(mixture, rng, temperature, raw))
    return np.where(np.isnan(x), drawn, x)


def _choice(xp: ArrayNamespace, weights: Array, uniform: Array) -> Array:
    """For each row, an index drawn in proportion to its `weights`."""
    ends = xp.cumsum(weights, axis=1)
    return xp.sum(xp.asarray(uniform[:, None] * ends[:, -1:] > ends, np.int32), axis=1)


def _coloured(xp: ArrayNamespace, mixture: Mixture, component: Array, normal: Array) -> Array:
    """Standard normal rows, given their components' scale matrices, in the data's units."""
    along = mixture.along_axes(normal)
    colour = xp.take(xp.linalg.inv(mixture.whiten), component, axis=0)
    coloured = (along[:, None] @ colour)[:, 0]
    if mixture.axes is not None:
        coloured = normal + (coloured - along) @ xp.transpose(mixture.axes)
    return coloured * mixture.unit


def _categories(
    xp: ArrayNamespace, mixture: Mixture, component: Array, uniform: Array
) -> list[Array]:
    """A draw for each categorical column. It is unseen only if the column has no category."""
    codes = []
    for place, span in enumerate(mixture.layout.spans):
        if span.stop - span.start == 1:
            codes.append(xp.zeros_like(uniform[:, place]) - 1)
            continue
        seen = xp.transpose(xp.exp(mixture.log_tables[span][:-1]))
        chosen = _choice(xp, xp.take(seen, component, axis=0), uniform[:, place])
        codes.append(xp.asarray(chosen, np.float64))
    return codes
