"""Selects the columns of a table that the flags, or a model, ask for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import check_width
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table


class Selection(NamedTuple):
    """Indices among a table's columns.

    Attributes:
        columns: Those that may be features.
        model_names: What a model calls `columns`. It is empty unless a model dictates them.
        categorical: Those of `columns` to read as categories.
        label: The column of class labels, if any.
        carried: Those to return as text.
    """

    columns: list[int]
    model_names: Sequence[str]
    categorical: list[int]
    label: int | None
    carried: list[int]


def select_columns(table: Table, settings: ReadSettings) -> Selection:
    label = None
    if settings.label_column and table.labels is None:
        label = table.locate(str(settings.label_column))
    carried = _carried_columns(table, settings)
    dropped = [table.locate(key) for key in settings.drop_columns if key not in table.dropped_names]

    excluded = {label, *dropped}
    index_columns = [column for column in table.index_columns if column not in excluded]
    excluded.update(index_columns)
    columns = [column for column in range(table.width) if column not in excluded]

    model_names = settings.wanted or _numbered_names(table, settings.prefix)
    if model_names:
        columns = _match_model(table, model_names, columns)
    elif settings.prefix:
        columns = [column for column in columns if column not in carried]
    if not columns:
        raise InputError("No columns are left to read.")
    check_width((len(columns),))

    unused_index = [column for column in index_columns if column not in columns]
    table.note_left_out("a row index", table.names_of(unused_index))
    categorical = _named_categorical(table, settings, model_names, columns)
    return Selection(columns, model_names, categorical, label, carried)


def _carried_columns(table: Table, settings: ReadSettings) -> list[int]:
    carried = [table.locate(key) for key in settings.keep_columns]
    if settings.shown_columns is not None:
        shown = [name for name in settings.shown_columns if name in table.names]
        carried += table.index_columns
        carried += [table.names.index(name) for name in shown]
    return carried


def _numbered_names(table: Table, prefix: str | None) -> list[str]:
    """For the prefix `z`: `z1`, `z2` and so on, as many as the table has such names."""
    if not prefix:
        return []
    count = sum(1 for name in table.names if re.fullmatch(rf"{prefix}[1-9][0-9]*", name))
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def _match_model(table: Table, model_names: Sequence[str], available: list[int]) -> list[int]:
    """Where a model's columns are: by name or, if one side has no names, by position."""
    # Our own CSV output puts a quote before a name like "=x", which is no part of the name.
    known = set(model_names)
    names = [name if name in known else name.removeprefix("'") for name in table.names]
    present = set(names)
    absent = [name for name in model_names if name not in present]
    if not absent:
        unquoted = Table(names)
        columns = [unquoted.locate(name) for name in model_names]
        unused = sorted(set(available) - set(columns))
        table.note_left_out("not used by the model", unquoted.names_of(unused))
        return columns

    model_has_names = not all(name.startswith("column_") for name in model_names)
    if table.header and model_has_names:
        raise InputError(f"The file lacks the model's columns {listed(absent)}.")
    if len(available) != len(model_names):
        raise InputError(
            f"The model takes {len(model_names)} columns, and the file has {len(available)}."
        )
    table.notes.append("There are no names to match, so the columns are taken in order.")
    return available


def _named_categorical(
    table: Table, settings: ReadSettings, model_names: Sequence[str], columns: list[int]
) -> list[int]:
    """The columns that `--categorical` names, by the model's names or by the table's."""
    if not settings.categorical or settings.categorical == "auto":
        return []
    model_columns = dict(zip(model_names, columns, strict=False))
    categorical = [
        model_columns[key] if key in model_columns else table.locate(key)
        for key in map(str, settings.categorical)
    ]
    if unread := table.names_of(sorted(set(categorical) - set(columns))):
        raise InputError(f"--categorical names {listed(unread)}, which is not read as a feature.")
    return categorical
