"""Checks the `given` argument of `sample`: the values that a user fixes in every row."""

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from tfnpca._columns.schema import CategoricalColumn
from tfnpca._core.errors import InputError
from tfnpca._core.names import CategoryIndex, listed
from tfnpca._model.model import Model


def given_cells(
    model: Model, given: Mapping[Any, object], names: Sequence[str] | None
) -> dict[int, float]:
    """Each given column's position, with its value as the model takes it.

    Args:
        model: The model to sample from.
        given: Numbers and categories, by their column's name or position.
        names: The columns' names, if they have any.
    """
    if not isinstance(given, Mapping):
        raise InputError(f"given must map columns to values, got a {type(given).__name__}.")
    if given and len(model.shape) != 1:
        raise InputError("Cells can be given only for a table, and this model is of images.")
    categorical = {}
    if model.schema:
        categorical = {column.column: column for column in model.schema.categorical}
    cells = {}
    for key, value in given.items():
        position = _position(key, list(names or ()), model.shape[0])
        if position in categorical:
            cells[position] = _category_index(key, value, categorical[position])
        else:
            cells[position] = _number(key, value)
    return cells


def _position(key: Hashable, names: list[str], count: int) -> int:
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, numbers.Integral) and -count <= int(key) < count:
        return int(key) % count
    choices = f"a position from 0 to {count - 1}"
    if names:
        choices += f", or a name: {listed(names)}"
    raise InputError(f"given has {key!r}, which is no column. Give {choices}.")


def _category_index(key: Hashable, value: object, column: CategoricalColumn) -> float:
    index = CategoryIndex(column.categories).find(value)
    if index < 0:
        known = listed(column.categories)
        raise InputError(f"Column {key!r} has no category {value!r}. It has {known}.")
    return index


def _number(key: Hashable, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"Column {key!r} must be given a finite number, not {value!r}.")
    return number
