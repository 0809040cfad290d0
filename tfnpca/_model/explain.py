"""What a model says of rows as the user has them: their gaps, their errors, and what is odd."""

from dataclasses import replace

import numpy as np

from tfnpca._layers.conditional import Swaps
from tfnpca._layers.pool import Pool
from tfnpca._layers.pool_conditional import Pooled
from tfnpca._model.gaps import conditional_of, near_units
from tfnpca._model.model import Model
from tfnpca._rows import in_chunks


def blinded(model: Model) -> Model:
    """A row that was fitted must not vouch for itself, and a gap must not make a row odd."""
    if not isinstance(model.density, Pool):
        return model
    pool, conditional = replace(model.density, blind=True), model.conditional
    conditional = Pooled(pool, likeliest=True) if isinstance(conditional, Pooled) else conditional
    return model.kept("blind", lambda: replace(model, density=pool, conditional=conditional))


def imputed(model: Model, x: np.ndarray) -> np.ndarray:
    """Each gap gets its expected value, or its likeliest label."""
    return np.where(np.isnan(x), model.contract(model.complete(x)[0]), x)


def reconstruction_error(model: Model, x: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean squared error over its known cells, with `count` components."""
    plain, known = model.plain, model.expand(x)
    rebuilt = plain.decode(model.encode(x)[:, :count])
    squares = np.square((rebuilt - known) / model.error_unit, dtype=float).reshape(len(x), -1)
    return np.asarray(np.nansum(squares, axis=1) / np.maximum(np.sum(squares == squares, 1), 1))


def _swaps(model: Model, whole: np.ndarray) -> Swaps | None:
    if not ((columns := model.columns) and columns.labelled):
        return None
    up, own = columns.is_indicator / model.frame.unit, np.zeros(whole.shape, int)
    for span in map(columns.span, columns.labelled):
        own[:, span] = span.start + whole[:, span].argmax(axis=1, keepdims=True)
    # A label that has not been seen has no indicator to leave.
    return Swaps(up, own, up[own] * np.take_along_axis(whole, own, 1) * columns.is_indicator)


def blamed(model: Model, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    expected = model.frame.from_units(units).reshape(len(x), -1)
    if columns := model.columns:
        expected = columns.contract(np, np.where(columns.is_indicator, gain, expected))
        blame = np.where(columns.is_indicator, 2 * np.maximum(gain, 0), blame)
        blame = np.maximum.reduceat(blame, columns.starts, axis=1)
    return expected, np.where(np.isnan(x).reshape(len(x), -1), 0, blame)


def loadings(model: Model, count: int) -> np.ndarray:
    """`[count, features]`, in the units of errors, for each unit of a component.

    They are the slopes that the fit measured. A component that has none gets the line between the
    rows that it decodes to, one standard deviation to either side of the centre.
    """
    plain = model.plain
    if model.linear:
        return model.axes(count).T
    measured = model.weights.get("facts", {}).get("slopes", np.empty((0, model.error_unit.size)))

    def secants(places: np.ndarray) -> np.ndarray:
        steps = (places[:, None] == np.arange(count)) * model.spread[:count]
        change = (plain.decode(steps) - plain.decode(-steps)) / model.error_unit
        return np.asarray(change.reshape(len(places), -1) / (2 * model.spread[places, None]))

    if len(measured) >= count:
        return np.asarray(measured[:count].copy())
    rest = in_chunks(secants, np.arange(len(measured), count), plain.frame.features)
    return np.concatenate([measured, rest])
