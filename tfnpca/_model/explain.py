"""What a model's components say of a user's rows: their errors, and the loadings."""

import numpy as np

from tfnpca._components.linear import linear_pca
from tfnpca._core.rows import Rows, in_chunks, spool
from tfnpca._model.model import Model


def reconstruction_error(model: Model, x: np.ndarray, count: int) -> np.ndarray:
    """`[rows]`: the mean squared error over each row's known values, with `count` components."""
    reconstructed = model.on_indicators.decode(model.encode(x)[:, :count])
    residuals = (reconstructed - model.to_indicators(x)) / model.error_unit
    squares = np.square(residuals, dtype=float).reshape(len(x), -1)
    known = np.sum(~np.isnan(squares), axis=1)
    return np.asarray(np.nansum(squares, axis=1) / np.maximum(known, 1))


def loadings(model: Model, count: int) -> np.ndarray:
    """`[count, features]`: each feature's change, in the units of errors, per unit of a component.

    They are the slopes that the fit measured. A component that has none gets the slope between the
    rows that it decodes to, one standard deviation to either side of the centre.
    """
    if model.linear:
        return model.axes(count).T
    measured = model.measurements.get("slopes", np.empty((0, model.error_unit.size)))
    if len(measured) >= count:
        return measured[:count].copy()

    def secants(components: np.ndarray) -> np.ndarray:
        steps = (components[:, None] == np.arange(count)) * model.spread[:count]
        above = model.on_indicators.decode(steps)
        below = model.on_indicators.decode(-steps)
        change = (above - below) / model.error_unit
        distance = 2 * model.spread[components, None]
        return np.asarray(change.reshape(len(components), -1) / distance)

    unmeasured = np.arange(len(measured), count)
    return np.concatenate([measured, in_chunks(secants, unmeasured, model.scaler.features)])


def indicator_rows(model: Model, rows: Rows) -> Rows:
    """The rows as `model.on_indicators` takes them, with missing values imputed and marked."""
    if model.schema is None:
        return rows
    complete = spool(model.imputed_features(x.astype(float)) for x in rows.chunks())
    imputed = spool(np.isnan(model.to_indicators(x)) for x in rows.chunks())
    return Rows(complete, np.arange(len(rows)), imputed, model.schema.is_indicator)


def linear_like(model: Model, rows: Rows) -> Model:
    """Linear PCA of rows that `model` takes, with their columns weighed as it weighs them."""
    pca = linear_pca(indicator_rows(model, rows), standardize=model.standardized)
    return Model.from_flow(pca)
