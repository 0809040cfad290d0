"""Makes a report's content from a data set that a command has read."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tfnpca._columns.roles import Role, role_by_form
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.content import Content
from tfnpca._io.dataset import Data, Dataset
from tfnpca._io.recoding import for_model
from tfnpca.plot._analysis import Analysis, was_fitted_on

_SHOWN_ROLES = (Role.IDENTIFIER, Role.DATE, Role.CATEGORY)
_INSPECTED_CELLS = 1_000  # the first of a file's index, which tell what it holds


def shown_columns(roles: Mapping[str, str]) -> list[str]:
    """Among the unused columns with these roles, those that name, date or colour the rows."""
    return [name for name, role in roles.items() if role in _SHOWN_ROLES]


def content_of(estimator: NeuralPCA, dataset: Dataset) -> Content:
    """Of the whole of a table. Of images, it has the test split if there is one."""
    recoded = for_model(dataset, estimator._model.schema)
    data = recoded.data
    all_rows = Rows.of(data.values)
    is_table = len(all_rows.shape) == 1
    if not is_table and len(dataset.test):
        rows = recoded.test
        scope = "They are the test split."
    else:
        rows = replace(all_rows, imputed=data.imputed)
        scope = ""

    # `train` takes its fingerprint before the categories are renumbered, and `fit` after.
    candidates = (dataset.train, recoded.train, all_rows)
    is_fitted_table = is_table and any(was_fitted_on(estimator, fitted) for fitted in candidates)

    numbers = all_rows.index + 1 if data.row_numbers is None else data.row_numbers
    extras = pd.DataFrame(data.carried, pd.Index(numbers), dtype=object)
    return Content(
        Analysis(estimator, rows, extras.iloc[rows.index], is_fitted_table),
        roles=_roles(recoded),
        labels=_labels(recoded, rows),
        numbering=_numbering(data, is_table=is_table),
        scope=scope,
        notes=data.notes,
    )


def _roles(dataset: Dataset) -> dict[Hashable, Role]:
    """Of the carried columns. The reader has found them all, but for that of a file's index."""
    known = dataset.source.get("roles", {})
    roles: dict[Hashable, Role] = {}
    for name, cells in dataset.data.carried.items():
        roles[name] = Role(known[name]) if name in known else _role_of_index(cells)
    return roles


def _role_of_index(cells: list[str]) -> Role:
    first_cells = cells[:_INSPECTED_CELLS]
    if role_by_form(first_cells) == Role.DATE:
        return Role.DATE
    return Role.COUNTER if all(map(str.isdecimal, first_cells)) else Role.IDENTIFIER


def _labels(dataset: Dataset, rows: Rows) -> pd.Series | None:
    data = dataset.data
    if data.labels is None:
        return None
    name = dataset.source.get("reading", {}).get("label_column") or "label"
    classes = np.array([*data.classes, None])  # a row without a label has -1
    return pd.Series(classes[data.labels[rows.index]], name=name)


def _numbering(data: Data, *, is_table: bool) -> str:
    if not is_table:
        return "Images count from 1, through the whole data set."
    if data.row_numbers is not None:
        return "Rows have the numbers that an editor or a spreadsheet shows."
    return "Rows of data count from 1, without any header."
