"""Where each row stands on a control chart's horizontal axis."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tfnpca._core.names import plain
from tfnpca.plot._text import as_written

# Numbers in this range may be dates that are written as 20240131.
_FIRST_COMPACT_DATE = 19_000_101
_LAST_COMPACT_DATE = 21_001_231


@dataclass(frozen=True, eq=False)
class Timeline:
    """A time or a number for each row.

    Attributes:
        name: For the axis.
        cells: As the user wrote them.
        times: As numbers or `datetime64`.
    """

    name: str
    cells: pd.Index
    times: np.ndarray

    @classmethod
    def of(cls, cells: pd.Index) -> Self | None:
        """None unless every cell is a number, a time, or a date as text."""
        times = _parsed(cells)
        if times is None or times.hasnans:
            return None
        default_name = "row" if times.dtype.kind in "iu" else "time"
        name = str(cells.name or default_name)
        if isinstance(times, pd.DatetimeIndex) and times.tz is not None:
            if not _keeps_its_order(times):  # the clocks go back
                times = times.tz_convert("UTC")
            return cls(f"{name} ({times.tz})", cells, times.tz_localize(None).to_numpy())
        return cls(name, cells, np.asarray(times))

    @classmethod
    def counting(cls, numbers: pd.Index) -> Self:
        """For rows that have numbers, but no times."""
        return cls("row", numbers.rename("row"), np.asarray(numbers))

    @property
    def has_dates(self) -> bool:
        return np.issubdtype(self.times.dtype, np.datetime64)

    @property
    def is_sorted(self) -> bool:
        """Whether the rows run through time, forwards or backwards."""
        return _is_sorted(pd.Index(self.times))

    @cached_property
    def order(self) -> np.ndarray:
        """The rows' positions, the earliest first."""
        return np.argsort(self.times, kind="stable")

    def text(self, position: int) -> str:
        """A row's time, as the user wrote it."""
        return as_written(self.cells[position])


def _is_sorted(times: pd.Index) -> bool:
    is_monotonic = times.is_monotonic_increasing or times.is_monotonic_decreasing
    return bool(is_monotonic and times[0] != times[-1])


def _keeps_its_order(times: pd.DatetimeIndex) -> bool:
    """Whether the local clock orders the times as they happened."""
    return bool(times.sort_values().tz_localize(None).is_monotonic_increasing)


def _parsed(cells: pd.Index) -> pd.Index | None:
    """As times or numbers, if they can be read so."""
    if isinstance(cells, pd.PeriodIndex):
        return cells.to_timestamp()
    if isinstance(cells, pd.TimedeltaIndex):
        return cells.total_seconds()
    if isinstance(cells, pd.DatetimeIndex):
        return cells
    if isinstance(cells, pd.MultiIndex):
        return None
    numbers = pd.Index(pd.to_numeric(cells, errors="coerce"))
    if numbers.hasnans:
        return _dates(cells.astype(str))
    if numbers.min() >= _FIRST_COMPACT_DATE and numbers.max() <= _LAST_COMPACT_DATE:
        dates = _dates(numbers.map(plain))
        return numbers if dates is None else dates
    return numbers


def _dates(texts: pd.Index) -> pd.Index | None:
    """Whether the day or the month comes first is told by which reading puts them in order."""
    readings = []
    for is_day_first in (False, True):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            form = guess_datetime_format(str(texts[0]), dayfirst=is_day_first)
        if form is None:
            continue
        if form.startswith("%Y-"):
            form = "ISO8601"  # whose precision may vary from row to row
        has_zone = pd.to_datetime(texts[:1], format=form, errors="coerce").tz is not None
        dates = pd.to_datetime(texts, format=form, errors="coerce", utc=has_zone)
        if not dates.hasnans:
            readings.append(dates)
    return max(readings, key=_is_sorted, default=None)
