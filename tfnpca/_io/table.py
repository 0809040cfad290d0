"""From the cells of any kind of table to a matrix, with an account of all that was left out."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.dataset import Data, number_labels
from tfnpca._rows import check_width, chunk_rows, spool


@dataclass(frozen=True)
class Reading:
    """The flags of the same names, and what a model asks of a table. None means to detect."""

    label_column: str | None = None  # a column is a name, or a number from 1 (-1 is last)
    drop_columns: Sequence[str] = ()
    missing: str = "error"
    header: str | None = None
    decimal: str | None = None
    keep_columns: Sequence[str] = ()
    wanted: Sequence[str] | None = None  # a model's columns: exactly these, in this order
    prefix: str | None = None  # if columns are named this and 1, 2 and so on, exactly those
    means: Sequence[float] | None = None  # for `wanted`, what fills a missing cell
    separator: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None


class Chunk(NamedTuple):
    """Consecutive rows of a table."""

    rows: np.ndarray  # their numbers, as the user's editor or spreadsheet shows them
    values: np.ndarray  # [rows, columns], NaN unless the cell is a number
    is_text: np.ndarray  # [rows, columns]; a cell that is neither is missing
    text: Callable[[int], list[str]]  # a column's cells; a missing one is empty


@dataclass
class Sheet:
    """A table that is open for reading. Its notes grow as its chunks are read."""

    names: list[str]
    chunks: Iterable[Chunk]
    has_header: bool = True
    array: np.ndarray | None = None  # the values, if they are already in one
    notes: list[str] = field(default_factory=list)
    index_columns: Sequence[int] = ()  # these only number the rows

    def locate(self, key: str) -> int:
        names, count = self.names, len(self.names)
        number = int(key) if key.removeprefix("-").isdecimal() else 0
        place = (number - (number > 0)) % count if 1 <= abs(number) <= count else None
        if names.count(key) > 1:
            raise InputError(f"Several columns are named {key!r}. Give the column's number.")
        if key in names and place is not None and names[place] != key:
            other = (
                f"For column number {key}, which is named {names[place]!r}, pass {place - count}"
            )
            self.notes.append(f"Took {key!r} as a column's name. {other}.")
        if (place := names.index(key) if key in names else place) is None:
            choice = f"a number from 1 to {count}, or a name: {listed(names)}"
            raise InputError(f"There is no column {key!r}. Give {choice}.")
        return place

    def left_out(self, reason: str, names: Sequence[str]) -> None:
        if names:
            self.notes.append(f"Left out as {reason}: {listed(names, 50)}.")


def unnamed(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]


def listed(names: Sequence[object] | np.ndarray, limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def plain(cell: object) -> str:
    """A typed cell as a label: 5.0 and 5 are the same class."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def _match(sheet: Sheet, wanted: Sequence[str], free: list[int]) -> list[int]:
    """Where a model's columns are: by name or, where one side has no names, by position."""
    # The quote is the guard that our own CSV output puts before a name like "=x".
    names = [n[1:] if n.startswith("'") and n not in wanted else n for n in sheet.names]
    if not (absent := [name for name in wanted if name not in names]):
        _refuse_repeats([name for name in names if name in wanted])
        found = [names.index(name) for name in wanted]
        sheet.left_out("not used by the model", [names[i] for i in free if i not in found])
        return found
    if sheet.has_header and not all(name.startswith("column_") for name in wanted):
        raise InputError(f"The file lacks the model's columns {listed(absent)}.")
    if len(free) != len(wanted):
        raise InputError(f"The model takes {len(wanted)} columns, and the file has {len(free)}.")
    sheet.notes.append("There are no names to match, so the columns are taken in order.")
    return free


def _refuse_repeats(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Several columns are named {twice!r}. Rename one, or drop it by number.")


class _Tally:
    """How many numbers and texts each column holds, and its first cell that is no finite number."""

    def __init__(self, sheet: Sheet, columns: list[int], as_text: list[int]) -> None:
        self.sheet, self.columns = sheet, columns
        self.numbers, self.texts = np.zeros((2, len(columns)), int)
        self.first: dict[int, tuple[int, str, str]] = {}
        self.rows: list[Sequence[int]] = []
        self.cells: dict[int, list[str]] = {i: [] for i in as_text}

    def values(self) -> Iterator[np.ndarray]:
        seen: dict[str, str] = {}  # one string for each label, not one for each row
        for rows, values, is_text, text in self.sheet.chunks:
            values, is_text = values[:, self.columns], is_text[:, self.columns]
            span = range(rows[0], rows[-1] + 1)  # takes no room, and most chunks skip no row
            self.rows.append(span if len(span) == len(rows) else rows.tolist())
            self.numbers += np.isfinite(values).sum(axis=0)
            self.texts += is_text.sum(axis=0)
            odd = is_text | np.isinf(values)
            for j in set(np.flatnonzero(odd.any(axis=0)).tolist()) - set(self.first):
                i = int(odd[:, j].argmax())
                fault = "is not a number" if is_text[i, j] else "is not finite"
                self.first[j] = int(rows[i]), text(self.columns[j])[i], fault
            for i, cells in self.cells.items():
                cells += [seen.setdefault(cell, cell) for cell in text(i)]
            yield values

    def numeric(self, strict: bool) -> dict[int, str]:
        """Leaves out text and empty columns, and refuses a column of numbers with text in it."""
        kept, sheet = {j: self.sheet.names[i] for j, i in enumerate(self.columns)}, self.sheet
        if not strict:
            text = np.flatnonzero(self.texts > self.numbers).tolist()
            shown = [f"{kept.pop(j)} (such as {self.first[j][1][:30]!r})" for j in text]
            sheet.left_out("text", shown)
            empty = [j for j in kept if not self.numbers[j] and j not in self.first]
            sheet.left_out("empty", [kept.pop(j) for j in empty])
        if faults := [(*self.first[j], name) for j, name in kept.items() if j in self.first]:
            row, cell, fault, name = min(faults, key=lambda found: found[0])
            advice = "" if strict else ", or leave the column out with --drop-columns"
            advice += ". For a number, name its mark with --decimal" * bool(re.search(r"\d,", cell))
            raise InputError(f"Row {row}, column {name}: {cell!r} {fault}. Mend the cell{advice}.")
        if not kept:
            raise InputError(f"No column holds numbers. {' '.join(sheet.notes)}")
        _refuse_repeats(list(kept.values()))
        return kept


def read_sheet(sheet: Sheet, reading: Reading) -> Data:
    label = [sheet.locate(reading.label_column)] if reading.label_column else []
    carried = [sheet.locate(key) for key in reading.keep_columns]
    taken = {*label, *map(sheet.locate, reading.drop_columns)}
    index = [i for i in sheet.index_columns if i not in taken]
    columns = [i for i in range(len(sheet.names)) if i not in taken and i not in index]
    codes = [n for n in sheet.names if re.fullmatch(rf"{reading.prefix}[1-9][0-9]*", n)]
    if wanted := reading.wanted or [f"{reading.prefix}{i + 1}" for i in range(len(codes))]:
        columns = _match(sheet, wanted, columns)
    elif reading.prefix:
        columns = [i for i in columns if i not in carried]
    if not columns:
        raise InputError("No columns are left to read.")
    check_width((len(columns),))
    sheet.left_out("a row index", [sheet.names[i] for i in index if i not in columns])
    tally = _Tally(sheet, columns, label + carried)
    if sheet.array is not None and columns == list(range(len(sheet.names))):
        matrix = sheet.array[: sum(map(len, tally.values()))]
    else:
        matrix = spool(tally.values())
    kept, cells, rows = tally.numeric(strict=bool(wanted)), tally.cells, None
    matrix, whole = _without_gaps(matrix, kept, tally, reading)
    if whole is not None:
        cells = {i: np.array(column, object)[whole].tolist() for i, column in cells.items()}
        rows = np.concatenate(tally.rows)[whole]
    labels, classes = number_labels(cells[label[0]]) if label else (None, [])
    along = {sheet.names[i]: cells[i] for i in carried}
    return Data(matrix, list(kept.values()), labels, classes, along, rows, sheet.notes)


def _without_gaps(
    matrix: np.ndarray, kept: dict[int, str], tally: _Tally, reading: Reading
) -> tuple[np.ndarray, np.ndarray | None]:
    """The kept columns with no missing cell and, if rows were dropped, which are left."""
    size, counts = min(chunk_rows(len(kept)), 4096), tally.numbers[list(kept)]

    def parts() -> Iterator[np.ndarray]:
        return (matrix[i : i + size].take(list(kept), 1) for i in range(0, len(matrix), size))

    if not (count := len(matrix) * len(kept) - int(counts.sum())):
        return matrix if len(kept) == matrix.shape[1] else spool(parts()), None
    if reading.missing == "mean":
        means = reading.means or sum(np.nansum(part, 0, np.float64) for part in parts()) / counts
        tally.sheet.notes.append(f"Filled {count:,} missing cells with their columns' means.")
        return spool(np.where(np.isnan(part), np.asarray(means), part) for part in parts()), None
    whole = np.concatenate([~np.isnan(part).any(axis=1) for part in parts()])
    gaps = np.concatenate(tally.rows)[~whole]
    if reading.missing == "error":
        name = next(name for j, name in kept.items() if np.isnan(matrix[whole.argmin(), j]))
        fault = f"Row {gaps[0]}, column {name}: the cell is missing ({count:,} in all)."
        raise InputError(f"{fault} Use --missing=drop or --missing=mean.")
    if not whole.any():
        raise InputError("Every row has a missing cell. Use --missing=mean, or drop some columns.")
    tally.sheet.notes.append(f"Dropped {len(gaps):,} rows with missing cells: {listed(gaps)}.")
    return spool(part[~np.isnan(part).any(axis=1)] for part in parts()), whole
