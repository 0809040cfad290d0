"""Keeps a fixed-step solver honest. Training can learn to exploit a coarse solver's error."""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.continuous import Continuous
from tfnpca._compiled import graph
from tfnpca._errors import TrainingError

_TOLERANCE = 1e-3  # in the mean log-det and, in the flow's units, the mean position
_MAX_STEPS = 768


def refine_solver(flow: Continuous, x: np.ndarray) -> int:
    """Doubles `flow.steps` until a solver twice as fine agrees on the rows `x`, and returns it."""

    def solve(steps: int) -> list[np.ndarray]:
        flow.steps = steps
        return [part.numpy() for part in graph(flow.normalize, xla=True)(tf.constant(x))]

    steps, coarse = flow.steps, solve(flow.steps)
    while steps <= _MAX_STEPS:
        fine = solve(2 * steps)
        if all(np.abs(a - b).mean() < _TOLERANCE for a, b in zip(coarse, fine, strict=True)):
            flow.steps = steps
            return steps
        steps, coarse = 2 * steps, fine
    raise TrainingError(
        f"The continuous flow is too stiff: solvers of {steps // 2} and {steps} steps disagree, so "
        "its likelihood would be false. Lower the learning rate, or use the spline flow."
    )
