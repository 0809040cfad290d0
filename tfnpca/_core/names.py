"""How categories and column names are spelled, sorted and listed, in files and in DataFrames.

The same category may be written in several ways, so there are three ever looser forms of a cell:
`plain`, `spelling` and `as_category`.
"""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]00?")
_FORMULA_GUARD = re.compile(r"^'(?=[=+@-])")  # what our own CSV output puts before text like "=x"


def plain(cell: object) -> str:
    """A typed cell as text. The numbers 5.0 and 5 both give `5`, and a missing value gives ""."""
    if cell is None:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return str(cell)


def spelling(cell: object) -> str:
    """As `plain`, without spaces around it and in one Unicode form. `TRUE` gives `True`."""
    text = plain(cell).strip().rstrip("\0")
    text = unicodedata.normalize("NFC", _FORMULA_GUARD.sub("", text))
    return text.title() if text.lower() in ("true", "false") else text


def as_category(cell: object) -> str:
    """As `spelling`, but the text `1.0` gives `1` too, since programs write whole numbers so."""
    text = spelling(cell)
    whole_number = _WHOLE_NUMBER.fullmatch(text)
    return whole_number[1] if whole_number else text


class CategoryIndex:
    """Finds a cell among a column's categories: by its spelling, or else as the same number."""

    def __init__(self, categories: Sequence[object]) -> None:
        self._by_spelling = {spelling(category): i for i, category in enumerate(categories)}
        self._by_number = {as_category(text): i for text, i in self._by_spelling.items()}

    def find(self, cell: object) -> int:
        """The position of the cell's category, or -1."""
        position = self._by_spelling.get(spelling(cell))
        if position is None:
            return self._by_number.get(as_category(cell), -1)
        return position


def natural_order(text: str) -> list[int | str]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", text)  # text and digits take turns, and text comes first
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def listed(names: Sequence[object] | np.ndarray, limit: int = 12) -> str:
    """The first `limit` names for a message, and a count of the rest: `a, b and 3 more`."""
    shown = ", ".join(map(str, names[:limit]))
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"


def unnamed(count: int) -> list[str]:
    """Names for columns that have none: `column_1`, `column_2` and so on."""
    return [f"column_{i + 1}" for i in range(count)]
