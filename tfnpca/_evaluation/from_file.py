"""A report's content, from a data set that a command has read."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tfnpca._columns.roles import Role, role_by_form
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.content import Content
from tfnpca._io.dataset import Dataset
from tfnpca._io.recoding import for_model
from tfnpca.plot._analysis import Analysis, was_fitted_on

_SHOWN_ROLES = (Role.IDENTIFIER, Role.DATE, Role.CATEGORY)
_TELLING_ROWS = 1_000  # of a row index tell what it holds


def shown_columns(roles: Mapping[str, str]) -> list[str]:
    """Among the unused columns with these roles, those that name, date or colour the rows."""
    return [name for name, role in roles.items() if role in _SHOWN_ROLES]


def content_of(estimator: NeuralPCA, dataset: Dataset) -> Content:
    """Of the whole of a table. Of images, it has the test split if there is one."""
    recoded = for_model(dataset, estimator._model.schema)
    data = recoded.data
    everything = Rows.of(data.values)
    is_table = len(everything.shape) == 1
    is_test_split = not is_table and len(dataset.test) > 0
    rows = recoded.test if is_test_split else replace(everything, imputed=data.imputed)
    candidates = (dataset.train, recoded.train, everything)
    is_fitted = is_table and any(was_fitted_on(estimator, one) for one in candidates)

    numbers = everything.index + 1 if data.row_numbers is None else data.row_numbers
    extras = pd.DataFrame(data.carried, pd.Index(numbers), dtype=object).iloc[rows.index]
    known = dataset.source.get("roles", {})
    roles: dict[Hashable, Role] = {
        name: Role(known[name]) if name in known else _role_of_index(cells)
        for name, cells in data.carried.items()
    }
    labels = None
    if data.labels is not None:
        name = dataset.source.get("reading", {}).get("label_column") or "label"
        labels = pd.Series(np.array([*data.classes, None])[data.labels[rows.index]], name=name)
    numbering = "Rows of data count from 1, without any header."
    if data.row_numbers is not None:
        numbering = "Rows have the numbers that an editor or a spreadsheet shows."
    if not is_table:
        numbering = "Images count from 1, through the whole data set."
    scope = "They are the test split." if is_test_split else ""
    analysis = Analysis(estimator, rows, extras, is_fitted)
    return Content(analysis, roles, labels, numbering, scope, data.notes)


def _role_of_index(cells: list[str]) -> Role:
    first = cells[:_TELLING_ROWS]
    if role_by_form(first) == Role.DATE:
        return Role.DATE
    return Role.COUNTER if all(map(str.isdecimal, first)) else Role.IDENTIFIER
