"""From the cells of any kind of table to a matrix, with an account of all that was left out."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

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
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    array: np.ndarray | None = None  # the values, if they are already in one
    index_columns: Sequence[int] = ()  # these only number the rows

    def locate(self, key: str) -> int:
        names, count = self.names, len(self.names)
        number = int(key) if key.removeprefix("-").isdecimal() else 0
        place = (number - (number > 0)) % count if 1 <= abs(number) <= count else None
        if names.count(key) > 1:
            raise InputError(f"Several columns are named {key!r}. Give the column's number.")
        if key in names and place is not None and names[place] != key:
            other = f"number {key}, named {names[place]!r}, pass {place - count}"
            self.notes.append(f"Took {key!r} as a column's name. For column {other}.")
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
        found = list(map(Sheet(names, ()).locate, wanted))
        sheet.left_out("not used by the model", [names[i] for i in free if i not in found])
        return found
    if sheet.has_header and not all(name.startswith("column_") for name in wanted):
        raise InputError(f"The file lacks the model's columns {listed(absent)}.")
    if len(free) != len(wanted):
        raise InputError(f"The model takes {len(wanted)} columns, and the file has {len(free)}.")
    sheet.notes.append("There are no names to match, so the columns are taken in order.")
    return free


class _Read(NamedTuple):
    matrix: np.ndarray
    kept: dict[int, str]  # the names of its columns that hold numbers
    counts: np.ndarray  # how many each of these holds
    rows: list[range | np.ndarray]


def _numbers(sheet: Sheet, columns: list[int], cells: dict[int, list[str]], strict: bool) -> _Read:
    """One pass, which also fills `cells`. Unless `strict`, it leaves out text and empty columns."""
    (numbers, texts), row_numbers = np.zeros((2, len(columns)), int), list[Any]()
    first: dict[int, tuple[int, str, str]] = {}  # each column's first text or infinity

    def parts() -> Iterator[np.ndarray]:
        for rows, values, is_text, text in sheet.chunks:
            values, is_text = values[:, columns], is_text[:, columns]
            span = range(rows[0], rows[-1] + 1)  # takes no room, and most chunks skip no row
            row_numbers.append(span if len(span) == len(rows) else rows.astype(np.int32))
            numbers[:] += np.isfinite(values).sum(axis=0)
            texts[:] += is_text.sum(axis=0)
            odd = is_text | np.isinf(values)
            for j in set(np.flatnonzero(odd.any(axis=0)).tolist()) - set(first):
                i = odd[:, j].argmax()
                first[j] = rows[i], text(columns[j])[i], "a number" if is_text[i, j] else "finite"
            for j, column in cells.items():
                column += map(sys.intern, text(j))  # one string for each label, not for each row
            yield values

    if sheet.array is not None and columns == list(range(len(sheet.names))):
        matrix = sheet.array[: sum(map(len, parts()))]
    else:
        matrix = spool(parts())
    kept = {j: sheet.names[i] for j, i in enumerate(columns)}
    if not strict:
        text = np.flatnonzero(texts > numbers).tolist()
        sheet.left_out("text", [f"{kept.pop(j)} (such as {first[j][1][:30]!r})" for j in text])
        sheet.left_out("empty", [kept.pop(j) for j in list(kept) if not numbers[j] + (j in first)])
    if faults := sorted((first[j][0], j) for j in kept if j in first):
        row, cell, kind = first[j := faults[0][1]]
        advice = "" if strict else ", or leave the column out with --drop-columns"
        advice += ". If it is a number, use --decimal" * bool(re.search(r"\d,\d", cell))
        raise InputError(f"Row {row}, column {kept[j]}: {cell!r} is not {kind}. Mend it{advice}.")
    if not kept:
        raise InputError(f"No column holds numbers. {' '.join(sheet.notes)}")
    if twice := [name for name, count in Counter(kept.values()).items() if count > 1]:
        raise InputError(f"Several columns are named {twice[0]!r}. Rename or drop one, by number.")
    return _Read(matrix, kept, numbers[list(kept)], row_numbers)


def read_sheet(sheet: Sheet, reading: Reading) -> Data:
    label = [sheet.locate(reading.label_column)] if reading.label_column else []
    carried = [sheet.locate(key) for key in reading.keep_columns]
    taken = {*label, *map(sheet.locate, reading.drop_columns)}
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
    cells: dict[int, list[str]] = {i: [] for i in label + carried}
    read = _numbers(sheet, columns, cells, strict=bool(wanted))
    matrix, whole = _without_gaps(read, reading, sheet.notes)
    rows = None if whole is None else np.concatenate(read.rows)[whole]
    cells = cells if whole is None else {i: list(compress(c, whole)) for i, c in cells.items()}
    labels, classes = number_labels(cells[label[0]]) if label else (None, [])
    along = {sheet.names[i]: cells[i] for i in carried}
    return Data(matrix, list(read.kept.values()), labels, classes, along, rows, sheet.notes)


def _without_gaps(read: _Read, reading: Reading, notes: list[str]) -> tuple[np.ndarray, Any]:
    """The kept columns with no missing cell, and a mask of the rows left if any were dropped."""
    matrix, kept, counts, rows = read
    size = min(chunk_rows(len(kept)), 4096)

    def parts() -> Iterator[np.ndarray]:
        full = (np.asarray(matrix[i : i + size]) for i in range(0, len(matrix), size))
        return full if len(kept) == matrix.shape[1] else (x.take(list(kept), 1) for x in full)

    if not (count := len(matrix) * len(kept) - int(counts.sum())):
        return matrix if len(kept) == matrix.shape[1] else spool(parts()), None
    if reading.missing == "mean":
        means = reading.means or sum(np.nansum(part, 0, np.float64) for part in parts()) / counts
        notes.append(f"Filled {count:,} missing cells with their columns' means.")
        return spool(np.where(np.isnan(part), np.asarray(means), part) for part in parts()), None
    whole = np.concatenate([~np.isnan(part).any(axis=1) for part in parts()])
    gaps = np.concatenate(rows)[~whole]
    if reading.missing == "error":
        name = next(name for j, name in kept.items() if np.isnan(matrix[whole.argmin(), j]))
        fault = f"Row {gaps[0]}, column {name}: the cell is missing ({count:,} in all)."
        raise InputError(f"{fault} Use --missing=drop or --missing=mean.")
    if not whole.any():
        raise InputError("Every row has a missing cell. Use --missing=mean, or drop some columns.")
    notes.append(f"Dropped {len(gaps):,} rows with missing cells: {listed(gaps)}.")
    return spool(part[~np.isnan(part).any(axis=1)] for part in parts()), whole
