"""What a model says of rows as the user has them: their gaps, and what is odd."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tfnpca._core.rows import in_chunks
from tfnpca._saving.legacy.conditional import Swaps
from tfnpca._saving.legacy.gaps import conditional_of, near_units
from tfnpca._saving.legacy.pool import Pool
from tfnpca._saving.legacy.pool_conditional import Pooled

if TYPE_CHECKING:
    from tfnpca._saving.legacy.model import LegacyModel


def blinded(model: "LegacyModel") -> "LegacyModel":
    """A row that was fitted must not vouch for itself, and a gap must not make a row odd."""
    if not isinstance(model.density, Pool):
        return model
    pool, conditional = replace(model.density, blind=True), model.conditional
    conditional = Pooled(pool, likeliest=True) if isinstance(conditional, Pooled) else conditional
    return model.kept("blind", lambda: replace(model, density=pool, conditional=conditional))


def imputed(model: "LegacyModel", x: np.ndarray) -> np.ndarray:
    """Each gap gets its expected value, or its likeliest label."""
    return np.where(np.isnan(x), model.contract(model.complete(x)), x)


def _swaps(model: "LegacyModel", whole: np.ndarray) -> Swaps | None:
    if not ((columns := model.schema) and columns.categorical):
        return None
    up, own = columns.is_indicator / model.scaler.unit, np.zeros(whole.shape, int)
    for span in map(columns.span, columns.categorical):
        own[:, span] = span.start + whole[:, span].argmax(axis=1, keepdims=True)
    # A label that has not been seen has no indicator to leave.
    return Swaps(up, own, up[own] * np.take_along_axis(whole, own, 1) * columns.is_indicator)


def blamed(model: "LegacyModel", x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's expected value and its blame, as `[rows, columns]`. A gap has no blame.

    A label's is twice the log-density that its row would gain with the likeliest label.
    """
    blind = blinded(model)
    conditional, w = conditional_of(blind)

    def surprise(whole: np.ndarray) -> np.ndarray:
        found = conditional.surprise(w, near_units(blind, whole), _swaps(blind, whole))
        return np.stack(found, axis=1)

    whole = blind.expand(imputed(blind, x)).astype(float)
    units, blame, gain = in_chunks(surprise, whole, 16 * conditional.cost(0), 4).swapaxes(0, 1)
    expected = model.scaler.inverse_transform(units).reshape(len(x), -1)
    if columns := model.schema:
        expected = model.contract(np.where(columns.is_indicator, gain, expected))
        blame = np.where(columns.is_indicator, 2 * np.maximum(gain, 0), blame)
        blame = np.maximum.reduceat(blame, columns.starts, axis=1)
    return expected, np.where(np.isnan(x).reshape(len(x), -1), 0, blame)
