"""Finds sentinels: numbers such as −999 that stand for a missing value."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tfnpca._core.names import listed, plain
from tfnpca._io.scan import Scan
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table

_NINES = re.compile(r"-99+(\.\d+)?|999+(\.9+)?")  # a sentinel by custom, even in a single column


@dataclass(frozen=True)
class _SentinelRule:
    """A sentinel is the minimum or the maximum of several columns, far from their other values.

    Attributes:
        distance: How far, in widths of the other values' range.
        sampled_rows: About this many rows give that range.
        min_rows: With fewer rows, nothing counts as far.
        min_distinct: Nor with fewer other values: a flag has nothing between its values.
        min_columns: How many columns must share it, unless it is all nines.
        share_of_table: Or this share of all the columns, if that is more. Among thousands, a few
            agree by chance.
        share_of_extremes: Of the columns whose extreme it is, it must be far in this share. In
            images, 255 is the maximum of many pixels, and far in only a few.
    """

    distance: float = 2
    sampled_rows: int = 2_000
    min_rows: int = 20
    min_distinct: int = 3
    min_columns: int = 2
    share_of_table: float = 0.02
    share_of_extremes: float = 0.25


_RULE = _SentinelRule()


def ask_about_sentinels(
    table: Table, matrix: np.ndarray, scan: Scan, features: list[int], settings: ReadSettings
) -> None:
    numeric = [column for column in features if column not in scan.encoders]
    observed = [column for column in numeric if scan.value_counts[column]]
    sentinels = _find_sentinels(matrix, scan, observed)
    if not sentinels:
        return
    values = ",".join(map(plain, sentinels))
    affected = sorted({column for columns in sentinels.values() for column in columns})
    names = [scan.names[column] for column in affected]
    table.ask(
        f"{values} lies far from the other values of {listed(names)}, and could mark a "
        "missing cell.",
        f"Use --na-values={values} if it does, or --na-values=none if it is a measurement.",
        settled=settings.na_values is not None or settings.applies_a_model,
    )


def _find_sentinels(matrix: np.ndarray, scan: Scan, columns: list[int]) -> dict[float, list[int]]:
    """Each sentinel, with the columns whose extreme it is. Zero is never one."""
    columns_by_extreme: dict[float, list[int]] = defaultdict(list)
    for column in columns:
        for extreme in {float(scan.minimum[column]), float(scan.maximum[column])} - {0}:
            columns_by_extreme[extreme].append(column)

    sample = matrix[:: 1 + len(matrix) // _RULE.sampled_rows]
    usually_needed = max(_RULE.min_columns, _RULE.share_of_table * len(columns))
    sentinels = {}
    for value, sharing in columns_by_extreme.items():
        needed = 1 if _NINES.fullmatch(plain(value)) else usually_needed
        if len(sharing) < needed:
            continue
        far_count = sum(_is_far(value, np.asarray(sample[:, column])) for column in sharing)
        if far_count >= max(needed, _RULE.share_of_extremes * len(sharing)):
            sentinels[value] = sharing
    return sentinels


def _is_far(value: float, column: np.ndarray) -> bool:
    others = np.unique(column[np.isfinite(column) & (column != value)]).astype(float)
    if len(column) < _RULE.min_rows or len(others) < _RULE.min_distinct:
        return False
    distance = max(others[0] - value, value - others[-1])
    return bool(distance > _RULE.distance * (others[-1] - others[0]))
