"""Numbers as people write them: either decimal mark, grouped thousands, and missing cells."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tfnpca._errors import InputError

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", "--", "–", "—", "."}
)
_SPACES = r"[ '\u2019\u00a0\u202f\u2009]"


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:{re.escape(group)}|{_SPACES})\d{{3}})+)"
    body = rf"(?:{whole}(?:{re.escape(mark)}\d*)?|{re.escape(mark)}\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{body}|inf(?:inity)?)", re.IGNORECASE | re.ASCII)


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def parse(cell: str, decimal: str) -> float | None:
    """The cell's value, NaN if it is missing, or None if it is text."""
    cell = cell.replace("\u2212", "-")
    if not _PATTERNS[decimal].fullmatch(cell):
        return math.nan if is_missing(cell) else None
    if decimal == "comma":
        cell = cell.replace(".", "").replace(",", ".")
    return float(re.sub(f",|{_SPACES}", "", cell))


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return not is_missing(cell) and any(parse(cell, mark) is not None for mark in _PATTERNS)


def parse_column(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which cells are text."""
    if decimal == "point" and "_" not in "".join(cells):  # Python would read 1_0 as ten
        try:
            return np.array(cells, np.float64), np.zeros(len(cells), bool)
        except ValueError:
            pass
    known = {cell: parse(cell, decimal) for cell in set(cells)}
    values = [known[cell] for cell in cells]
    return np.array(values, np.float64), np.array([value is None for value in values], bool)


def detect_decimal(rows: Iterable[tuple[int, Sequence[str]]], *, semicolons: bool) -> str:
    """The decimal mark that the cells prove. `1,234` alone proves nothing, and is refused.

    Args:
        rows: Each row's number and cells.
        semicolons: Whether the file has the separator that goes with decimal commas, which
            makes `1.234` doubtful too.
    """
    proof: dict[str, str] = {}
    doubt = None
    for number, cells in rows:
        for cell in cells:
            if "," not in cell and ("." not in cell or "point" in proof):
                continue
            readings = [mark for mark in _PATTERNS if parse(cell, mark) is not None]
            if len(readings) == 1:
                proof.setdefault(readings[0], f"{cell!r} in row {number}")
            elif readings and not is_missing(cell) and ("," in cell or semicolons):
                doubt = doubt or f"Row {number}: {cell!r}"
    if len(proof) == 2:
        raise InputError(
            f"The file mixes decimal marks: {proof['point']} and {proof['comma']}. Mend it, or "
            "choose with --decimal=point or --decimal=comma."
        )
    if not proof and doubt:
        raise InputError(
            f"{doubt} could hold a decimal mark or a thousands separator. Name the decimal mark "
            "with --decimal=point or --decimal=comma."
        )
    return next(iter(proof), "point")
