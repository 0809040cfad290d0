"""Which recipe a request gets. Those that need TensorFlow are imported when they are chosen."""

import math
from typing import Any

from tfnpca._recipes.base import Plan
from tfnpca._recipes.request import Request
from tfnpca._recipes.tables import table_plan
from tfnpca._recipes.wide import is_wide, wide_rank


def choose_plan(request: Request, shape: tuple[int, ...], rows: int, bijector: Any = None) -> Plan:
    """The plan for `rows` rows of `shape`. `bijector` is a user's own flow."""
    if request.recipe == "paper":
        from tfnpca._recipes.paper import paper_plan

        return paper_plan(request, shape, rows)
    request.check(shape, rows)
    is_default = request.flow == "auto" or (request.flow == "spline" and len(shape) == 3)
    if not is_default or bijector is not None:  # the default density of images is a spline flow
        from tfnpca._recipes.chosen_flow import flow_plan

        return flow_plan(request, math.prod(shape), rows, bijector)
    if is_wide(shape, rows):
        wide_rank(shape[0], rows, request.components)  # refuses too many at once
    if len(shape) == 3 and not request.neighbors:  # a map takes images as a table of pixels
        from tfnpca._recipes.images import image_plan

        return image_plan(request, shape, rows)
    return table_plan(request, rows)
