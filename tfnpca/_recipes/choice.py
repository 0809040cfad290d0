"""Which recipe a request gets."""

import copy
import math
from typing import Any

from tfnpca._bijectors.face import UsersFlow
from tfnpca._errors import InputError
from tfnpca._fitting.optimizer import Schedule
from tfnpca._layers.base import Layer
from tfnpca._layers.external import Continuous, Custom
from tfnpca._losses.likelihood import Likelihood
from tfnpca._losses.spectrum import Gaps
from tfnpca._recipes.base import Plan
from tfnpca._recipes.images import MIN_ROWS, image_plan
from tfnpca._recipes.joint import Joint, reconstruction
from tfnpca._recipes.paper import paper_plan
from tfnpca._recipes.request import Request
from tfnpca._recipes.running_block import RunningBlock
from tfnpca._recipes.tables import table_plan


def choose_plan(request: Request, shape: tuple[int, ...], rows: int, bijector: Any = None) -> Plan:
    """The plan for `rows` rows of `shape`. `bijector` is a user's own flow."""
    if request.recipe == "paper":
        return paper_plan(request, shape, rows)
    request.check(shape, rows)
    n = math.prod(shape)
    if bijector is not None:
        try:
            return _around(Custom(UsersFlow(copy.deepcopy(bijector), n)), request, n, rows)
        except (TypeError, NotImplementedError) as error:
            raise InputError(f"The flow is trained as a copy, and has none: {error}") from error
    if request.flow == "ffjord":
        return _around(Continuous(n), request, n, rows)
    return image_plan(request, shape, rows) if len(shape) == 3 else table_plan(request, rows)


def _around(flow: Layer, request: Request, n: int, rows: int) -> Joint:
    """The stage in `joint.py`, for a flow that the user chose."""
    steps = min(max(200, rows * 8 // min(max(n, 8), 20)), 4000) if rows >= max(MIN_ROWS, n) else 0
    schedule = Schedule(**request.schedule(steps=steps, batch_size=128 if rows < 5000 else 256))
    terms = Likelihood(), reconstruction(5.0 * (n > 1), n, request.components), Gaps(2.0 * (n <= 8))
    return Joint(
        *request.basics, schedule, (flow,), RunningBlock(), terms, refresh_every=max(25, n // 8)
    )
