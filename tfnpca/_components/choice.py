"""Which recipe a request gets. Those that need TensorFlow are imported when they are chosen."""

import math
from typing import Any

from tfnpca._components.base import Fitter
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables.fitter import table_fitter
from tfnpca._components.wide import is_wide, wide_rank
from tfnpca._core import deferred


def choose_fitter(
    settings: FitSettings, shape: tuple[int, ...], rows: int, bijector: Any = None
) -> Fitter:
    """The plan for `rows` rows of `shape`. `bijector` is a user's own flow."""
    if settings.recipe == "paper":
        return deferred.paper.paper_fitter(settings, shape, rows)
    settings.check(shape, rows)
    is_default = settings.flow == "auto" or (settings.flow == "spline" and len(shape) == 3)
    if not is_default or bijector is not None:  # the default density of images is a spline flow
        return deferred.chosen_flow.chosen_flow_fitter(settings, math.prod(shape), rows, bijector)
    if is_wide(shape, rows):
        wide_rank(shape[0], rows, settings.components)  # refuses too many at once
    if len(shape) == 3 and not settings.neighbors:  # a map takes images as a table of pixels
        return deferred.image_fitter.image_fitter(settings, shape, rows)
    return table_fitter(settings, rows)
