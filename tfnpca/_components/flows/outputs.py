"""Runs a trained flow over rows, and checks a continuous flow's solver."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import TrainingError
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.flow_model import for_numpy
from tfnpca._layers.graph import GraphLayer

_TOLERANCE = 1e-3  # in the mean log-det and, in the flow's units, the mean position
_MAX_STEPS = 768


def refine_solver(flow: tuple[Layer, ...], weights: Weights, x: np.ndarray) -> tuple[Layer, ...]:
    """Doubles a continuous flow's steps until a solver twice as fine agrees on the rows `x`.

    Training can learn to exploit a coarse solver's error.
    """
    if not isinstance(layer := flow[0], ContinuousFlow):
        return flow
    while layer.steps <= _MAX_STEPS:
        finer = replace(layer, steps=2 * layer.steps)
        pair = (
            GraphLayer(one).inverse_and_log_det(NUMPY, weights["0"], x) for one in (layer, finer)
        )
        if all(np.abs(a - b).mean() < _TOLERANCE for a, b in zip(*pair, strict=True)):
            return (layer,)
        layer = finer
    raise TrainingError(
        f"The continuous flow is too stiff: solvers of {layer.steps // 2} and {layer.steps} steps "
        "disagree, so its likelihood would be false. Lower the learning rate, or use splines."
    )


def flow_outputs(
    flow: tuple[Layer, ...], weights: Weights, inputs: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    stack, cast = Stack(for_numpy(flow)), mapped(lambda w: w.astype("f4"), weights)
    for x in inputs:
        h = stack.inverse_and_log_det(NUMPY, cast, x.astype("f4"))[0]
        if not np.isfinite(h).all():
            raise TrainingError("The flow gives values that are not finite on the training rows.")
        yield h
