"""Constants that a flow takes from the data. They are saved among its weights."""

import numpy as np

from tfnpca._recipes.base import Problem
from tfnpca._statistics import principal_axes, scaled

# Shares of the range of grey levels: crowded near black, where the density changes fastest.
_GREY_KNOTS = np.array([0.01, 0.035, 0.1, 0.25, 0.5, 0.8, 1.0])


def basis(problem: Problem, leading: int) -> tuple[np.ndarray, np.ndarray]:
    """`Subspace`'s `read` and `write`, for the leading principal coordinates."""
    gain = problem.frame.gain
    values, axes = principal_axes(scaled(problem.covariance, gain))
    spread, axes = np.sqrt(values[:leading]), axes[:, :leading]
    if len(problem.frame.shape) == 3:
        # Halfway to whitened: the networks still see which of an image's components are large.
        spread = 1.5 * np.sqrt(spread * gain[0])
    return gain[:, None] * axes / spread, spread[:, None] * axes.T / gain


def knots(problem: Problem) -> np.ndarray:
    """`Marginal`'s. An image's darkest and brightest levels get pieces of their own."""
    frame = problem.frame
    low, high, width = problem.summary.low.min(), problem.summary.high.max(), frame.noise.max()
    darkest = low + width * np.array([-0.5, -0.25, 0.25, 0.5])
    greys = darkest[-1] + max(high - low - width, width) * _GREY_KNOTS
    found = np.concatenate([darkest, greys, [greys[-1] + width]])
    if len(frame.shape) != 3:
        found = np.linspace(low - width, high + width, len(found))
    return np.asarray((found[:, None] - frame.offset) / frame.unit)
