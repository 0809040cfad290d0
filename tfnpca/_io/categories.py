"""Finds a table's categorical columns, and gives their categories integer codes."""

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

_SAMPLED_CELLS = 1_000  # of a column of text tell whether it holds dates or amounts


def find_categorical_columns(table: Table, columns: list[int]) -> list[int]:
    """Makes a pass, for those of `columns` that are mostly text, but not dates or amounts."""
    text_surplus = np.zeros(table.width, int)
    can_be_categorical = dict(table.declared_categorical)
    for chunk in table.chunks(()):
        surplus = chunk.is_text.sum(axis=0) - np.isfinite(chunk.values).sum(axis=0)
        text_surplus += surplus
        for column in np.flatnonzero(surplus > 0).tolist():
            if column not in can_be_categorical:
                cells = chunk.text(column)
                sample = set(cells[:_SAMPLED_CELLS]) - {""} or set(cells) - {""}
                can_be_categorical[column] = role_by_form(sample) is None
    return [column for column in columns if text_surplus[column] > 0 and can_be_categorical[column]]


class CategoryEncoder:
    """Numbers one column's categories in the order in which they first appear.

    Attributes:
        codes: Each category's code.
        counts: How many cells have each category. Blank cells are counted under `NONE`.
        blank_is_none: Whether blank cells have been made a category, whose code is the last.
    """

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.counts: Counter[str] = Counter()
        self.blank_is_none = False

    def encode(self, cells: list[str]) -> np.ndarray:
        """Each cell's code, or NaN if it is blank."""
        code_of_cell: dict[str, float] = {}
        for cell, count in Counter(cells).items():
            category = spelling(cell)
            self.counts[category] += count
            if category:
                code_of_cell[cell] = self.codes.setdefault(category, len(self.codes))
            else:
                code_of_cell[cell] = np.nan
        return np.fromiter(map(code_of_cell.__getitem__, cells), float, len(cells))

    def categories(self) -> list[str]:
        """The category of each code.

        Among whole numbers `1.0` is `1`, so that two codes may share a category. Beside other
        text, such as `V45`, `250.0` and `250` stay apart.
        """
        as_integers = [as_category(category) for category in self.codes]
        are_integers = all(re.fullmatch(r"-?[0-9]+", category) for category in as_integers)
        categories = as_integers if are_integers else list(self.codes)
        if self.blank_is_none:
            categories.append(NONE)
        return categories


def in_natural_order(
    matrix: np.ndarray, categories: dict[int, list[str]]
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Sorts each column's categories, merges those that repeat, and drops those of no row.

    Args:
        matrix: `[rows, columns]`, with codes or NaN in the categorical columns.
        categories: For each categorical column, the category of each code.

    Returns:
        A copy of the matrix with the new codes, and the categories that these stand for.
    """
    is_used = {column: np.zeros(len(names), bool) for column, names in categories.items()}
    for chunk in Rows.of(matrix).chunks():
        for column in categories:
            codes = chunk[:, column]
            is_used[column][codes[~np.isnan(codes)].astype(int)] = True

    ordered = {}
    new_codes = {}
    for column, names in categories.items():
        distinct = sorted(set(compress(names, is_used[column])))  # this order breaks ties
        ordered[column] = sorted(distinct, key=natural_order)
        code_of = {name: code for code, name in enumerate(ordered[column])}
        # The NaN at the end is where a missing value's code of -1 leads.
        new_codes[column] = np.array([code_of.get(name, np.nan) for name in names] + [np.nan])

    def recoded_chunks() -> Iterator[np.ndarray]:
        for chunk in Rows.of(matrix).chunks():
            for column in categories:
                old_codes = np.nan_to_num(chunk[:, column], nan=-1).astype(int)
                chunk[:, column] = new_codes[column][old_codes]
            yield chunk

    return spool(recoded_chunks()), ordered


def similar_categories(categories: dict[str, list[str]]) -> list[str]:
    """For each column that has one, a pair that differ only in case, width or a full stop."""
    pairs = {}
    for column, names in categories.items():
        first_spelling: dict[str, str] = {}
        for name in names:
            key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
            first = first_spelling.setdefault(key, name)
            if first != name:
                pairs[column] = f"{first!r} and {name!r} in {column}"
    return list(pairs.values())
