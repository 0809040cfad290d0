"""Picks the columns of a DataFrame or an array that a model is fitted on."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tfnpca._columns.column import Column, Content, Name
from tfnpca._columns.dataframes import UserTable
from tfnpca._columns.roles import NONE, Role, names_the_rows
from tfnpca._core.errors import DataWarning, InputError
from tfnpca._core.names import listed

# `NeuralPCA`'s parameter: "auto", names and positions, a mask, or None.
CategoricalChoice: TypeAlias = str | Sequence[Name | bool] | None

# The roles that a model leaves out. Each reason follows the words "These columns".
_REASONS = {
    Role.IDENTIFIER: "look like IDs",
    Role.COUNTER: "count the rows",
    Role.DATE: "hold dates or times",
    Role.FREE_TEXT: "hold free text",
    Role.EMPTY: "have no known cell in the rows to fit",
}


class Selection(NamedTuple):
    """The columns to fit.

    Attributes:
        table: With only those columns.
        categorical: The positions in it of the categorical ones.
        left_out: The names of the columns that it lacks.
    """

    table: UserTable
    categorical: list[int]
    left_out: list[Name]


def select_columns(
    table: UserTable, categorical: CategoricalChoice, *, allow_missing: bool
) -> Selection:
    """Keeps the measurements and the categories. A `DataWarning` names the other columns.

    Raises:
        InputError: No column is left.
    """
    roles = _roles(table, categorical)
    if allow_missing and table.row_count > 1:  # a single row is refused later, as too few
        for j, column in enumerate(table.columns):
            if _is_empty(column, roles[j]):
                roles[j] = Role.EMPTY
    _report_left_out(table.names, roles)

    used = [j for j, role in enumerate(roles) if role not in _REASONS]
    return Selection(
        table=table.only(used),
        categorical=[place for place, j in enumerate(used) if roles[j] == Role.CATEGORY],
        left_out=[table.names[j] for j, role in enumerate(roles) if role in _REASONS],
    )


def _roles(table: UserTable, categorical: CategoricalChoice) -> list[Role]:
    if isinstance(categorical, str):
        return [column.role() for column in table.columns]
    roles = [Role.MEASUREMENT] * len(table.columns)
    if categorical is not None:
        for j in table.positions_of(categorical):
            counts = [count for text, count in table.columns[j].counts.items() if text != NONE]
            roles[j] = Role.IDENTIFIER if names_the_rows(counts) else Role.CATEGORY
    return roles


def _is_empty(column: Column, role: Role) -> bool:
    if role == Role.CATEGORY:
        return set(column.counts) == {NONE}
    return column.content is Content.NUMBERS and bool(np.isnan(column.numbers()).all())


def _report_left_out(names: list[Name], roles: list[Role]) -> None:
    is_any_left = any(role not in _REASONS for role in roles)
    for role, reason in _REASONS.items():
        with_role = [repr(name) for j, name in enumerate(names) if roles[j] == role]
        if not with_role:
            continue
        if not is_any_left:
            raise InputError(f"No column is left to fit. These {reason}: {listed(with_role)}.")
        message = f"These columns {reason}, so the model leaves them out: {listed(with_role)}."
        warnings.warn(message, DataWarning, stacklevel=3)
