"""A table of any format that is open for reading, and which of its columns to read."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import check_width
from tfnpca._io.settings import ReadSettings


class Chunk(NamedTuple):
    """Consecutive rows of a table."""

    rows: np.ndarray  # their numbers, as the user's editor or spreadsheet shows them
    values: np.ndarray  # [rows, columns], NaN unless the cell is a number
    is_text: np.ndarray  # [rows, columns]; a cell that is neither is missing
    text: Callable[[int], list[str]]  # a column's cells; a missing one is empty
    stored: Callable[[int], Any]  # a column as the file holds it: an Arrow array, or a list

    def only(self, keep: np.ndarray) -> "Chunk":
        """The rows that the mask `keep` marks."""
        if keep.all():
            return self

        def text(j: int) -> list[str]:
            return list(compress(self.text(j), keep))

        def stored(j: int) -> Any:
            cells = self.stored(j)
            return list(compress(cells, keep)) if isinstance(cells, list) else cells.filter(keep)

        return Chunk(self.rows[keep], self.values[keep], self.is_text[keep], text, stored)


# One pass over a table. The columns that it is given keep their spelling, even if they are numbers.
Chunks = Callable[[Collection[int]], Iterable[Chunk]]


@dataclass
class Table:
    """A table that is open for reading. Its notes grow as its chunks are read."""

    names: list[str]
    chunks: Chunks = lambda spelled: ()
    notes: list[str] = field(default_factory=list)
    header: list[str] | None = None  # the names as the file has them, if it has any
    array: np.ndarray | None = None  # the values, if they are already in one
    index_columns: Sequence[int] = ()  # these only name or number the rows
    declared: dict[int, bool] = field(default_factory=dict)  # whether a column's type is a category
    labels: list[str] | None = None  # the rows' classes, if they are kept beside the table
    gone: Collection[str] = ()  # names in `drop_columns` that were dropped on opening
    schema: Any = None  # of a Parquet file
    separator: str | None = None  # of a text file
    decimal: str | None = None

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[name].append(place)
        return places

    def locate(self, key: str) -> int:
        names, count, named = self.names, len(self.names), self._places.get(key, [])
        number = int(key) if key.removeprefix("-").isdecimal() else 0
        place = (number - (number > 0)) % count if 1 <= abs(number) <= count else None
        if len(named) > 1:
            raise InputError(f"Several columns are named {key!r}. Give the column's number.")
        if named and place is not None and names[place] != key:
            other = f"number {key}, named {names[place]!r}, pass {place - count}"
            self.notes.append(f"Took {key!r} as a column's name. For column {other}.")
        if (place := named[0] if named else place) is None:
            choice = f"a number from 1 to {count}, or a name: {listed(names)}"
            raise InputError(f"There is no column {key!r}. Give {choice}.")
        return place

    def ask(self, doubt: str, advice: str, *, settled: bool) -> None:
        """Stops with a question. If the user has `settled` such questions, it is only a note."""
        if not settled:
            raise InputError(f"{doubt} {advice}")
        if (note := f"{doubt} It is read as data.") not in self.notes:
            self.notes.append(note)

    def left_out(self, reason: str, names: Sequence[str], advice: str = "") -> None:
        note = f"Left out as {reason}: {listed(names, 50)}. {advice}".strip()
        if names and note not in self.notes:  # a second pass finds the same
            self.notes.append(note)


class Choice(NamedTuple):
    """Places in a sheet."""

    columns: list[int]  # the features
    wanted: Sequence[str]  # their names, if a model dictates them
    categorical: list[int]  # those that were named as holding labels
    label: int | None
    carried: list[int]


def _match(sheet: Table, wanted: Sequence[str], free: list[int]) -> list[int]:
    """Where a model's columns are: by name or, where one side has no names, by position."""
    # The quote is the guard that our own CSV output puts before a name like "=x".
    asked = set(wanted)
    names = [n[1:] if n.startswith("'") and n not in asked else n for n in sheet.names]
    present = set(names)
    if not (absent := [name for name in wanted if name not in present]):
        found = list(map(Table(names).locate, wanted))
        sheet.left_out("not used by the model", [names[i] for i in sorted({*free} - {*found})])
        return found
    if sheet.header and not all(name.startswith("column_") for name in wanted):
        raise InputError(f"The file lacks the model's columns {listed(absent)}.")
    if len(free) != len(wanted):
        raise InputError(f"The model takes {len(wanted)} columns, and the file has {len(free)}.")
    sheet.notes.append("There are no names to match, so the columns are taken in order.")
    return free


def choose(sheet: Table, reading: ReadSettings) -> Choice:
    inside = reading.label_column and sheet.labels is None
    label = sheet.locate(str(reading.label_column)) if inside else None
    carried = [sheet.locate(key) for key in reading.keep_columns]
    if reading.shown_columns is not None:
        shown = (name for name in reading.shown_columns if name in sheet.names)
        carried += [*sheet.index_columns, *map(sheet.names.index, shown)]
    taken = {label, *(sheet.locate(key) for key in reading.drop_columns if key not in sheet.gone)}
    index = [i for i in sheet.index_columns if i not in taken]
    columns = [i for i in range(len(sheet.names)) if i not in taken and i not in index]
    codes = [n for n in sheet.names if re.fullmatch(rf"{reading.prefix}[1-9][0-9]*", n)]
    codes = [f"{reading.prefix}{i + 1}" for i in range(len(codes))] if reading.prefix else []
    if wanted := reading.wanted or codes:
        columns = _match(sheet, wanted, columns)
    elif reading.prefix:
        columns = [i for i in columns if i not in carried]
    if not columns:
        raise InputError("No columns are left to read.")
    check_width((len(columns),))
    sheet.left_out("a row index", [sheet.names[i] for i in index if i not in columns])
    keys = map(str, () if reading.categorical == "auto" else reading.categorical or ())
    places = dict(zip(wanted, columns, strict=False))
    categorical = [places[key] if key in places else sheet.locate(key) for key in keys]
    if unread := [sheet.names[i] for i in sorted({*categorical} - {*columns})]:
        raise InputError(f"--categorical names {listed(unread)}, which is not read as a feature.")
    return Choice(columns, wanted, categorical, label, carried)
