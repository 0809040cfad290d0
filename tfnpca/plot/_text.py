"""Names and numbers, as a figure or a page shows them."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from tfnpca._core.names import plain

NAME_WIDTH = 34  # characters, which take about a third of a figure's width
_WORD_WIDTH = 12  # the most of a word that is kept before the place where two names differ
_SPREAD_DIGITS = 2  # a number shows as many decimals as these leading digits of its spread need
_SMALLEST_PLACE = -8  # a number that needs more decimals gets an exponent
_LARGEST_PLAIN = 1e10  # and so does a larger one
_SMALLEST_GROUPED = 1e4  # a smaller number, which may be a year, gets no comma
_MAX_DIGITS = 15  # float64 has no more
_ROUNDING = 1e-9  # a share this near to 0 or 1 is taken to be exactly that


def as_written(cell: object) -> str:
    """A cell as text. A date has no time of day."""
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else plain(cell)


def shortened(name: str, width: int = NAME_WIDTH) -> str:
    """On one line, and without its middle if it is longer than `width`."""
    if not name.isprintable():
        name = "".join(character if character.isprintable() else " " for character in name)
    if len(name) <= width:
        return name
    tail = width // 3
    return f"{name[: width - 1 - tail].rstrip()}…{name[-tail:].lstrip()}"


def short_names(names: Sequence[str], width: int = NAME_WIDTH) -> list[str]:
    """Each name `shortened`. Those that would then look alike show where they differ."""
    short = [shortened(name, width) for name in names]
    positions_by_text = defaultdict(list)
    for position, text in enumerate(short):
        positions_by_text[text].append(position)
    for positions in positions_by_text.values():
        if len(positions) == 1:
            continue
        told_apart = _told_apart([names[position] for position in positions], width)
        for position, text in zip(positions, told_apart, strict=True):
            short[position] = text
    return short


def _told_apart(names: list[str], width: int) -> list[str]:
    """Each keeps the start that they share, and goes on from the word in which they differ."""
    shared = os.path.commonprefix(names)  # noqa: RUF071 (these are not paths)
    head = shortened(shared[: width // 3]).rstrip()
    last_words = shared[-_WORD_WIDTH:].split(" ", 1)[-1]
    resume_at = len(shared) - len(last_words)
    if resume_at <= len(head):  # they differ too early to leave anything out
        return [shortened(name, width) for name in names]

    room = width - len(head) - 1
    texts = []
    for name in names:
        rest = name[resume_at:]
        if len(rest) > room:
            rest = rest[: room - 1].rstrip() + "…"
        texts.append(shortened(f"{head}…{rest}", width))
    return texts


def numbers(values: Sequence[float], spread: float) -> list[str]:
    """With the digits that a column of this `spread` needs, and enough to tell the values apart.

    With a spread of 0.019, 120.4312 and 120.3996 become `120.431` and `120.4`.
    """
    distinct = sorted(set(values))
    steps = [high - low for low, high in pairwise(distinct)]
    scales = [scale for scale in (spread, *steps) if 0 < scale < math.inf]
    if not scales:
        return [f"{value:zg}" for value in values]
    last_place = math.floor(math.log10(min(scales))) - _SPREAD_DIGITS + 1
    return [_rounded(value, last_place) for value in values]


def _rounded(value: float, last_place: int) -> str:
    """To a multiple of 10 to the power `last_place`, but never coarser than a whole number."""
    if value == 0:
        return "0"
    if abs(value) >= _LARGEST_PLAIN or last_place < _SMALLEST_PLACE:
        digits = math.floor(math.log10(abs(value))) - last_place + 1
        digits = min(max(digits, 1), _MAX_DIGITS)
        return f"{value:.{digits}g}"
    comma = "," if abs(value) >= _SMALLEST_GROUPED else ""
    decimals = max(-last_place, 0)
    text = f"{value:z{comma}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """It says 0% or 100% only of a share that is so, but for rounding errors."""
    if _ROUNDING < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1 - _ROUNDING:
        return "over 99.9%"
    is_near_an_end = share < 0.0995 or 0.99 < share < 1  # below 10%, once it is rounded
    decimals = 1 if is_near_an_end else 0
    return f"{100 * share:z.{decimals}f}".removesuffix(".0") + "%"


def counted(count: int, noun: str) -> str:
    """Such as `1 row` or `1,200 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
