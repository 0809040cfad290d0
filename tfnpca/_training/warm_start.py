"""An earlier model that a fit goes on from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfnpca._layers.flow_model import FlowModel


@dataclass(frozen=True, eq=False)
class WarmStart:
    """The earlier model, and how its features match today's. A category may have come or gone.

    Attributes:
        places: For each of today's features, its place among the model's, or -1 if it is new.
    """

    model: FlowModel
    places: np.ndarray

    @classmethod
    def of(cls, model: FlowModel, earlier: Sequence[str], names: Sequence[str]) -> "WarmStart":
        """For rows whose features have these `names`. The model's had the `earlier` ones."""
        before = {name: place for place, name in enumerate(earlier)}
        return cls(model, np.array([before.get(name, -1) for name in names]))

    @property
    def has_same_features(self) -> bool:
        return np.array_equal(self.places, np.arange(self.model.scaler.features))

    def axes(self, count: int) -> np.ndarray:
        """`[today's features, count]`: the first axes of the model's rotation."""
        return np.where(self.places[:, None] < 0, 0, self.model.axes(count)[self.places])

    def with_same_signs(self, model: FlowModel) -> FlowModel:
        """`model`, with each axis of its rotation turned to the side of the earlier one."""
        count = min(model.ordered, self.model.ordered)
        signs = np.ones(model.scaler.features)
        signs[:count] = np.where(np.sum(model.axes(count) * self.axes(count), axis=0) < 0, -1, 1)
        place = str(model.block + 1)
        rotation = model.weights[place]
        name = "rotation" if "rotation" in rotation else "signs"
        weights = model.weights | {place: rotation | {name: rotation[name] * signs}}
        return replace(model, weights=weights)
