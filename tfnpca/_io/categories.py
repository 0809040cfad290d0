"""Columns of labels: which they are, and each cell's index among its column's labels."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from tfnpca._io.table import Sheet
from tfnpca._names import as_label, natural_order
from tfnpca._rows import Rows, spool

NO_VALUE = "a formula with no stored value"
_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = (
    r"(\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|\d\d?:\d\d|\d{8}T\d).*|\d{4}[-/](0\d|1[0-2])|\d\d?/\d{4}"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH}[- ]\d\d?[a-z]*),?[- ]?\d\d.*"
    rf"|{_MONTH}[- ]\d{{4}}"
)
_AMOUNT = r"[-+−(]?\d[\d.,'\s]*"
_UNIT = r"[%‰°$€£¥]\S*|(?<=\s)[^\W\d][^\d\s]{0,7}|[kcmµn]?[mgls]|h|min|lbs?|oz|ft|in|[kmgt]b|k?hz"
_NO_LABEL = re.compile(
    rf"(?i){_DATE}|{_AMOUNT}({_UNIT})|[-(]?([$€£¥]|usd|eur|gbp|chf)\s?{_AMOUNT}\)?|{NO_VALUE}"
)


def find_label_columns(sheet: Sheet, columns: list[int]) -> list[int]:
    """One pass, for the columns that are mostly text, but not dates or amounts with units."""
    balance, fits = np.zeros(len(sheet.names), int), dict(sheet.declared)
    for chunk in sheet.chunks(()):
        lead = chunk.is_text.sum(axis=0) - np.isfinite(chunk.values).sum(axis=0)
        balance += lead
        for j in set(np.flatnonzero(lead > 0).tolist()) - set(fits):
            cells = set(chunk.text(j)[:1000]) - {""} or set(chunk.text(j)) - {""}
            fits[j] = 2 * sum(bool(_NO_LABEL.fullmatch(cell)) for cell in cells) <= len(cells)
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
    """Numbers one column's labels as they first appear."""

    def __init__(self) -> None:
        self.labels: dict[str, int] = {}

    def __call__(self, cells: list[str]) -> np.ndarray:
        codes = {cell: self._code(as_label(cell)) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(codes.__getitem__, cells), float, len(cells))

    def _code(self, label: str) -> float:
        return self.labels.setdefault(label, len(self.labels)) if label else np.nan


def in_natural_order(
    matrix: np.ndarray, coders: dict[int, Coder]
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Renumbers the coders' columns. A label whose rows were all dropped is no longer one."""
    used = {j: np.zeros(len(coder.labels), bool) for j, coder in coders.items()}
    for part in Rows.of(matrix).chunks():
        for j in coders:
            used[j][part[~np.isnan(part[:, j]), j].astype(int)] = True
    labels, codes = {}, {}
    for j, coder in coders.items():
        found = sorted(label for label, code in coder.labels.items() if used[j][code])
        labels[j] = sorted(found, key=natural_order)
        codes[j] = np.full(len(coder.labels) + 1, np.nan)  # the last is for a missing cell
        codes[j][[coder.labels[label] for label in labels[j]]] = np.arange(len(found))

    def parts() -> Iterator[np.ndarray]:
        for part in Rows.of(matrix).chunks():
            for j in coders:
                part[:, j] = codes[j][np.nan_to_num(part[:, j], nan=-1).astype(int)]
            yield part

    return spool(parts()), labels
