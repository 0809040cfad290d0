"""Makes a model of a trained autoencoder: centres its outputs, regresses the rest, and scales.

The components keep PCA's order. Beyond the coordinates that the autoencoder reads, its inputs are
recovered exactly and the others have only lost what can be predicted. So there the error is at
most PCA's by construction, and training looks after the smaller k.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfnpca._components.linear import descending
from tfnpca._components.tables.autoencoder import CoordinateAutoencoder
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
class CoordinateRows:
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

    def for_autoencoder(self, autoencoder: CoordinateAutoencoder) -> np.ndarray:
        """`[rows, autoencoder.width]`: the leading coordinates, turned to its axes."""
        rotation = self.coordinates.rotation_to(autoencoder.axes)
        return np.asarray(self.x[:, : autoencoder.width] @ rotation)


class Components(NamedTuple):
    """A model, and the `[features]` variances of its components."""

    model: FlowModel
    variances: np.ndarray


def build_components(
    sample: CoordinateRows, autoencoder: CoordinateAutoencoder | None, seed: int
) -> Components | None:
    """The model around a trained autoencoder, or of regressions alone.

    Returns None if that model would be linear PCA.
    """
    coordinates = sample.coordinates
    code_size = autoencoder.code_size if autoencoder else 1
    width = autoencoder.width if autoencoder else 0
    weights: Weights = {}

    z = sample.x.copy()
    if autoencoder:
        z[:, :width] = in_chunks(autoencoder.encode, sample.for_autoencoder(autoencoder), _ROW_COST)
        weights["flow"] = autoencoder.weights
        weights["rotation"] = coordinates.rotation_to(autoencoder.axes)
    weights["mean"] = z.mean(axis=0)

    regressions = fit_regressions(z - weights["mean"], sample.folds, code_size, width, seed)
    if not autoencoder and not regressions.stack.layers:
        return None
    weights["regressions"] = regressions.weights

    later_variances = coordinates.variances[coordinates.count :]
    later_spread = np.sqrt(later_variances.max(initial=0)) / coordinates.unit
    spread = np.maximum(regressions.residuals.std(axis=0), _SMALLEST_SPREAD)
    stretched = _strictly_descending(spread, least=later_spread)
    weights["scale"] = stretched / spread

    variances = np.r_[np.square(stretched * coordinates.unit), later_variances]
    layer = TableComponents(width, autoencoder.layer if autoencoder else Stack(), regressions.stack)
    return Components(coordinates.model(layer, weights, variances), variances)


def _strictly_descending(spread: np.ndarray, least: float) -> np.ndarray:
    """Makes the spreads descend by stretching earlier components, never by shrinking later ones."""
    places_from_end = np.arange(1, len(spread) + 1)
    margins = (_DESCENT**places_from_end)[::-1]
    return np.asarray(descending(np.maximum(spread, least)) * margins)
