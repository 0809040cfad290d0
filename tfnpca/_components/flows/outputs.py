"""Runs a trained flow over rows, and checks that a continuous flow's solver is fine enough."""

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

SOLVER_CHECK_ROWS = 512  # about how many rows to give `refine_solver`
_SOLVER_TOLERANCE = 1e-3  # in the mean log-determinant and, in the flow's units, the mean output
_MAX_SOLVER_STEPS = 768


def flow_outputs(
    flow: tuple[Layer, ...], weights: Weights, inputs: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """The flow's `inverse` of each chunk of rows, in float32 as in training.

    Raises:
        TrainingError: An output is not finite.
    """
    stack = Stack(for_numpy(flow))
    weights = mapped(lambda weight: weight.astype(np.float32), weights)
    for x in inputs:
        h, _ = stack.inverse_and_log_det(NUMPY, weights, x.astype(np.float32))
        if not np.isfinite(h).all():
            raise TrainingError("The flow gives values that are not finite on the training rows.")
        yield h


def refine_solver(flow: tuple[Layer, ...], weights: Weights, x: np.ndarray) -> tuple[Layer, ...]:
    """The same layers, with each continuous one given a solver that is accurate on the rows `x`.

    Training can learn to exploit a coarse solver's error.

    Raises:
        TrainingError: No solver that is affordable is fine enough.
    """
    layers = list(flow)
    for place, layer in enumerate(flow):
        if not isinstance(layer, ContinuousFlow):
            continue
        inputs = next(flow_outputs(tuple(layers[:place]), weights, [x])) if place else x
        inputs = inputs.astype(x.dtype)
        layers[place] = _with_finer_solver(layer, weights[str(place)], inputs)
    return tuple(layers)


def _with_finer_solver(layer: ContinuousFlow, weights: Weights, x: np.ndarray) -> ContinuousFlow:
    """Doubles the steps until a solver twice as fine agrees."""
    while layer.steps <= _MAX_SOLVER_STEPS:
        finer = replace(layer, steps=2 * layer.steps)
        if _solvers_agree(layer, finer, weights, x):
            return layer
        layer = finer
    raise TrainingError(
        f"The continuous flow is too stiff: solvers of {layer.steps // 2} and {layer.steps} steps "
        "disagree, so its likelihood would be false. Lower the learning rate, or use splines."
    )


def _solvers_agree(coarse: Layer, fine: Layer, weights: Weights, x: np.ndarray) -> bool:
    h, log_det = GraphLayer(coarse).inverse_and_log_det(NUMPY, weights, x)
    fine_h, fine_log_det = GraphLayer(fine).inverse_and_log_det(NUMPY, weights, x)
    outputs_agree = np.abs(h - fine_h).mean() < _SOLVER_TOLERANCE
    log_dets_agree = np.abs(log_det - fine_log_det).mean() < _SOLVER_TOLERANCE
    return bool(outputs_agree and log_dets_agree)
