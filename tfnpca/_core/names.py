"""How labels and names are spelled, sorted and listed, for files and for DataFrames alike."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

_WHOLE = re.compile(r"(-?[0-9]+)[.,]00?")
_GUARD = re.compile(r"^'(?=[=+@-])")  # what our own CSV output puts before text like "=x"


def plain(cell: object) -> str:
    """A typed cell as text: 5.0 and 5 are the same. A missing one is empty."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def spelling(cell: object) -> str:
    """A category as text, without spaces around it. `TRUE` is `True`, and the number 1.0 is `1`."""
    text = unicodedata.normalize("NFC", _GUARD.sub("", plain(cell).strip().rstrip("\0")))
    return text.title() if text.lower() in ("true", "false") else text


def as_category(cell: object) -> str:
    """As `spelling`, but the text `1.0` is `1` too, since programs write whole numbers so."""
    text = spelling(cell)
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


class CategoryIndex:
    """Finds a category among others: by its spelling or, failing that, as the same number."""

    def __init__(self, labels: Sequence[object]) -> None:
        self._exact = {spelling(label): i for i, label in enumerate(labels)}
        self._loose = {as_category(text): i for text, i in self._exact.items()}

    def find(self, label: object) -> int:
        """Its position, or -1."""
        return self._exact.get(spelling(label), self._loose.get(as_category(label), -1))


def natural_order(text: str) -> list[Any]:
    """A sort key that puts `2` before `10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def listed(names: Sequence[object] | np.ndarray, limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def unnamed(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]
