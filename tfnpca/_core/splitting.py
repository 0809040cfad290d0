"""The one way to hold rows out: for validation, for cross-validation and for a test split.

Each row gets a position from 0 to 1, and a share of the rows is an interval of positions. A
held-out row must be as new to a model as a future row will be, so rows that would vouch for each
other get positions together: near-duplicates, and neighbours in time.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows

FOLDS = 5

# Rows in time order run through the positions this many times, so each fold is as many stretches.
# With one, a sorted table would be validated by extrapolation.
# With more, the stretches would be too short for a slow process to forget.
_STRETCHES = 2
_FIRST_POSITION = 0.6  # so that the lowest positions, which are held out first, avoid both ends

_WINDOWS = 250  # to look for drift in; a class of a sorted table is several windows long
_SMALLEST_WINDOW = 4
_FEWEST_WINDOWS = 16
_DRIFT = 1.5  # independent rows give 1, and a slow process many times more
_MAX_COLUMNS = 128  # that the test for drift reads

# A row that so many share is a common value of discrete columns, and new rows will repeat it too.
_COMMON_SHARE = 0.02
_COMMON_ROWS = 10


@dataclass(frozen=True, eq=False)
class Split:
    """How some rows are held out.

    Attributes:
        groups: `[rows]`, the first of each row's near-duplicates.
        leaders: `[rows]`, the row whose position each one takes. Rows with the same leader are
            one observation.
        positions: `[rows]`, from 0 to 1.
    """

    groups: np.ndarray
    leaders: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, rows: Rows, seed: int | list[int]) -> "Split":
        count = len(rows)
        own = np.arange(count)
        groups = duplicate_groups(rows)
        sizes = np.bincount(groups)[groups]
        leaders = np.where(sizes >= max(_COMMON_ROWS, _COMMON_SHARE * count), own, groups)
        is_first = leaders == own
        distinct = int(is_first.sum())
        ranks = np.arange(distinct) / distinct
        positions = np.empty(count)
        if drifts(rows.subset(is_first)):
            positions[is_first] = (_FIRST_POSITION + _STRETCHES * ranks) % 1
        else:
            order = np.random.default_rng(seed).permutation(count)
            positions[order[is_first[order]]] = ranks
        return cls(groups, leaders, positions[leaders])

    def subset(self, rows: np.ndarray) -> "Split":
        return Split(self.groups[rows], self.leaders[rows], self.positions[rows])

    @property
    def is_first(self) -> np.ndarray:
        """Marks one row of each observation."""
        marks = np.zeros(len(self.leaders), bool)
        marks[np.unique(self.leaders, return_index=True)[1]] = True
        return marks

    @property
    def folds(self) -> np.ndarray:
        """Each row's fold, from 0 to `FOLDS - 1`."""
        return (self.positions * FOLDS).astype(int)

    def held_out(self, count: int) -> np.ndarray:
        """Marks up to `count` rows."""
        count = min(count, len(self.positions) - 1)
        return np.asarray(self.positions < np.partition(self.positions, count)[count])


def drifts(rows: Rows) -> bool:
    """Whether the rows are like a process in time, whose level moves from one stretch to the next.

    It compares the change between neighbouring windows' means with that between neighbouring rows,
    as the Allan variance does. Medians leave out the few jumps of a table that is sorted by class,
    whose rows can be dealt at random, so that no class is lost to a fold.
    """
    size = max(_SMALLEST_WINDOW, len(rows) // _WINDOWS)
    starts = range(0, len(rows) - size + 1, size)
    if len(starts) < _FEWEST_WINDOWS:
        return False
    features = math.prod(rows.shape)
    columns = np.linspace(0, features - 1, min(features, _MAX_COLUMNS)).astype(int)
    means, steps = [], []
    # A column gives NaN where it is missing or never moves, and is then left out.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for start in starts:
            chunks = rows.subset(slice(start, start + size)).chunks()
            window = np.vstack([x.reshape(len(x), -1)[:, columns] for x in chunks], dtype=float)
            means.append(np.nanmean(window, axis=0))
            steps.append(np.nanmean(np.diff(window, axis=0) ** 2, axis=0))
        # Each column counts in units of its own steps.
        ratios = size * np.diff(means, axis=0) ** 2 / np.nanmean(steps, axis=0)
        ratios[np.isinf(ratios)] = np.nan
        return bool(np.nanmedian(np.nanmean(ratios, axis=1)) > _DRIFT)
