"""What a model's components say of rows as the user has them: their errors, and the loadings."""

import numpy as np

from tfnpca._components.linear import linear_pca
from tfnpca._core.rows import Rows, in_chunks, spool
from tfnpca._model.model import Model


def reconstruction_error(model: Model, x: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean squared error over its known cells, with `count` components."""
    plain, known = model.plain, model.expand(x)
    rebuilt = plain.decode(model.encode(x)[:, :count])
    squares = np.square((rebuilt - known) / model.error_unit, dtype=float).reshape(len(x), -1)
    return np.asarray(np.nansum(squares, axis=1) / np.maximum(np.sum(squares == squares, 1), 1))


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
    rest = in_chunks(secants, np.arange(len(measured), count), plain.scaler.features)
    return np.concatenate([measured, rest])


def plain_rows(model: Model, rows: Rows) -> Rows:
    """The rows as `model.plain` takes them, with their gaps filled and marked."""
    if model.schema is None:
        return rows
    whole = spool(model.complete(x.astype(float)) for x in rows.chunks())
    gaps = spool(np.isnan(model.expand(x)) for x in rows.chunks())
    return Rows(whole, np.arange(len(rows)), gaps, model.schema.is_indicator)


def linear_like(model: Model, rows: Rows) -> Model:
    """Linear PCA of rows that `model` takes, with their columns weighed as it weighs them."""
    return Model.around(linear_pca(plain_rows(model, rows), standardize=model.standardized))
