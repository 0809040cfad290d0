"""Checks that a fit can go on from an earlier model, as `warm_start=True` asks."""

import math

from tfnpca._columns.schema import Schema
from tfnpca._components.settings import FitSettings
from tfnpca._components.summary import FitSummary
from tfnpca._core.errors import InputError
from tfnpca._estimators.data_info import DataInfo
from tfnpca._estimators.inputs import TrainingInput
from tfnpca._model.model import Model
from tfnpca._saving.legacy.model import LegacyModel
from tfnpca._training.warm_start import WarmStart


def warm_start_from(
    model: Model,
    summary: FitSummary,
    data_info: DataInfo,
    *,
    data: TrainingInput,
    settings: FitSettings,
) -> WarmStart:
    """Matches the earlier model's features with the new ones. Categories may have come or gone.

    Args:
        model: The earlier fit's.
        summary: The earlier fit's.
        data_info: The earlier fit's.
        data: The new fit's.
        settings: The new fit's.

    Raises:
        InputError: The two differ in their columns, or in the kind of model.
    """
    if isinstance(model, LegacyModel):
        raise InputError("A model of an earlier release takes no warm_start. Fit it afresh.")
    earlier = summary.identity
    is_same = {
        "columns": model.shape == data.rows.shape and data_info.columns == data.data_info.columns,
        "n_components": earlier["components"] == settings.components,
        "n_neighbors": bool(earlier["neighbors"]) == bool(settings.neighbors),
        "flow": earlier["recipe"] == settings.recipe and earlier["flow"] == settings.flow,
        "standardize": earlier["standardize"] == settings.standardize,
    }
    changed = [name for name in is_same if not is_same[name]]
    if changed:
        raise InputError(
            f"warm_start needs the same {' and '.join(changed)} as the model's. "
            "To change that, fit with warm_start=False."
        )

    only_numbers = Schema(math.prod(model.shape))
    earlier_features = (model.schema or only_numbers).feature_names(None)
    new_features = (data.schema or only_numbers).feature_names(None)
    return WarmStart.of(model, earlier_features, new_features)
