"""From the cells of any kind of table to a matrix, with an account of all that was left out."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.categories import Coder, find_label_columns, in_natural_order, look_alike
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.table import Choice, Reading, Sheet, choose
from tfnpca._names import listed
from tfnpca._rows import chunk_rows, spool

NO_WHOLE_ROW = (
    "Every row has a missing cell. Use --missing=impute or --missing=mean, or drop some columns."
)


class _Read(NamedTuple):
    matrix: np.ndarray
    kept: dict[int, str]  # the names of its columns that hold numbers or labels
    counts: np.ndarray  # how many each of these holds
    rows: list[range | np.ndarray]
    coders: dict[int, Coder]  # for its columns of labels


def missing_cell(row: int, name: str, count: int, *, labels: bool = False) -> InputError:
    options = "--missing=drop" + ", --missing=mean" * (not labels) + " or --missing=impute"
    fault = f"Row {row}, column {name}: the cell is missing ({count:,} in all)."
    return InputError(f"{fault} Use {options}.")


def _one_pass(sheet: Sheet, choice: Choice, cells: dict[int, list[str]]) -> _Read:
    """Also fills `cells`. It leaves out text and empty columns, unless a model wants them."""
    columns, strict, labelled = choice.columns, bool(choice.wanted), set(choice.categorical)
    (numbers, texts), row_numbers = np.zeros((2, len(columns)), int), list[Any]()
    first: dict[int, tuple[int, str, str]] = {}  # each column's first text or infinity
    coders = {j: Coder() for j, i in enumerate(columns) if i in labelled}

    def parts() -> Iterator[np.ndarray]:
        for rows, values, is_text, text, _ in sheet.chunks({*cells, *labelled}):
            values, is_text = values[:, columns], is_text[:, columns]
            values = values.astype(float, copy=False) if coders else values
            for j, coder in coders.items():
                values[:, j], is_text[:, j] = coder(text(columns[j])), False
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

    if sheet.array is not None and not coders and columns == list(range(len(sheet.names))):
        matrix = sheet.array[: sum(map(len, parts()))]
    else:
        matrix = spool(parts())
    kept = {j: sheet.names[i] for j, i in enumerate(columns)}
    if not strict:
        text = np.flatnonzero(texts > numbers).tolist()
        examples = [f"{kept.pop(j)} (such as {first[j][1][:30]!r})" for j in text]
        sheet.left_out("text", examples, "For labels, use --categorical.")
        sheet.left_out("empty", [kept.pop(j) for j in list(kept) if not numbers[j] + (j in first)])
    if faults := sorted((first[j][0], j) for j in kept if j in first):
        row, cell, kind = first[j := faults[0][1]]
        advice = ", name the column in --categorical, or leave it out with --drop-columns"
        advice *= not strict
        advice += ". If it is a number, use --decimal" * bool(re.search(r"\d,\d", cell))
        raise InputError(f"Row {row}, column {kept[j]}: {cell!r} is not {kind}. Mend it{advice}.")
    if not kept:
        raise InputError(f"No column holds numbers. {' '.join(sheet.notes)}")
    if twice := [name for name, count in Counter(kept.values()).items() if count > 1]:
        raise InputError(f"Several columns are named {twice[0]!r}. Rename or drop one, by number.")
    return _Read(matrix, kept, numbers[list(kept)], row_numbers, coders)


def read_sheet(sheet: Sheet, reading: Reading) -> Data:
    choice = choose(sheet, reading)
    if reading.categorical == "auto":
        choice = choice._replace(categorical=find_label_columns(sheet, choice.columns))
    cells = {i: list[str]() for i in (choice.label, *choice.carried) if i is not None}
    read = _one_pass(sheet, choice, cells)
    matrix, whole = _handle_gaps(read, reading, sheet.notes)
    columns, categories = list(choice.wanted or read.kept.values()), {}
    if coders := {k: read.coders[j] for k, j in enumerate(read.kept) if j in read.coders}:
        matrix, found = in_natural_order(matrix, coders)
        categories = {columns[k]: labels for k, labels in found.items()}
        sizes = [f"{name} ({len(labels):,})" for name, labels in categories.items()]
        sheet.notes += [] if choice.wanted else [f"Read as labels: {listed(sizes, 50)}."]
        if pairs := look_alike(categories):
            sheet.notes.append(f"Labels that look alike are kept apart: {listed(pairs)}.")

    def remaining(column: list[str]) -> list[str]:
        return column if whole is None else list(compress(column, whole))

    rows = None if whole is None else np.concatenate(read.rows)[whole]
    names = sheet.labels if choice.label is None else cells[choice.label]
    labels, classes = (None, []) if names is None else number_labels(remaining(names))
    along = {sheet.names[i]: remaining(cells[i]) for i in choice.carried}
    places = [choice.columns[j] for j in read.kept]
    return Data(matrix, columns, labels, classes, along, rows, sheet.notes, categories, places)


def _handle_gaps(read: _Read, reading: Reading, notes: list[str]) -> tuple[np.ndarray, Any]:
    """The kept columns as `--missing` asks, and a mask of the rows left if any were dropped."""
    matrix, kept, counts, rows, coders = read
    size, height = min(chunk_rows(len(kept)), 4096), len(matrix)

    def parts() -> Iterator[np.ndarray]:
        full = (np.asarray(matrix[i : i + size]) for i in range(0, height, size))
        return full if len(kept) == matrix.shape[1] else (x.take(list(kept), 1) for x in full)

    count = height * len(kept) - int(counts.sum())
    if count and reading.missing == "impute":
        notes.append(f"Left {count:,} missing cells for the model to fill in.")
        seen = np.concatenate([(~np.isnan(part)).sum(axis=1) for part in parts()])
        if len(bare := np.concatenate(rows)[seen <= (len(kept) > 2)]):  # a footnote, perhaps
            notes.append(f"Kept {len(bare):,} rows with one cell or none to go by: {listed(bare)}.")
    if not count or reading.missing == "impute":
        return matrix if len(kept) == matrix.shape[1] else spool(parts()), None
    unlabelled = [j for j, n in zip(kept, counts, strict=True) if j in coders and n < height]
    if reading.missing == "mean" and unlabelled:
        row = np.concatenate(rows)[np.isnan(matrix[:, unlabelled[0]]).argmax()]
        fault = f"Row {row}, column {kept[unlabelled[0]]}: a label is missing, and has no mean."
        raise InputError(f"{fault} Use --missing=drop or --missing=impute.")
    if reading.missing == "mean":
        means = reading.means or sum(np.nansum(part, 0, np.float64) for part in parts()) / counts
        notes.append(f"Filled {count:,} missing cells with their columns' means.")
        return spool(np.where(np.isnan(part), np.asarray(means), part) for part in parts()), None
    whole = np.concatenate([~np.isnan(part).any(axis=1) for part in parts()])
    gaps = np.concatenate(rows)[~whole]
    if reading.missing == "error":
        absent = np.isnan(matrix[whole.argmin()])
        name = next(name for j, name in kept.items() if absent[j])
        raise missing_cell(gaps[0], name, count, labels=bool(unlabelled))
    if not whole.any():
        emptiest = list(kept.values())[counts.argmin()]
        raise InputError(f"{NO_WHOLE_ROW} Column {emptiest} lacks the most.")
    notes.append(f"Dropped {len(gaps):,} rows with missing cells: {listed(gaps)}.")
    return spool(part[~np.isnan(part).any(axis=1)] for part in parts()), whole
