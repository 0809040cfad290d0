"""Makes a model of a trained autoencoder: centres its outputs, regresses the rest, and scales.

The components keep PCA's order. Beyond the coordinates that the autoencoder reads, its inputs are
recovered exactly and the others have only lost what can be predicted. So there the error is at
most PCA's by construction, and training looks after the smaller k.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfnpca._components.tables.autoencoder import CoordinateFlow
from tfnpca._components.tables.coordinates import Coordinates
from tfnpca._components.tables.regressions import fit_regressions
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import in_chunks
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.base import Stack
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.tables import TableComponents

_DESCENT = 1 + 1e-6  # each variance is at least this many times the next, so rounding keeps them
_SMALLEST_SPREAD = 1e-9  # in the coordinates' units
_ROW_COST = 2048  # for `in_chunks`: about the values that the autoencoder holds for a row


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows in the coordinates of a PCA that was fitted to their like.

    Attributes:
        x: `[rows, coordinates.count]`.
        folds: Each row's fold.
        is_distinct: Marks one row of each group of near-duplicates.
    """

    coordinates: Coordinates
    x: np.ndarray
    folds: np.ndarray
    is_distinct: np.ndarray

    def for_flow(self, flow: CoordinateFlow) -> np.ndarray:
        """The leading coordinates, turned to the flow's axes."""
        return np.asarray(self.x[:, : flow.width] @ self.coordinates.rotation_to(flow.axes))


class Components(NamedTuple):
    model: FlowModel
    variances: np.ndarray


def finished(sample: Sample, flow: CoordinateFlow | None, seed: int) -> Components | None:
    """The model around a trained flow, or of regressions alone. None if it would be linear PCA."""
    coordinates = sample.coordinates
    z = sample.x.copy()
    weights: Weights = {}
    if flow:
        cast = mapped(lambda weight: weight.astype(float), flow.weights)
        z[:, : flow.width] = in_chunks(
            lambda x: flow.layer.inverse_and_log_det(NUMPY, cast, x)[0],
            sample.for_flow(flow),
            _ROW_COST,
        )
        weights = {"flow": flow.weights, "rotation": coordinates.rotation_to(flow.axes)}
    weights["mean"] = z.mean(axis=0)

    code_size = flow.code_size if flow else 1
    width = flow.width if flow else 0
    regressions, weights["regressions"], z = fit_regressions(
        z - weights["mean"], sample.folds, code_size, width, seed
    )
    if not flow and not regressions.layers:
        return None

    later = coordinates.variances[coordinates.count :]
    spread = np.maximum(z.std(axis=0), _SMALLEST_SPREAD)
    wanted = _descending(spread, least=np.sqrt(later.max(initial=0)) / coordinates.unit)
    weights["scale"] = wanted / spread
    variances = np.r_[np.square(wanted * coordinates.unit), later]
    layer = TableComponents(width, flow.layer if flow else Stack(), regressions)
    return Components(coordinates.model(layer, weights, variances), variances)


def _descending(spread: np.ndarray, least: float) -> np.ndarray:
    """No component is shrunk to fit under an earlier one: the earlier one is stretched instead."""
    from_the_end = np.maximum.accumulate(np.r_[least, spread[::-1]])[1:]
    return np.asarray((from_the_end * _DESCENT ** np.arange(1, len(spread) + 1))[::-1])
