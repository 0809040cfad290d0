"""Finds the rows that summarise others, by a name such as "Total", or by arithmetic.

Each function returns positions in a chunk.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tfnpca._io.parsing.blocks import Block
from tfnpca._io.table import Chunk

_SURE = r"totale?s?|sum|summe|somme|gesamt|mean|average|avg|median|mittelwert|moyenne|std|stdev"
_UNSURE = r"min|max|minimum|maximum|count|n|sd|variance|all|overall|\d\d%"  # alone, may be data
_SUMMARY_NAME = re.compile(rf"(?i)(grand |sub)?((?P<sure>{_SURE})|{_UNSURE})[.:]?( \(.*\))?")
_CONTAINS_TOTAL = r"(?i)\b((sub-?)?totals?|(zwischen)?summe|sum)\b"


@dataclass(frozen=True)
class _SummaryRule:
    """When a first or last row of any name is the sum or the mean of the others.

    Attributes:
        min_rows: The other rows that a column needs, to be compared.
        min_sum_columns: The columns that must agree for a sum.
        min_mean_columns: And for a mean.
        tolerance: How closely, in standard deviations of the column.
    """

    min_rows: int = 4
    min_sum_columns: int = 2
    min_mean_columns: int = 3
    tolerance: float = 0.01


@dataclass(frozen=True)
class _SubtotalRule:
    """When a row between the others is a subtotal.

    Attributes:
        max_group: The rows above a subtotal that has no name, at most.
        columns: The last this many numeric columns are enough to tell one.
        rounding: The share by which a printed sum may differ from that of its printed parts.
        class_rarity: If over one row in this many says "total", that is a class of the data.
    """

    max_group: int = 1_000
    columns: int = 20
    rounding: float = 2e-3
    class_rarity: int = 3


_SUMMARY = _SummaryRule()
_SUBTOTAL = _SubtotalRule()


class Ends(NamedTuple):
    """Which ends of the table a chunk includes."""

    top: bool
    bottom: bool


def summaries_at_ends(chunk: Chunk, names: list[str], ends: Ends) -> list[int]:
    """The summaries at the top and the bottom of the table. `names` has each row's first cell."""
    lacks_numbers = chunk.lacks_numbers
    if lacks_numbers.all():  # among categories, only a word that stands alone can be a summary
        is_alone = (chunk.is_text.sum(axis=1) == 1) & (chunk.is_text.shape[1] > 1)
        names = [name if alone else "" for name, alone in zip(names, is_alone, strict=True)]
    rows = [
        row
        for row, name in enumerate(names)
        if not lacks_numbers[row] or _SUMMARY_NAME.fullmatch(name)
    ]

    summaries = []
    if ends.top:
        at_top = _named_summaries(rows, names, is_bottom=False)
        summaries += at_top
        rows = rows[len(at_top) :]
    if ends.bottom:
        at_bottom = _named_summaries(rows[::-1], names, is_bottom=True)
        summaries += at_bottom
        rows = rows[: len(rows) - len(at_bottom)]
    is_whole_table = ends.top and ends.bottom
    if is_whole_table and len(rows) > _SUMMARY.min_rows:
        summaries += [row for row in (rows[0], rows[-1]) if _is_sum_or_mean(chunk, row, rows)]
    return summaries


def _named_summaries(rows: list[int], names: list[str], *, is_bottom: bool) -> list[int]:
    """The first of `rows` that have a summary's name, if one of those names can be nothing else."""
    run = list(takewhile(lambda row: _SUMMARY_NAME.fullmatch(names[row]), rows))
    for row in run:
        name = names[row]
        match = _SUMMARY_NAME.fullmatch(name)
        if not match or not match["sure"]:
            continue
        # A name that recurs is a class, but subtotals may share the name of the last total.
        if names.count(name) == 1 or (is_bottom and "total" in name.lower()):
            return run
    return []


def _is_sum_or_mean(chunk: Chunk, candidate: int, rows: list[int]) -> bool:
    """Whether the row `candidate` is the sum of the other `rows` or, if it has text, their mean."""
    others = np.ma.masked_invalid(chunk.values[[row for row in rows if row != candidate]])
    with np.errstate(all="ignore"):
        is_compared = np.isfinite(chunk.values[candidate])
        is_compared &= others.count(axis=0) >= _SUMMARY.min_rows
        is_compared &= others.std(axis=0).filled(0) > 0
        values = chunk.values[candidate, is_compared]
        others = others[:, is_compared]
        tolerance = _SUMMARY.tolerance * others.std(axis=0)

        if len(values) >= _SUMMARY.min_sum_columns:
            is_sum = (abs(values - others.sum(axis=0)) < tolerance).all()
            if is_sum and (abs(values) > abs(others).max(axis=0)).any():
                return True
        if len(values) >= _SUMMARY.min_mean_columns and chunk.is_text[candidate].any():
            return bool((abs(values - others.mean(axis=0)) < tolerance).all())
    return False


def named_subtotals(block: Block, chunk: Chunk) -> list[int]:
    """The rows that say "subtotal", or have a word such as "total" and exceed the row above."""
    is_named = np.zeros(block.height, bool)
    for column in chunk.columns_with_text:
        words = pc.unique(block.columns[column])
        totals = words.filter(pc.match_substring_regex(words, _CONTAINS_TOTAL))
        if len(totals):
            is_named |= np.array(pc.is_in(block.columns[column], totals))
    if _SUBTOTAL.class_rarity * is_named.sum() > len(is_named):
        return []

    is_named[0] = False  # it has no row above it
    subtotals = []
    for row in np.flatnonzero(is_named).tolist():
        sizes = np.abs(chunk.values[row])
        sizes_above = np.abs(chunk.values[row - 1])
        is_larger = np.sum(sizes > sizes_above) > np.sum(sizes < sizes_above)
        if is_larger or re.search("(?i)sub-?total", " ".join(block.row(row).cells)):
            subtotals.append(row)
    return subtotals


def unnamed_subtotals(chunk: Chunk) -> list[int]:
    """The rows that each equal the sum of the rows since the last, if there are several."""
    rows = np.flatnonzero(~chunk.lacks_numbers)
    values = chunk.values[rows]
    is_numeric = np.isfinite(values[: _SUBTOTAL.max_group]).any(axis=0)
    values = values[:, is_numeric][:, -_SUBTOTAL.columns :]

    subtotals = []
    start = 0
    while size := _group_size(values[start : start + _SUBTOTAL.max_group]):
        subtotals.append(int(rows[start + size]))
        start += size + 1
    # Small integers add up by chance, but not again and again down most of the table.
    return subtotals if len(subtotals) > 1 and 2 * start > len(values) else []


def _group_size(values: np.ndarray) -> int:
    """How many rows stand above the first that is their sum: two or more, or 0 if none is."""
    candidates = values[2:]
    if not len(candidates):
        return 0
    with np.errstate(all="ignore"):
        sums_above = np.nancumsum(values, axis=0)[1:-1]
        agrees = np.isclose(candidates, sums_above, rtol=_SUBTOTAL.rounding, atol=0)
    largest_above = np.fmax.accumulate(np.abs(values), axis=0)[1:-1]
    stands_out = (np.abs(candidates) > largest_above).sum(axis=1) > 1
    is_sum = (agrees | np.isnan(candidates)).all(axis=1) & stands_out
    return 2 + int(is_sum.argmax()) if is_sum.any() else 0
