"""From the cells of any kind of table to a matrix, with an account of all that was left out."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from tfnpca._columns.roles import (
    NO_VALUE,
    NONE,
    Profile,
    Role,
    is_mostly_blank,
    names_the_rows,
    role_by_form,
    role_of_text,
    roles_of_numbers,
)
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain
from tfnpca._core.rows import Rows, chunk_rows, spool
from tfnpca._io.categories import Coder, find_label_columns, in_natural_order, look_alike
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.missing import sentinels
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Choice, Chunk, Table, choose

NO_WHOLE_ROW = (
    "Every row has a missing cell. Use --missing=impute or --missing=mean, or drop some columns."
)
_TELLING_ROWS = 1_000  # of a column tell its role
_MARKED = re.compile(r"([<>~$€£¥]?) *(?:[-+−]?[0-9][0-9.,]*|:) *([^\d\s.,:][^\d\s,]{0,3})?")


@dataclass
class _Scan:
    """What one pass finds. Its columns are the chosen ones, in their order."""

    names: list[str]
    coders: dict[int, Coder]  # for the columns of labels
    numbers: np.ndarray  # how many finite numbers, or labels, each column holds
    texts: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rows: list[range | np.ndarray] = field(default_factory=list)  # their numbers in the file
    faults: dict[int, tuple[int, str]] = field(default_factory=dict)  # the first text or infinity
    examples: dict[int, list[str]] = field(default_factory=dict)  # some cells that are such

    def add(self, chunk: Chunk, places: list[int]) -> np.ndarray:
        """The chunk's values in the columns at `places`."""
        values, is_text = chunk.values, chunk.is_text
        if self.coders or places != list(range(values.shape[1])):
            values, is_text = values[:, places], is_text[:, places]
        if self.coders:
            values = values.astype(float, copy=False)
        for j, coder in self.coders.items():
            values[:, j] = coder(chunk.text(places[j]))
            is_text[:, j] = False
        span = range(chunk.rows[0], chunk.rows[-1] + 1)  # takes no room, and most skip no row
        self.rows.append(span if len(span) == len(chunk.rows) else chunk.rows.astype(np.int32))
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.low = np.fmin(self.low, low)
        self.high = np.fmax(self.high, high)
        self.numbers += np.count_nonzero(np.isfinite(values), axis=0)
        has_text = is_text.any(axis=0)
        self.texts[has_text] += is_text[:, has_text].sum(axis=0)
        for j in np.flatnonzero(has_text | np.isinf(low) | np.isinf(high)).tolist():
            examples = self.examples.setdefault(j, [])
            if len(examples) < _TELLING_ROWS:
                odd = np.flatnonzero(is_text[:, j] | np.isinf(values[:, j]))[:_TELLING_ROWS]
                cells = chunk.text(places[j])
                examples += [cells[i] for i in odd.tolist()]
                kind = "a number" if is_text[odd[0], j] else "finite"
                self.faults.setdefault(j, (chunk.rows[odd[0]], kind))
        return values


def missing_cell(row: int, name: str, count: int, *, labels: bool = False) -> InputError:
    options = "--missing=drop" + ", --missing=mean" * (not labels) + " or --missing=impute"
    fault = f"Row {row}, column {name}: the cell is missing ({count:,} in all)."
    return InputError(f"{fault} Use {options}.")


def _one_pass(
    sheet: Table, choice: Choice, cells: dict[int, list[str]]
) -> tuple[np.ndarray, _Scan]:
    """The chosen columns as numbers. It also fills `cells`, with the text of those columns."""
    places = choice.columns
    labelled = set(choice.categorical)
    scan = _Scan(
        names=[sheet.names[i] for i in places],
        coders={j: Coder() for j, i in enumerate(places) if i in labelled},
        numbers=np.zeros(len(places), int),
        texts=np.zeros(len(places), int),
        low=np.full(len(places), np.nan),
        high=np.full(len(places), np.nan),
    )

    def parts() -> Iterator[np.ndarray]:
        for chunk in sheet.chunks({*cells, *labelled}):
            for i, column in cells.items():
                column += map(sys.intern, chunk.text(i))  # one string for each label, not row
            yield scan.add(chunk, places)

    if sheet.array is not None and not labelled and places == list(range(len(sheet.names))):
        return sheet.array[: sum(map(len, parts()))], scan
    return spool(parts()), scan


def _roles(
    matrix: np.ndarray, scan: _Scan, sheet: Table, choice: Choice, reading: ReadSettings
) -> list[Role]:
    """Of each column. A model's columns, and those that the user names, are what they say."""
    given = [
        Role.CATEGORY if j in scan.coders else Role.MEASUREMENT for j in range(len(scan.names))
    ]
    if choice.wanted:
        return given
    uses_all = list(reading.use_columns) == ["all"] or bool(reading.prefix)
    used = set(choice.columns if uses_all else map(sheet.locate, reading.use_columns))
    names = scan.names if sheet.header else [""] * len(scan.names)
    if reading.transpose or sheet.array is not None:  # genes and arrays have no such columns
        roles = [Role.MEASUREMENT] * len(names)
    else:
        roles = roles_of_numbers(
            names, np.asarray(matrix[: min(_TELLING_ROWS, chunk_rows(len(names)))])
        )
    for j, place in enumerate(choice.columns):
        if scan.texts[j] > scan.numbers[j]:
            examples = scan.examples[j]
            roles[j] = role_by_form(examples) or role_of_text(names[j], Counter(examples))
        elif not scan.numbers[j] and j not in scan.faults:
            roles[j] = Role.EMPTY
        elif place in used:
            roles[j] = given[j]
        elif j in scan.coders:
            counts = {text: n for text, n in scan.coders[j].counts.items() if text}
            if reading.categorical == "auto":
                roles[j] = role_of_text(names[j], counts)
            else:
                roles[j] = Role.IDENTIFIER if names_the_rows(counts.values()) else Role.CATEGORY
    return roles


def _note_left_out(scan: _Scan, roles: list[Role], kept: list[int], sheet: Table) -> None:
    left_out = sorted(set(range(len(roles))) - set(kept))
    text = [j for j in left_out if scan.texts[j] > scan.numbers[j]]
    empty = [j for j in left_out if roles[j] == Role.EMPTY]
    others = sorted(set(left_out) - {*text, *empty})
    examples = [f"{scan.names[j]} (such as {scan.examples[j][0][:30]!r})" for j in text]
    sheet.left_out("text", examples, "For labels, use --categorical.")
    sheet.left_out("empty", [scan.names[j] for j in empty])
    described = [f"{scan.names[j]} ({roles[j]})" for j in others]
    sheet.left_out("no measurement", described, "To use one, name it in --use-columns.")


def _refuse_text(scan: _Scan, kept: list[int], reading: ReadSettings) -> None:
    """Stops at the first cell among numbers that is none, with the flags that would read it."""
    faulty = [j for j in kept if j in scan.faults]
    if not faulty:
        return
    j = min(faulty, key=lambda j: scan.faults[j][0])
    row, kind = scan.faults[j]
    cell = scan.examples[j][0]
    cells = {cell: _MARKED.fullmatch(cell) for j in faulty for cell in scan.examples[j]}
    marks = {mark for found in cells.values() if found for mark in found.groups() if mark}
    words = [cell for cell, found in cells.items() if not found and "," not in cell]
    words = [word for word in words if len(word) < 30 and word != NO_VALUE][:12]
    advice = []
    if re.search(r"\d,\d", cell):
        advice.append("If it is a number, use --decimal.")
    if marks:
        listing = shlex.quote(",".join([*reading.strip_marks, *sorted(marks)]))
        advice.append(f"Use --strip-marks={listing} to ignore such marks beside numbers.")
    if words:
        listing = shlex.quote(",".join([*(reading.na_values or ()), *words]))
        advice.append(f"Use --na-values={listing} if such cells are missing.")
    advice.append(f"Mend it, or leave the row out with --drop-rows={row}.")
    if not reading.wanted:
        advice.append("Or name the column in --categorical or --drop-columns.")
    fault = f"Row {row}, column {scan.names[j]}: {cell[:60]!r} is not {kind}."
    raise InputError(" ".join([fault, *advice]))


def _ask_about_sentinels(
    matrix: np.ndarray, scan: _Scan, kept: list[int], sheet: Table, reading: ReadSettings
) -> None:
    measured = (j for j in kept if j not in scan.coders and scan.numbers[j])
    found = sentinels(matrix, {j: (float(scan.low[j]), float(scan.high[j])) for j in measured})
    if found:
        values = ",".join(map(plain, found))
        names = [scan.names[j] for j in sorted({j for some in found.values() for j in some})]
        sheet.ask(
            f"{values} lies far from the other values of {listed(names)}, and could mark a "
            "missing cell.",
            f"Use --na-values={values} if it does, or --na-values=none if it is a measurement.",
            settled=reading.na_values is not None or reading.applies_a_model,
        )


def _blanks_as_none(
    matrix: np.ndarray, scan: _Scan, kept: dict[int, str], reading: ReadSettings
) -> np.ndarray:
    """Gives the blank cells a category of their own, in the columns where they mean "none"."""
    codes = np.full(matrix.shape[1], np.nan)
    for j in kept.keys() & scan.coders.keys():
        coder = scan.coders[j]
        if reading.blank_is_none is None:
            coder.blank_is_none = is_mostly_blank(coder.labels, coder.counts[NONE], len(matrix))
        else:
            coder.blank_is_none = kept[j] in reading.blank_is_none
        if coder.blank_is_none:
            codes[j] = len(coder.labels)
            scan.numbers[j] = len(matrix)
    if np.isnan(codes).all():
        return matrix
    return spool(np.where(np.isnan(part), codes, part) for part in Rows.of(matrix).chunks())


def _profiles(scan: _Scan, roles: list[Role], kept: dict[int, str], height: int) -> list[Profile]:
    profiles = []
    for j, role in enumerate(roles):
        if j in scan.coders or scan.texts[j] > scan.numbers[j]:
            cells = scan.coders[j].labels if j in scan.coders else dict.fromkeys(scan.examples[j])
            extent = ", ".join(list(cells)[:4]) + ", ..." * (len(cells) > 4)
        else:
            extent = f"{scan.low[j]:.7g} to {scan.high[j]:.7g}" if scan.numbers[j] else ""
        missing = height - int(scan.numbers[j] + scan.texts[j])
        profiles.append(Profile(scan.names[j], role, j in kept, extent, missing))
    return profiles


def read_sheet(sheet: Table, reading: ReadSettings) -> Data:
    choice = choose(sheet, reading)
    if reading.categorical == "auto":
        choice = choice._replace(categorical=find_label_columns(sheet, choice.columns))
    cells = {i: list[str]() for i in (choice.label, *choice.carried) if i is not None}
    matrix, scan = _one_pass(sheet, choice, cells)

    roles = _roles(matrix, scan, sheet, choice, reading)
    features = [
        j
        for j, role in enumerate(roles)
        if role == Role.MEASUREMENT or (role == Role.CATEGORY and j in scan.coders)
    ]
    _note_left_out(scan, roles, features, sheet)
    _refuse_text(scan, features, reading)
    if not features:
        raise InputError(f"No column holds numbers to fit. {' '.join(sheet.notes)}")
    if twice := [name for name, n in Counter(scan.names[j] for j in features).items() if n > 1]:
        raise InputError(f"Several columns are named {twice[0]!r}. Rename or drop one, by number.")
    _ask_about_sentinels(matrix, scan, features, sheet, reading)

    columns = list(choice.wanted or (scan.names[j] for j in features))
    kept = dict(zip(features, columns, strict=True))
    matrix = _blanks_as_none(matrix, scan, kept, reading)
    profiles = _profiles(scan, roles, kept, len(matrix))
    filled = None
    if reading.missing == "mean" and (scan.numbers[features] < len(matrix)).any():
        filled = spool(np.isnan(part.take(features, 1)) for part in _slices(matrix))
    matrix, whole = _handle_gaps(matrix, scan, features, reading, sheet.notes)

    categories = {}
    labels = {k: scan.coders[j].final_labels() for k, j in enumerate(kept) if j in scan.coders}
    if labels:
        matrix, labels = in_natural_order(matrix, labels)
        categories = {columns[k]: names for k, names in labels.items()}
        sizes = [f"{name} ({len(names):,})" for name, names in categories.items()]
        sheet.notes += [] if choice.wanted else [f"Read as labels: {listed(sizes, 50)}."]
        if pairs := look_alike(categories):
            sheet.notes.append(f"Labels that look alike are kept apart: {listed(pairs)}.")

    def remaining(column: list[str]) -> list[str]:
        return column if whole is None else list(compress(column, whole))

    names = sheet.labels if choice.label is None else cells[choice.label]
    targets, classes = (None, []) if names is None else number_labels(remaining(names))
    return Data(
        matrix,
        columns,
        targets,
        classes,
        carried={sheet.names[i]: remaining(cells[i]) for i in choice.carried},
        row_numbers=None if whole is None else np.concatenate(scan.rows)[whole],
        notes=sheet.notes,
        categories=categories,
        positions=[choice.columns[j] for j in features],
        profiles=profiles,
        imputed=filled,
    )


def _slices(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Their size decides how a mean is rounded, which a saved fingerprint depends on."""
    size = min(chunk_rows(matrix.shape[1]), 4096)
    return (np.asarray(matrix[i : i + size]) for i in range(0, len(matrix), size))


def _handle_gaps(
    matrix: np.ndarray, scan: _Scan, features: list[int], reading: ReadSettings, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The features as `--missing` asks, and a mask of the rows left if any were dropped."""
    if features[-1] - features[0] + 1 == len(features):  # side by side, they need no copy
        selected = matrix[:, features[0] : features[-1] + 1]
    else:
        selected = spool(x.take(features, 1) for x in _slices(matrix))
    kept = {j: scan.names[j] for j in features}
    counts = scan.numbers[features]
    rows = scan.rows
    height = len(matrix)
    count = height * len(kept) - int(counts.sum())
    if count and reading.missing == "impute":
        notes.append(f"Left {count:,} missing cells for the model to fill in.")
        seen = np.concatenate([(~np.isnan(part)).sum(axis=1) for part in _slices(selected)])
        if len(bare := np.concatenate(rows)[seen <= (len(kept) > 2)]):  # a footnote, perhaps
            notes.append(f"Kept {len(bare):,} rows with one cell or none to go by: {listed(bare)}.")
    if not count or reading.missing == "impute":
        return selected, None
    unlabelled = [j for j, n in zip(kept, counts, strict=True) if j in scan.coders and n < height]
    if reading.missing == "mean" and unlabelled:
        row = np.concatenate(rows)[np.isnan(matrix[:, unlabelled[0]]).argmax()]
        fault = f"Row {row}, column {kept[unlabelled[0]]}: a label is missing, and has no mean."
        raise InputError(f"{fault} Use --missing=drop or --missing=impute.")
    if reading.missing == "mean":
        means = (
            reading.means
            or sum(np.nansum(part, 0, np.float64) for part in _slices(selected)) / counts
        )
        notes.append(f"Filled {count:,} missing cells with their columns' means.")
        return spool(
            np.where(np.isnan(part), np.asarray(means), part) for part in _slices(selected)
        ), None
    whole = np.concatenate([~np.isnan(part).any(axis=1) for part in _slices(selected)])
    gaps = np.concatenate(rows)[~whole]
    if reading.missing == "error":
        absent = np.isnan(matrix[whole.argmin()])
        name = next(name for j, name in kept.items() if absent[j])
        raise missing_cell(gaps[0], name, count, labels=bool(unlabelled))
    if not whole.any():
        emptiest = list(kept.values())[counts.argmin()]
        raise InputError(f"{NO_WHOLE_ROW} Column {emptiest} lacks the most.")
    notes.append(f"Dropped {len(gaps):,} rows with missing cells: {listed(gaps)}.")
    return spool(part[~np.isnan(part).any(axis=1)] for part in _slices(selected)), whole
