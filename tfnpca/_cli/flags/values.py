"""The types of the flags' values. Each turns text into a value, or says what it expected."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable

_INT32_LIMIT = 2**31
_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ROW_RANGE = re.compile(r"(?P<first>[1-9][0-9]*)(?:-(?P<last>[0-9]*))?")


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < _INT32_LIMIT:
            raise ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"expected a positive number, got {text!r}")
    return float(text)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ArgumentTypeError(f"expected a share from 0 to below 1, got {text!r}")
    return float(text)


def name_list(text: str) -> tuple[str, ...]:
    """Names with commas between."""
    return tuple(name.strip() for name in text.split(",") if name.strip())


def name_list_or_auto(text: str) -> tuple[str, ...] | str:
    return text if text == "auto" else name_list(text)


def name_list_or_none(text: str) -> list[str]:
    """`none` gives an empty list, which differs from leaving the flag out."""
    return [] if text == "none" else list(name_list(text))


def separator(text: str) -> str:
    character = _NAMED_SEPARATORS.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ArgumentTypeError(f"expected one ASCII mark, tab or space, got {text!r}")
    return character


def encoding(name: str) -> str:
    try:
        "a".encode(name)  # unlike `codecs.lookup`, this also refuses a codec that is not for text
    except LookupError as error:
        raise ArgumentTypeError(f"expected a name like cp1252, got {name!r}") from error
    return name


def row_ranges(text: str) -> str:
    """Such as `2,7-9,40-`, or `none`. The text is checked, and stays text."""
    parts = name_list(text)
    are_ranges = bool(parts) and all(map(_is_row_range, parts))
    if text != "none" and not are_ranges:
        raise ArgumentTypeError(f"expected rows such as 2,7-9,40- or none, got {text!r}")
    return text


def _is_row_range(text: str) -> bool:
    match = _ROW_RANGE.fullmatch(text)
    if match is None:
        return False
    return not match["last"] or int(match["first"]) <= int(match["last"])
