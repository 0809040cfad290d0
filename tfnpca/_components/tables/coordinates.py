"""The principal coordinates that a table's components are made from, and the model around them."""

from dataclasses import dataclass, replace

import numpy as np

from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.wide import Leading


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The first `count` components of a linear PCA, over `unit`.

    Attributes:
        variances: Of all its components, in the data's units.
    """

    pca: FlowModel
    variances: np.ndarray
    count: int
    unit: float

    @property
    def _projection(self) -> np.ndarray:
        """From the frame's units to the coordinates."""
        return np.asarray(
            self.pca.scaler.error_scale[:, None] * self.pca.axes(self.count) / self.unit
        )

    def read(self, rows: Rows) -> np.ndarray:
        """`[rows, count]`."""
        projection = self._projection
        return np.concatenate([self.pca.scaler.transform(x) @ projection for x in rows.chunks()])

    def rotation_to(self, axes: np.ndarray) -> np.ndarray:
        """Turns as many leading coordinates as there are `axes` as near to those as it can.

        This is the orthogonal Procrustes problem.
        """
        left, _, right = np.linalg.svd(self.pca.axes(axes.shape[1]).T @ axes)
        return np.asarray(left @ right)

    def model(self, layer: Layer, weights: Weights, variances: np.ndarray) -> FlowModel:
        """PCA with `layer` on the coordinates. `variances` are those of all the components."""
        pca = self.pca
        spread = np.r_[np.sqrt(variances[: self.count]), pca.spread[self.count :]]
        spread = np.maximum.accumulate(spread[::-1])[::-1]
        # The layer has centred the coordinates, so BatchNorm must not do that again.
        batch_norm = pca.weights["0"] | {"mean": np.zeros(pca.scaler.features)}
        rotation = pca.weights["1"]
        layers: tuple[Layer, ...]
        if "rotation" in rotation:
            # The model ends in BatchNorm and the rotation, as the paper's does.
            layers = (Subspace(pca.scaler.features, self.count, layer), *pca.layers)
            write = pca.axes(self.count).T * self.unit / pca.scaler.error_scale
            parts = [{"read": self._projection, "write": write}, batch_norm, rotation]
            parts[0]["inner"] = weights
        else:
            # In a wide table's they come first, so that the axes are stored only once.
            layers = (*pca.layers, Leading(self.count, layer))
            parts = [batch_norm, rotation, {"inner": weights, "unit": np.array(self.unit)}]
        by_place = {str(place): part for place, part in enumerate(parts)}
        return replace(
            pca,
            layers=layers,
            density=Gaussian(0, len(layers)),
            weights=by_place | {"density": {"scale": spread}},
            spread=spread,
        )
