"""The cells that a user fixes in every sample."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from tfnpca._columns.schema import CategoricalColumn
from tfnpca._core.errors import InputError
from tfnpca._core.names import CategoryIndex, listed
from tfnpca._model.model import Model


def given_cells(
    model: Model, given: Mapping[Any, Any], names: Sequence[str] | None
) -> dict[int, float]:
    """By position, and with each category's index. `given` is by a column's name or position."""
    if not isinstance(given, Mapping):
        raise InputError(f"given must map columns to values, got a {type(given).__name__}.")
    if given and len(model.shape) != 1:
        raise InputError("Cells can be given only for a table, and this model is of images.")
    categorical = {one.column: one for one in model.schema.categorical} if model.schema else {}
    cells = {}
    for key, value in given.items():
        column = _position(key, list(names or ()), model.shape[0])
        is_category = column in categorical
        cells[column] = (
            _index(key, value, categorical[column]) if is_category else _number(key, value)
        )
    return cells


def _position(key: Any, names: list[str], count: int) -> int:
    if key in names:
        return names.index(key)
    if isinstance(key, numbers.Integral) and -count <= int(key) < count:
        return int(key) % count
    choice = f"a position from 0 to {count - 1}" + f", or a name: {listed(names)}" * bool(names)
    raise InputError(f"given has {key!r}, which is no column. Give {choice}.")


def _index(key: Any, value: Any, column: CategoricalColumn) -> float:
    index = CategoryIndex(column.categories).find(value)
    if index < 0:
        known = listed(column.categories)
        raise InputError(f"Column {key!r} has no category {value!r}. It has {known}.")
    return index


def _number(key: Any, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"Column {key!r} must be given a finite number, not {value!r}.")
    return number
