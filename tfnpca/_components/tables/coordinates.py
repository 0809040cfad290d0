"""The principal coordinates that a table's components are made from, and the model around them."""

from dataclasses import dataclass, replace

import numpy as np

from tfnpca._components.linear import descending
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer, by_place
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.wide import Leading, Reflections


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The first `count` components of a linear PCA, divided by `unit`.

    Attributes:
        pca: Its two layers are BatchNorm and the rotation.
        variances: `[features]`, the variances of all its components, before that division.
    """

    pca: FlowModel
    variances: np.ndarray
    count: int
    unit: float

    def read(self, rows: Rows) -> np.ndarray:
        """`[rows, count]`: the coordinates of these rows."""
        projection = self._projection()
        return np.concatenate([self.pca.scaler.transform(x) @ projection for x in rows.chunks()])

    def rotation_to(self, axes: np.ndarray) -> np.ndarray:
        """`[n, n]`: turns the first n coordinates as near as it can to the `[features, n]` axes.

        This is the orthogonal Procrustes problem.
        """
        left, _, right = np.linalg.svd(self.pca.axes(axes.shape[1]).T @ axes)
        return np.asarray(left @ right)

    def model(self, layer: Layer, weights: Weights, variances: np.ndarray) -> FlowModel:
        """PCA with `layer` on these coordinates. `variances` are those of all its components."""
        pca = self.pca
        # The layer has centred the coordinates, so BatchNorm must not do that again.
        batch_norm = pca.layer_weights(BatchNorm) | {"mean": np.zeros(pca.scaler.features)}
        rotation = pca.weights[pca.rotation_key]

        layers: tuple[Layer, ...]
        if isinstance(pca.layers[-1], Reflections):
            # A wide table's has BatchNorm and the rotation first, to store the axes only once.
            layers = (*pca.layers, Leading(self.count, layer))
            leading = {"inner": weights, "unit": np.array(self.unit)}
            layer_weights = [batch_norm, rotation, leading]
        else:
            # Any other model ends with BatchNorm and the rotation, as the paper's does.
            layers = (Subspace(pca.scaler.features, self.count, layer), *pca.layers)
            write = pca.axes(self.count).T * self.unit / pca.scaler.error_scale
            subspace = {"read": self._projection(), "write": write, "inner": weights}
            layer_weights = [subspace, batch_norm, rotation]

        spread = descending(np.r_[np.sqrt(variances[: self.count]), pca.spread[self.count :]])
        return replace(
            pca,
            layers=layers,
            density=Gaussian(start=0, stop=len(layers)),
            weights=by_place(layer_weights) | {"density": {"scale": spread}},
            spread=spread,
        )

    def _projection(self) -> np.ndarray:
        """`[features, count]`: the matrix from the scaler's output to the coordinates."""
        axes = self.pca.axes(self.count)
        return np.asarray(self.pca.scaler.error_scale[:, None] * axes / self.unit)
