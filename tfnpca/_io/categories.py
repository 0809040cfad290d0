"""Columns of labels: which they are, and each cell's index among its column's labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from tfnpca._columns.roles import NONE, role_by_form
from tfnpca._core.names import as_category, natural_order, spelling
from tfnpca._core.rows import Rows, spool
from tfnpca._io.table import Table


def find_label_columns(sheet: Table, columns: list[int]) -> list[int]:
    """One pass, for the columns that are mostly text, but not dates or amounts with units."""
    balance, fits = np.zeros(len(sheet.names), int), dict(sheet.declared)
    for chunk in sheet.chunks(()):
        lead = chunk.is_text.sum(axis=0) - np.isfinite(chunk.values).sum(axis=0)
        balance += lead
        for j in set(np.flatnonzero(lead > 0).tolist()) - set(fits):
            cells = set(chunk.text(j)[:1000]) - {""} or set(chunk.text(j)) - {""}
            fits[j] = role_by_form(cells) is None
    return [j for j in columns if balance[j] > 0 and fits[j]]


def look_alike(categories: dict[str, list[str]]) -> list[str]:
    """For each column, a pair of labels that differ only in case, width or a full stop, if any."""
    pairs = {}
    for name, labels in categories.items():
        first: dict[str, str] = {}
        for label in labels:
            key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
            if first.setdefault(key, label) != label:
                pairs[name] = f"{first[key]!r} and {label!r} in {name}"
    return list(pairs.values())


class Coder:
    """Numbers one column's labels as they first appear, and counts them. A blank cell is NaN."""

    def __init__(self) -> None:
        self.labels: dict[str, int] = {}
        self.counts: Counter[str] = Counter()
        self.blank_is_none = False

    def __call__(self, cells: list[str]) -> np.ndarray:
        codes = {}
        for cell, count in Counter(cells).items():
            label = spelling(cell)
            self.counts[label] += count
            codes[cell] = self.labels.setdefault(label, len(self.labels)) if label else np.nan
        return np.fromiter(map(codes.__getitem__, cells), float, len(cells))

    def final_labels(self) -> list[str]:
        """For each code. Among whole numbers `1.0` is `1`, but among codes `250.0` is its own."""
        as_numbers = list(map(as_category, self.labels))
        are_whole = all(re.fullmatch(r"-?[0-9]+", label) for label in as_numbers)
        return (as_numbers if are_whole else list(self.labels)) + [NONE] * self.blank_is_none


def in_natural_order(
    matrix: np.ndarray, labels: dict[int, list[str]]
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Renumbers the columns that index these `labels`, which may repeat.

    A label whose rows were all dropped is no longer one.
    """
    used = {j: np.zeros(len(names), bool) for j, names in labels.items()}
    for part in Rows.of(matrix).chunks():
        for j in labels:
            used[j][part[~np.isnan(part[:, j]), j].astype(int)] = True
    ordered = {}
    codes = {}
    for j, names in labels.items():
        ordered[j] = sorted(sorted(set(compress(names, used[j]))), key=natural_order)
        place = {name: i for i, name in enumerate(ordered[j])}
        codes[j] = np.array([place.get(name, np.nan) for name in names] + [np.nan])

    def parts() -> Iterator[np.ndarray]:
        for part in Rows.of(matrix).chunks():
            for j in labels:
                part[:, j] = codes[j][np.nan_to_num(part[:, j], nan=-1).astype(int)]
            yield part

    return spool(parts()), ordered
