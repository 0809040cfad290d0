"""Missing cells that are written as something else: the user's marks, and far-off numbers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tfnpca._core.names import plain
from tfnpca._io.table import Chunk, Table

_FAR = 2  # widths of the other values' range, between them and a sentinel
_SAMPLED_ROWS = 2_000  # give that range
_LEAST_ROWS = 20  # are needed for it
_SHARE_OF_TABLE = 0.02  # of its columns must have it; among thousands, a few agree by chance
_SHARE_OF_ENDS = 0.25  # of the columns that end at it; in images, 255 is far off in only a few
_NINES = re.compile(r"-99+(\.\d+)?|999+(\.9+)?")  # a sentinel by custom, even in a single column


def numbers_among(marks: Sequence[str]) -> list[float]:
    numbers = []
    for mark in marks:
        with suppress(ValueError):
            numbers.append(float(mark.replace("−", "-")))
    return numbers


def with_na_values(sheet: Table, marks: Sequence[str]) -> Table:
    """A cell is missing if it is spelled as one of the `marks`, or is the same number."""
    numbers = numbers_among(marks)

    def blanked(chunk: Chunk) -> Chunk:
        is_mark = np.isin(chunk.values, numbers)
        is_mark |= np.isin(
            chunk.values, np.array(numbers, np.float32)
        )  # as a file of float32 has them
        for j in np.flatnonzero(chunk.is_text.any(axis=0)).tolist():
            is_mark[:, j] |= [cell in marks for cell in chunk.text(j)]

        def text(j: int) -> list[str]:
            pairs = zip(chunk.text(j), is_mark[:, j], strict=True)
            return ["" if is_missing or cell in marks else cell for cell, is_missing in pairs]

        values = np.where(is_mark, np.nan, chunk.values) if numbers else chunk.values
        return chunk._replace(values=values, is_text=chunk.is_text & ~is_mark, text=text)

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        return map(blanked, sheet.chunks(spelled))

    return replace(sheet, chunks=chunks, array=None if numbers else sheet.array)


def _is_far_off(value: float, column: np.ndarray) -> bool:
    others = np.unique(column[np.isfinite(column) & (column != value)]).astype(float)
    if len(column) < _LEAST_ROWS or len(others) < 3:  # a flag has nothing between its values
        return False
    distance = max(others[0] - value, value - others[-1])
    return bool(distance > _FAR * (others[-1] - others[0]))


def sentinels(
    matrix: np.ndarray, ranges: Mapping[int, tuple[float, float]]
) -> dict[float, list[int]]:
    """Each far-off value that several columns share, such as −200, with those columns.

    `ranges` has the least and the largest value of each column to look at. Zero is never one.
    """
    ending_at: dict[float, list[int]] = defaultdict(list)
    for column, ends in ranges.items():
        for value in set(ends) - {0}:
            ending_at[value].append(column)
    sample = matrix[:: 1 + len(matrix) // _SAMPLED_ROWS]
    found = {}
    for value, columns in ending_at.items():
        is_custom = _NINES.fullmatch(plain(value))
        least = max(1 if is_custom else 2, _SHARE_OF_TABLE * len(ranges))
        if len(columns) < least:
            continue
        far = [j for j in columns if _is_far_off(value, np.asarray(sample[:, j]))]
        if len(far) >= max(least, _SHARE_OF_ENDS * len(columns)):
            found[value] = columns
    return found
