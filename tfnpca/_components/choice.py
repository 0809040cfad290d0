"""Which fitter a fit gets. One that needs TensorFlow is imported only if it is chosen."""

import math

from tfnpca._components.base import Fitter
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables.fitter import table_fitter
from tfnpca._components.wide import check_components, is_wide
from tfnpca._core import deferred
from tfnpca._core.rows import is_image


def choose_fitter(
    settings: FitSettings, shape: tuple[int, ...], rows: int, bijector: object = None
) -> Fitter:
    """Chooses a fitter, and its sizes and schedule, without reading any data.

    Args:
        settings: What the user asked for.
        shape: The shape of one row: `(columns,)`, or `(height, width, channels)`.
        rows: The number of rows.
        bijector: The user's own flow, if any.

    Raises:
        InputError: The settings do not suit such data.
    """
    if settings.recipe == "paper":
        return deferred.paper.paper_fitter(settings, shape, rows)
    settings.check(shape, rows)

    # The default density of images is a spline flow, so asking for one changes nothing.
    is_default_flow = settings.flow == "auto" or (settings.flow == "spline" and is_image(shape))
    if bijector is not None or not is_default_flow:
        return deferred.chosen_flow.chosen_flow_fitter(settings, math.prod(shape), rows, bijector)
    if is_image(shape) and not settings.neighbors:  # a map takes images as a table of pixels
        return deferred.image_fitter.image_fitter(settings, shape, rows)
    if is_wide(shape, rows):
        check_components(shape[0], rows, settings.components)
    return table_fitter(settings, rows)
