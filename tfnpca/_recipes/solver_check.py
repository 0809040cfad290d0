"""Keeps a fixed-step solver honest. Training can learn to exploit a coarse solver's error."""

from dataclasses import replace

import numpy as np

from tfnpca._bijectors.graphed import Graphed
from tfnpca._errors import TrainingError
from tfnpca._layers.base import Layer
from tfnpca._layers.external import Continuous
from tfnpca._specs import Weights

_TOLERANCE = 1e-3  # in the mean log-det and, in the flow's units, the mean position
_MAX_STEPS = 768


def refined(flow: tuple[Layer, ...], weights: Weights, x: np.ndarray) -> tuple[Layer, ...]:
    """Doubles a continuous flow's steps until a solver twice as fine agrees on the rows `x`."""
    if not isinstance(layer := flow[0], Continuous):
        return flow
    while layer.steps <= _MAX_STEPS:
        finer = replace(layer, steps=2 * layer.steps)
        pair = (Graphed(one).normalize(np, weights["0"], x) for one in (layer, finer))
        if all(np.abs(a - b).mean() < _TOLERANCE for a, b in zip(*pair, strict=True)):
            return (layer,)
        layer = finer
    raise TrainingError(
        f"The continuous flow is too stiff: solvers of {layer.steps // 2} and {layer.steps} steps "
        "disagree, so its likelihood would be false. Lower the learning rate, or use the spline flow."
    )
