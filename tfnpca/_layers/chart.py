"""A lifting whose head is free to become a map."""

from typing import Any

import numpy as np

from tfnpca._layers.base import Start, split
from tfnpca._layers.lifting import Affine, Lifting
from tfnpca._specs import Array, Weights


def linear_step(matrix: np.ndarray) -> Weights:
    """The weights of an `Affine` that multiplies by `matrix`."""
    log_det = np.asarray(np.linalg.slogdet(matrix)[1])
    both = {"matrix": matrix, "inverse": np.linalg.inv(matrix)}
    return both | {"mean": np.zeros(len(matrix)), "log_det": log_det}


class Chart(Lifting, tag="embedding"):
    """The head starts as the coordinates from `first` on, and a linear step on it comes last.

    No network sees the head, which only passes through. If it is the weakest coordinates, the map
    can be almost any function of the others, and the layer still inverts.
    """

    first: int = 0

    def init(self, start: Start) -> Weights:
        """`start.spread` is of the finished head, and then of the tail."""
        return super().init(start) | {"turn": linear_step(np.eye(self.steps[0].cut))}

    def normalize(self, xp: Any, w: Weights, x: Array, *, back: bool = False) -> Any:
        k, n = self.steps[0].cut, self.steps[0].end
        if back:
            head, tail = split(xp, x, [k, n - k], 1)
            x = xp.concat([Affine().generate(xp, w["turn"], head), tail], axis=1)
            x, log_det = super().normalize(xp, w, x, back=True)
            return _swapped(xp, x, k, self.first), log_det + w["turn"]["log_det"]
        z, log_det = super().normalize(xp, w, _swapped(xp, x, self.first, k))
        head, tail = split(xp, z, [k, n - k], 1)
        head, turned = Affine().normalize(xp, w["turn"], head)
        return xp.concat([head, tail], axis=1), log_det + turned

    def linear_ends(self, w: Weights) -> tuple[np.ndarray, np.ndarray]:
        k, (before, after) = self.steps[0].cut, super().linear_ends(w)
        after[:k, :k] = w["turn"]["matrix"]
        return _swapped(np, before, self.first, k), after


def _swapped(xp: Any, x: Array, a: int, b: int) -> Array:
    """The first `a` columns change places with the next `b`."""
    if not a or not b:
        return x
    return xp.concat([x[:, a : a + b], x[:, :a], x[:, a + b :]], axis=1)
