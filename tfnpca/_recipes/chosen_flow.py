"""The stage in `joint.py`, around a flow that the user chose."""

import copy
from typing import Any

from tfnpca._bijectors.face import UsersFlow
from tfnpca._errors import InputError
from tfnpca._fitting.optimizer import Schedule
from tfnpca._layers.base import Layer
from tfnpca._layers.external import Continuous, Custom
from tfnpca._losses.likelihood import Likelihood
from tfnpca._losses.spectrum import Gaps
from tfnpca._recipes.images import MIN_ROWS
from tfnpca._recipes.joint import Joint, reconstruction
from tfnpca._recipes.request import Request
from tfnpca._recipes.running_block import RunningBlock


def flow_plan(request: Request, n: int, rows: int, bijector: Any) -> Joint:
    """For FFJORD, unless there is a `bijector`."""
    try:
        flow: Layer = (
            Continuous(n) if bijector is None else Custom(UsersFlow(copy.deepcopy(bijector), n))
        )
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"The flow is trained as a copy, and has none: {error}") from error
    steps = min(max(200, rows * 8 // min(max(n, 8), 20)), 4000) if rows >= max(MIN_ROWS, n) else 0
    schedule = Schedule(**request.schedule(steps=steps, batch_size=128 if rows < 5000 else 256))
    terms = Likelihood(), reconstruction(5.0 * (n > 1), n, request.components), Gaps(2.0 * (n <= 8))
    return Joint(
        *request.basics, schedule, (flow,), RunningBlock(), terms, refresh_every=max(25, n // 8)
    )
