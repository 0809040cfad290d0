"""The ways to colour the interactive map, which its menu offers."""

from collections.abc import Hashable, Iterator
from itertools import islice, pairwise

import numpy as np
from matplotlib.colors import to_hex

from tfnpca._columns.roles import Role
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Colouring
from tfnpca.plot._axes import BLUE
from tfnpca.plot._text import numbers, short_names
from tfnpca.plot._variables import (
    MISSING,
    MISSING_COLOUR,
    MISSING_LABEL,
    QUANTITY_COLOURS,
    Categorical,
    Variable,
)

_MAX_COLOURINGS = 200  # each adds a byte for each point to the page
_MAX_NUMERIC_COLUMNS = 30  # of the model's own: those that the map explains best
_BANDS = 7  # of a quantity, each with as many rows
_LABEL_WIDTH = 60  # characters


def colourings(content: Content, positions: np.ndarray) -> list[Colouring]:
    """Of the rows at these `positions`. The first is the one that the other figures have."""
    variables = islice(_variables(content), _MAX_COLOURINGS)
    by_variable = [_colouring(variable, positions) for variable in variables]
    plain = Colouring.of("nothing", np.zeros(len(positions), int), [""], [BLUE])
    return [*by_variable, plain] if content.colouring else [plain, *by_variable]


def _variables(content: Content) -> Iterator[Variable]:
    """The user's labels, the categorical columns, and then the numeric ones."""
    label_name = None
    if content.label_variable is not None:
        label_name = content.label_variable.name
        yield content.label_variable
    for variable in content.categoricals:
        if variable.name != label_name:
            yield variable
    for name in content.with_role(Role.MEASUREMENT) + _best_numeric_columns(content):
        if name != label_name:
            yield content.variable(name)


def _best_numeric_columns(content: Content) -> list[Hashable]:
    analysis = content.analysis
    if content.plane is None or not analysis.is_table:
        return []
    features = content.plane.ranked_features
    numeric = features[~analysis.schema.is_indicator[features]]
    columns = analysis.schema.feature_columns[numeric[:_MAX_NUMERIC_COLUMNS]]
    return [analysis.names[j] for j in np.sort(columns)]


def _colouring(variable: Variable, positions: np.ndarray) -> Colouring:
    if isinstance(variable, Categorical):
        codes = variable.codes[positions]
        labels = short_names(variable.categories, _LABEL_WIDTH)
        colours = variable.colours
    else:
        codes, labels = _bands(variable.values[positions])
        colours = [to_hex(QUANTITY_COLOURS(level)) for level in np.linspace(0, 1, len(labels))]
    if (codes == MISSING).any():
        codes = np.where(codes == MISSING, len(labels), codes)
        labels = [*labels, MISSING_LABEL]
        colours = [*colours, MISSING_COLOUR]
    return Colouring.of(variable.name, codes, labels, colours)


def _bands(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each value's band between two quantiles, and each band's range as text."""
    is_known = ~np.isnan(values)
    codes = np.full(len(values), MISSING)
    if not is_known.any():
        return codes, []
    known = values[is_known]
    tops = np.unique(np.quantile(known, np.arange(1, _BANDS + 1) / _BANDS, method="lower"))
    codes[is_known] = np.searchsorted(tops, known)

    narrowest = min((high - low for low, high in pairwise(tops)), default=0)
    labels = []
    for band, top in enumerate(tops):
        low, high = numbers([values[codes == band].min(), top], narrowest)
        labels.append(low if low == high else f"{low} to {high}")
    return codes, labels
