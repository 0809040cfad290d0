"""The one way to hold rows out: for validation, for cross-validation and for a test split.

Each row gets a position from 0 to 1, and a share of the rows is an interval of positions. A
held-out row must be as new to a model as a future row will be, so rows that resemble each other by
more than chance get positions together: near-duplicates, and neighbours in time.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows

FOLDS = 5


@dataclass(frozen=True)
class SplitSettings:
    """How rows get their positions.

    Attributes:
        stretches: Rows in time order run through the positions this many times, so each fold is as
            many stretches. With one, a sorted table would be validated by extrapolation. With
            more, the stretches would be too short for a slow process to forget.
        first_position: That of the first such row. The lowest positions, which are held out
            first, then avoid both ends.
        common_share: A row that this share of the table repeats is a common value of discrete
            columns. New rows will repeat it too, so its copies are not kept together.
        common_rows: The fewest copies that count as common.
    """

    stretches: int = 2
    first_position: float = 0.6
    common_share: float = 0.02
    common_rows: int = 10


@dataclass(frozen=True)
class DriftSettings:
    """The test for rows in time order.

    Attributes:
        windows: How many to cut the rows into. A class of a sorted table is several windows long.
        smallest_window: In rows.
        fewest_windows: A table with fewer is taken for independent rows.
        max_columns: The most that the test reads.
        threshold: On the test's ratio. Independent rows give 1, and a slow process many times more.
    """

    windows: int = 250
    smallest_window: int = 4
    fewest_windows: int = 16
    max_columns: int = 128
    threshold: float = 1.5


SPLIT = SplitSettings()
DRIFT = DriftSettings()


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
        """Deals the observations at random or, if they drift, in stretches."""
        groups = duplicate_groups(rows)
        leaders = _leaders(groups)
        is_leader = leaders == np.arange(len(rows))
        observations = int(is_leader.sum())
        evenly_spaced = np.arange(observations) / observations

        positions = np.empty(len(rows))
        if drifts(rows.subset(is_leader)):
            positions[is_leader] = (SPLIT.first_position + SPLIT.stretches * evenly_spaced) % 1
        else:
            shuffled = np.random.default_rng(seed).permutation(len(rows))
            shuffled_leaders = shuffled[is_leader[shuffled]]
            positions[shuffled_leaders] = evenly_spaced
        return cls(groups, leaders, positions[leaders])

    def subset(self, rows: np.ndarray) -> "Split":
        return Split(self.groups[rows], self.leaders[rows], self.positions[rows])

    @property
    def is_first(self) -> np.ndarray:
        """Marks one row of each observation."""
        _, firsts = np.unique(self.leaders, return_index=True)
        marks = np.zeros(len(self.leaders), bool)
        marks[firsts] = True
        return marks

    @property
    def folds(self) -> np.ndarray:
        """Each row's fold, from 0 to `FOLDS - 1`."""
        return (self.positions * FOLDS).astype(int)

    def held_out(self, count: int) -> np.ndarray:
        """Marks up to `count` rows, and never all: those with the lowest positions."""
        count = min(count, len(self.positions) - 1)
        first_remaining = np.partition(self.positions, count)[count]
        return np.asarray(self.positions < first_remaining)


def _leaders(groups: np.ndarray) -> np.ndarray:
    """Each row follows the first of its near-duplicates, unless they are common."""
    group_sizes = np.bincount(groups)[groups]
    is_common = group_sizes >= max(SPLIT.common_rows, SPLIT.common_share * len(groups))
    return np.where(is_common, np.arange(len(groups)), groups)


def drifts(rows: Rows) -> bool:
    """Whether the rows are like a process in time, whose level moves from one stretch to the next.

    It compares the change between neighbouring windows' means with that between neighbouring rows,
    as the Allan variance does. Medians leave out the few jumps of a table that is sorted by class,
    whose rows can be dealt at random, so that no class is lost to a fold.
    """
    size = max(DRIFT.smallest_window, len(rows) // DRIFT.windows)
    starts = range(0, len(rows) - size + 1, size)
    if len(starts) < DRIFT.fewest_windows:
        return False
    features = math.prod(rows.shape)
    columns = np.linspace(0, features - 1, min(features, DRIFT.max_columns)).astype(int)

    means = []
    squared_steps = []
    # A column gives NaN where it is missing or never moves, and is then left out.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for start in starts:
            window = _read_columns(rows.subset(slice(start, start + size)), columns)
            means.append(np.nanmean(window, axis=0))
            squared_steps.append(np.nanmean(np.diff(window, axis=0) ** 2, axis=0))
        # Each column counts in units of its own steps.
        ratios = size * np.diff(means, axis=0) ** 2 / np.nanmean(squared_steps, axis=0)
        ratios[np.isinf(ratios)] = np.nan
        return bool(np.nanmedian(np.nanmean(ratios, axis=1)) > DRIFT.threshold)


def _read_columns(rows: Rows, columns: np.ndarray) -> np.ndarray:
    return np.vstack([x.reshape(len(x), -1)[:, columns] for x in rows.chunks()], dtype=float)
