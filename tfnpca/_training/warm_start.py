"""An earlier model that a fit starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfnpca._layers.flow_model import FlowModel

_NEW = -1  # the place of a feature that the earlier model lacks


@dataclass(frozen=True, eq=False)
class WarmStart:
    """The earlier model, and how its features match the new rows'.

    They differ if a category has come or gone, since each category is a feature.

    Attributes:
        model: The earlier model.
        places: `[features]`, each feature's place among the earlier model's, or -1 if it is new.
    """

    model: FlowModel
    places: np.ndarray

    @classmethod
    def of(cls, model: FlowModel, earlier_names: Sequence[str], names: Sequence[str]) -> Self:
        """Matches the features by name."""
        earlier_places = {name: place for place, name in enumerate(earlier_names)}
        return cls(model, np.array([earlier_places.get(name, _NEW) for name in names]))

    @property
    def has_same_features(self) -> bool:
        return np.array_equal(self.places, np.arange(self.model.scaler.features))

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the earlier model's first axes, with zeros for the new features."""
        is_new = self.places == _NEW
        return np.where(is_new[:, None], 0, self.model.axes(count)[self.places])

    def with_same_signs(self, model: FlowModel) -> FlowModel:
        """`model`, with each axis of its rotation flipped if it points against the earlier one."""
        count = min(model.principal_axis_count, self.model.principal_axis_count)
        cosines = np.sum(model.axes(count) * self.axes(count), axis=0)
        signs = np.ones(model.scaler.features)
        signs[:count] = np.where(cosines < 0, -1, 1)

        place = model.rotation_key
        weights = model.weights[place]
        # A wide table's rotation is a product of reflections, with the axes' signs kept apart.
        name = "rotation" if "rotation" in weights else "signs"
        flipped = weights | {name: weights[name] * signs}
        return replace(model, weights=model.weights | {place: flipped})
