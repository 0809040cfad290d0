"""Numbers as people write them: with either decimal mark, grouped thousands, or brackets.

Each pattern suits both Python's `re`, for single cells, and Arrow's RE2, for whole columns.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# What stands for a missing value, in lower case: in any column, and then only among numbers.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "?")
MISSING_SIGNS = ("--", "-", "–", "—", ".", ":")
_NOT_TEXT = ("none", *MISSING_WORDS, *MISSING_SIGNS)

_GROUPING_SPACES = " '\u2019\u00a0\u202f\u2009"  # group thousands with either decimal mark
_IN_BRACKETS = r"^\(([0-9.,][0-9.,' ]*)\)$"  # an accountant's negative number
_FULL_WIDTH_DIGIT = "[\uff10-\uff19]"


def _number_pattern(decimal_mark: str, grouping_mark: str) -> str:
    grouped = f"[1-9][0-9]?[0-9]?([{grouping_mark}{_GROUPING_SPACES}][0-9][0-9][0-9])+"
    whole = f"([0-9]+|{grouped})"
    mantissa = f"({whole}([{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
    exponent = "(e[+−-]?[0-9]+)?"
    return f"(?i:^[+−-]?({mantissa}{exponent}|inf|infinity)$)"


# By the decimal mark. While that is not known, `1,234` is not taken for a number.
NUMBER_PATTERNS = {
    "point": _number_pattern(".", ","),
    "comma": _number_pattern(",", "."),
    None: _number_pattern(".", ""),
}
_ANY_NUMBER = re.compile(f"{NUMBER_PATTERNS['point']}|{NUMBER_PATTERNS['comma']}")


class NumberFormat(NamedTuple):
    """How a file writes its numbers.

    Attributes:
        decimal: "point", "comma", or None if no cell has shown which.
        numeric_columns: Those that hold mostly numbers.
        marks: Flags or units beside a number, which are to be ignored.
    """

    decimal: str | None = None
    numeric_columns: Collection[int] = ()
    marks: Sequence[str] = ()


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_ANY_NUMBER.match(cell))


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor missing."""
    return cell.lower() not in _NOT_TEXT and not is_number(cell)


def in_brackets(cell: str) -> bool:
    return cell.startswith("(") and bool(re.match(_IN_BRACKETS, cell))


def without_marks(cell: str, marks: Sequence[str]) -> str:
    return re.sub(_marked_number_pattern(marks), r"\1", cell) if marks else cell


def _marked_number_pattern(marks: Sequence[str]) -> str:
    """A number, or the sign for a missing one, with `marks` before or after it."""
    any_mark = "|".join(re.escape(mark).replace("\\ ", " ") for mark in marks)
    return rf"^(?:{any_mark})? *([-+−(]?[0-9.,' ]*[0-9]\)?|[-:]) *(?:{any_mark})?$"


def cleaned(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Strings without spaces or `marks` around them, with ASCII digits, and with -5 for (5)."""
    cells = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        is_full_width = pc.match_substring_regex(cells, _FULL_WIDTH_DIGIT)
        cells = pc.if_else(is_full_width, pc.utf8_normalize(cells, "NFKC"), cells)
    if marks:
        cells = pc.replace_substring_regex(cells, _marked_number_pattern(marks), r"\1")
    if pc.any(pc.starts_with(cells, "(")).as_py():
        cells = pc.replace_substring_regex(cells, _IN_BRACKETS, r"-\1")
    return cells


def parse_numbers(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """For `cleaned` strings: each one's value or NaN, and a mask of those that are text."""
    is_numeric = pc.match_substring_regex(cells, NUMBER_PATTERNS[decimal])
    is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(_NOT_TEXT))
    grouping_mark = "." if decimal == "comma" else ","

    numbers = pc.if_else(is_numeric, cells, None)
    numbers = pc.replace_substring(numbers, "−", "-")
    numbers = pc.replace_substring_regex(numbers, f"[{grouping_mark}{_GROUPING_SPACES}]", "")
    numbers = pc.replace_substring(numbers, ",", ".")
    values = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, ~np.array(pc.or_(is_numeric, is_missing), bool)
