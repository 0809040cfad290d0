"""Makes a model of a trained autoencoder: centres its outputs, regresses the rest, and scales.

The components keep PCA's order. Beyond the coordinates that the autoencoder reads, its inputs are
recovered exactly and the others have only lost what can be predicted. So there the error is at
most PCA's by construction, and training looks after the smaller k.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfnpca._components.linear import descending
from tfnpca._components.tables.autoencoder import CoordinateFlow
from tfnpca._components.tables.coordinates import Coordinates
from tfnpca._components.tables.regressions import fit_regressions
from tfnpca._core.rows import in_chunks
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Stack
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.tables import TableComponents

_DESCENT = 1 + 1e-6  # each spread is at least this many times the next, so rounding keeps the order
_SMALLEST_SPREAD = 1e-9  # in the coordinates' units
_ROW_COST = 2048  # for `in_chunks`: about the values that the autoencoder holds for a row


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows in principal coordinates.

    Attributes:
        coordinates: The PCA that gave them.
        x: `[rows, coordinates.count]`.
        folds: `[rows]`, each one's fold for cross-validation.
        is_distinct: `[rows]`, marks one row of each group of near-duplicates.
    """

    coordinates: Coordinates
    x: np.ndarray
    folds: np.ndarray
    is_distinct: np.ndarray

    def for_flow(self, flow: CoordinateFlow) -> np.ndarray:
        """`[rows, flow.width]`: the leading coordinates, turned to the flow's axes."""
        return np.asarray(self.x[:, : flow.width] @ self.coordinates.rotation_to(flow.axes))


class Components(NamedTuple):
    """A model, and the `[features]` variances of its components."""

    model: FlowModel
    variances: np.ndarray


def finished(sample: Sample, flow: CoordinateFlow | None, seed: int) -> Components | None:
    """The model around a trained flow, or of regressions alone. None if it would be linear PCA."""
    coordinates = sample.coordinates
    code_size = flow.code_size if flow else 1
    width = flow.width if flow else 0
    weights: Weights = {}

    z = sample.x.copy()
    if flow:
        z[:, :width] = in_chunks(flow.encode, sample.for_flow(flow), _ROW_COST)
        weights["flow"] = flow.weights
        weights["rotation"] = coordinates.rotation_to(flow.axes)
    weights["mean"] = z.mean(axis=0)

    regressions = fit_regressions(z - weights["mean"], sample.folds, code_size, width, seed)
    if not flow and not regressions.stack.layers:
        return None
    weights["regressions"] = regressions.weights

    later_variances = coordinates.variances[coordinates.count :]
    later_spread = np.sqrt(later_variances.max(initial=0)) / coordinates.unit
    spread = np.maximum(regressions.residuals.std(axis=0), _SMALLEST_SPREAD)
    stretched = _strictly_descending(spread, least=later_spread)
    weights["scale"] = stretched / spread

    variances = np.r_[np.square(stretched * coordinates.unit), later_variances]
    layer = TableComponents(width, flow.layer if flow else Stack(), regressions.stack)
    return Components(coordinates.model(layer, weights, variances), variances)


def _strictly_descending(spread: np.ndarray, least: float) -> np.ndarray:
    """No component is shrunk to fit under an earlier one: the earlier one is stretched instead."""
    places_from_end = np.arange(1, len(spread) + 1)
    margins = (_DESCENT**places_from_end)[::-1]
    return np.asarray(descending(np.maximum(spread, least)) * margins)
