"""From the cells of any kind of table to a matrix, with an account of all that was left out."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.dataset import Data, number_labels
from tfnpca._rows import Rows, check_width, spool


@dataclass(frozen=True)
class Reading:
    """How to read a table. A column is given by its name, or by its number from 1 (-1 is last).

    Attributes:
        label_column: Becomes the labels, and no feature.
        drop_columns: Are left out.
        missing: `error`, `drop` (the row) or `mean` (of the column).
        header: `yes`, `no`, or None to detect.
        decimal: `point`, `comma`, or None to detect.
        keep_columns: Are carried along as text.
        wanted: A model's columns: exactly these are read, in this order.
        prefix: If columns are named this and 1, 2 and so on, exactly those are read, in order.
        means: For `wanted`, the values that fill missing cells.
    """

    label_column: str | None = None
    drop_columns: Sequence[str] = ()
    missing: str = "error"
    header: str | None = None
    decimal: str | None = None
    keep_columns: Sequence[str] = ()
    wanted: Sequence[str] | None = None
    prefix: str | None = None
    means: Sequence[float] | None = None


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table.

    Attributes:
        row_numbers: As the user's editor or spreadsheet shows them.
        numbers: For column indices, their values (NaN unless a number) and where they hold text.
        text: For a column index, its cells as text; a missing cell is empty.
    """

    row_numbers: np.ndarray
    numbers: Callable[[list[int]], tuple[np.ndarray, np.ndarray]]
    text: Callable[[int], list[str]]


@dataclass
class Sheet:
    """A table that is open for reading.

    `array` is its values, if they are already in one. `index_columns` only number its rows.
    """

    names: list[str]
    chunks: Iterable[Chunk]
    has_header: bool = True
    array: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    index_columns: list[int] = field(default_factory=list)


def unnamed(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]


def listed(names: Sequence[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _locate(key: str, names: list[str]) -> int:
    if names.count(key) > 1:
        raise InputError(f"Several columns are named {key!r}. Give the column's number instead.")
    if key in names:
        return names.index(key)
    if key.removeprefix("-").isdecimal() and 1 <= abs(int(key)) <= len(names):
        return int(key) - 1 if int(key) > 0 else len(names) + int(key)
    raise InputError(
        f"There is no column {key!r}. Give a number from 1 to {len(names)}, or a name: "
        f"{listed(names)}."
    )


def _match(sheet: Sheet, wanted: list[str], free: list[int]) -> list[int]:
    """Where a model's columns are: by name or, where one side has no names, by position."""
    # The quote is the guard that our own CSV output puts before a name like "=x".
    names = [n[1:] if n not in wanted and n.startswith("'") else n for n in sheet.names]
    absent = [name for name in wanted if name not in names]
    if not absent:
        found = [_locate(name, names) for name in wanted]
        others = [names[i] for i in sorted(set(free) - set(found))]
        if others:
            sheet.notes.append(f"Not used by the model: {listed(others)}.")
        return found
    nameless = not sheet.has_header or all(name.startswith("column_") for name in wanted)
    if nameless and len(free) == len(wanted):
        sheet.notes.append("There are no names to match, so the columns are taken in order.")
        return free
    if nameless:
        raise InputError(f"The model takes {len(wanted)} columns, and the file has {len(free)}.")
    raise InputError(f"The file lacks the model's columns {listed(absent)}.")


def _numbered(prefix: str | None, names: list[str]) -> list[str]:
    if prefix is None:
        return []
    count = sum(bool(re.fullmatch(rf"{prefix}[1-9][0-9]*", name)) for name in names)
    return [f"{prefix}{i + 1}" for i in range(count)]


class _Tally:
    """What kinds of cell each column holds, and the first of each awkward kind."""

    def __init__(self, columns: list[int]) -> None:
        self.columns = columns
        self.numbers, self.texts = np.zeros((2, len(columns)), int)
        self.totals = np.zeros(len(columns))
        self.first: dict[str, dict[int, tuple[int, str]]] = {"text": {}, "gap": {}, "infinite": {}}
        self.row_numbers: list[np.ndarray] = []

    def add(self, chunk: Chunk) -> np.ndarray:
        values, is_text = chunk.numbers(self.columns)
        finite = np.isfinite(values)
        self.row_numbers.append(chunk.row_numbers.astype(np.int32))
        self.numbers += finite.sum(axis=0)
        self.texts += is_text.sum(axis=0)
        self.totals += np.sum(values, axis=0, where=finite, dtype=np.float64)
        if not finite.all():
            gaps = np.isnan(values) & ~is_text
            for kind, mask in (("text", is_text), ("gap", gaps), ("infinite", np.isinf(values))):
                for j in set(np.flatnonzero(mask.any(axis=0)).tolist()) - set(self.first[kind]):
                    i = int(mask[:, j].argmax())
                    self.first[kind][j] = int(chunk.row_numbers[i]), chunk.text(self.columns[j])[i]
        return values

    def earliest(self, kind: str, among: list[int]) -> tuple[int, int, str] | None:
        found = self.first[kind]
        return min(((found[j][0], j, found[j][1]) for j in among if j in found), default=None)


def _numeric_columns(tally: _Tally, names: list[str], sheet: Sheet, strict: bool) -> list[int]:
    """Leaves out the text and empty columns, and refuses a column of numbers with text in it."""
    everything = list(range(len(names)))
    text = [j for j in everything if tally.texts[j] > tally.numbers[j] and not strict]
    empty = [j for j in everything if not tally.texts[j] + tally.numbers[j] and not strict]
    kept = sorted(set(everything) - {*text, *empty})
    for kind, what in (("text", "is not a number"), ("infinite", "is not finite")):
        if cell := tally.earliest(kind, kept):
            row, j, value = cell
            raise InputError(
                f"Row {row}, column {names[j]}: {value!r} {what}. Mend or empty the cell"
                + ("." if strict else ", or leave the column out with --drop-columns.")
            )
    if text:
        shown = [f"{names[j]} (such as {tally.first['text'][j][1][:20]!r})" for j in text]
        sheet.notes.append(f"Left out as text: {listed(shown, 50)}.")
    if empty:
        sheet.notes.append(f"Left out as empty: {listed([names[j] for j in empty], 50)}.")
    if not kept:
        raise InputError(f"No column holds numbers. {' '.join(sheet.notes)}")
    return kept


def read_sheet(sheet: Sheet, reading: Reading) -> Data:
    label = [_locate(reading.label_column, sheet.names)] if reading.label_column else []
    carried = [_locate(key, sheet.names) for key in reading.keep_columns]
    taken = {*label, *(_locate(key, sheet.names) for key in reading.drop_columns)}
    if index := [i for i in sheet.index_columns if i not in taken]:
        sheet.notes.append(f"Left out as a row index: {listed([sheet.names[i] for i in index])}.")
    columns = [i for i in range(len(sheet.names)) if i not in taken and i not in index]
    wanted = reading.wanted or _numbered(reading.prefix, sheet.names)
    if wanted:
        columns = _match(sheet, list(wanted), columns)
    elif reading.prefix:
        columns = [i for i in columns if i not in carried]
    if not columns:
        raise InputError("No columns are left to read.")
    check_width((len(columns),))
    names, tally = [sheet.names[i] for i in columns], _Tally(columns)
    texts: dict[int, list[str]] = {i: [] for i in (*label, *carried)}

    def values() -> Iterator[np.ndarray]:
        seen: dict[str, str] = {}  # one string for each label, not one for each row
        for chunk in sheet.chunks:
            for i, cells in texts.items():
                cells += [seen.setdefault(cell, cell) for cell in chunk.text(i)]
            yield tally.add(chunk)

    if sheet.array is not None and len(sheet.array) and columns == list(range(len(sheet.names))):
        matrix = sheet.array
        for _ in values():
            pass
    else:
        matrix = spool(values())
    kept = _numeric_columns(tally, names, sheet, strict=bool(wanted))
    names = [names[j] for j in kept]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Several columns are named {twice!r}. Rename one, or drop it by number.")
    matrix, whole = _without_gaps(matrix, kept, tally, sheet, reading)
    if whole is not None:
        texts = {i: [c for c, keep in zip(t, whole, strict=True) if keep] for i, t in texts.items()}
    labels, classes = number_labels(texts[label[0]]) if label else (None, [])
    rows = None if whole is None else np.concatenate(tally.row_numbers)[whole]
    along = {sheet.names[i]: texts[i] for i in carried}
    return Data(matrix, names, labels, classes, along, rows, sheet.notes)


def _without_gaps(
    matrix: np.ndarray, kept: list[int], tally: _Tally, sheet: Sheet, reading: Reading
) -> tuple[np.ndarray, np.ndarray | None]:
    """The kept columns with no missing cell and, if rows were dropped, which are left."""
    gap = tally.earliest("gap", kept)
    parts = (chunk[:, kept] for chunk in Rows.of(matrix).chunks())
    if gap is None:
        return matrix if len(kept) == matrix.shape[1] else spool(parts), None
    count = len(matrix) * len(kept) - int(tally.numbers[kept].sum())
    if reading.missing == "mean":
        means = reading.means or tally.totals[kept] / tally.numbers[kept]
        sheet.notes.append(f"Filled {count:,} missing cells with their columns' means.")
        return spool(np.where(np.isnan(part), np.asarray(means), part) for part in parts), None
    if reading.missing == "error":
        raise InputError(
            f"Row {gap[0]}, column {sheet.names[tally.columns[gap[1]]]}: the cell is missing "
            f"({count:,} in all). Use --missing=drop or --missing=mean."
        )
    whole = np.concatenate([~np.isnan(part).any(axis=1) for part in parts])
    if not whole.any():
        raise InputError("Every row has a missing cell. Use --missing=mean, or drop some columns.")
    dropped = [str(row) for row in np.concatenate(tally.row_numbers)[~whole]]
    sheet.notes.append(f"Dropped {len(dropped):,} rows with missing cells: {listed(dropped)}.")
    return spool(part[:, kept] for part in Rows(matrix, np.flatnonzero(whole)).chunks()), whole


def plain(value: float) -> str:
    """A number as a label: 5.0 and 5 are the same class."""
    return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
