"""Runs a model's conditional on rows in the data's own units, whose gaps are NaN."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfnpca._core.arrays import NUMPY, Array
from tfnpca._core.errors import InputError
from tfnpca._core.specs import Weights

if TYPE_CHECKING:
    from tfnpca._saving.legacy.model import LegacyModel

_BUDGET = 2**20  # values at a time, which stay in the CPU's cache
_FAR = 1e8  # in the flow's units


def conditional_of(model: "LegacyModel") -> tuple[Any, Weights]:
    """The conditional, and its weights in float64."""
    if model.conditional is None:
        raise InputError(
            "This model cannot tell one cell from the others of its row: it is from an earlier "
            "release. Fit it again."
        )
    conditional = model.conditional
    w = model.cast("conditional" if "conditional" in model.weights else "density", np.float64)
    return conditional, model.kept("prepared", lambda: conditional.prepared(model.xp, w))


def near_units(model: "LegacyModel", x: Array) -> Array:
    """In the flow's units, and near enough for their squares to stay finite."""
    xp, units = model.xp, model.scaler.transform(x, model.xp)
    return xp.where(xp.abs(units) > _FAR, xp.sign(units) * _FAR, units)


def _by_count(function: Callable[..., Any], cost: Callable[[int], int], x: np.ndarray) -> Any:
    """`function` of the rows that have gaps, in groups that have about as many."""
    counts = np.isnan(x).sum(axis=1)
    todo = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    filled, log_prob = x.copy(), np.zeros(len(x))
    while len(todo):
        rows, todo = np.split(todo, [max(1, _BUDGET // cost(int(counts[todo[0]])))])
        filled[rows], log_prob[rows] = function(x[rows])
    return filled, log_prob


def _put(model: "LegacyModel", x: Array, units: Array) -> Array:
    """Only the gaps change, so every other cell keeps each of its bits."""
    xp = model.xp
    return xp.where(
        xp.equal(x, x), x, xp.asarray(model.scaler.inverse_transform(units, xp), x.dtype)
    )


def fill_gaps(model: "LegacyModel", x: Array) -> tuple[Array, Array]:
    """The rows with each gap's expected value, and the log-density of just those values."""
    conditional, w = conditional_of(model)
    xp, units = model.xp, near_units(model, x)
    fill = partial(conditional.fill, xp, w)
    filled, log_prob = _by_count(fill, conditional.cost, units) if xp is NUMPY else fill(units)
    gaps = xp.asarray(xp.not_equal(units, units), np.float64)
    return _put(model, x, filled), log_prob - xp.sum(gaps * np.log(model.scaler.unit), axis=1)
