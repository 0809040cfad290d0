"""What a report is about: a model and its rows, with the rows' names, colours and order in time."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tfnpca._columns.roles import Role
from tfnpca._core.splitting import drifts
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._curves import Plane
from tfnpca.plot._text import as_written, shortened
from tfnpca.plot._timeline import Timeline
from tfnpca.plot._variables import MISSING, Categories, Variable

COUNTED_ROWS = "Rows count from 1."

_NAMING = (Role.IDENTIFIER, Role.DATE)  # the better first
_ROW_NAME_WIDTH = 40
_MAX_IMAGES = 10_000  # each is scored by a flow, which takes milliseconds
_RARE = 0.05  # a row with a lower p-value is listed, if there is room
_LISTED = 3, 10  # rows, at least and at most


@dataclass(frozen=True, eq=False)
class Content:
    """The index of the analysis's `extras` numbers or names the rows.

    Attributes:
        roles: Those of the extra columns.
        labels: What the user asked to colour the rows by.
        numbering: A sentence on what that index is.
        scope: A sentence on which rows these are, unless they are all.
        notes: What reading and fitting left out or assumed.
    """

    analysis: Analysis
    roles: Mapping[Hashable, Role] = field(default_factory=dict)
    labels: Hashable | pd.Series | None = None
    numbering: str = COUNTED_ROWS
    scope: str = ""
    notes: Sequence[str] = ()

    def affordable(self) -> "Content":
        """All of a table, since its owner wants to know of each row. Of many images, a sample."""
        analysis = self.analysis
        count = len(analysis.rows)
        if analysis.is_table or count <= _MAX_IMAGES:
            return self
        rows = analysis.rows.sample(_MAX_IMAGES)
        kept = np.searchsorted(analysis.rows.index, rows.index)
        labels = self.labels.iloc[kept] if isinstance(self.labels, pd.Series) else self.labels
        scope = f"{self.scope} They are a sample of {count:,}.".strip()
        analysis = replace(analysis, rows=rows, extras=analysis.extras.iloc[kept])
        return replace(self, analysis=analysis, labels=labels, scope=scope)

    @property
    def noun(self) -> str:
        return "row" if self.analysis.is_table else "image"

    @cached_property
    def plane(self) -> Plane | None:
        """That of the first two components. A table of one column has none."""
        return Plane(self.analysis) if self.analysis.components > 1 else None

    def with_role(self, role: Role) -> list[Hashable]:
        return [name for name in self.analysis.extras.columns if self.roles.get(name) == role]

    @cached_property
    def _naming_column(self) -> Hashable | None:
        """One that names the rows, unless the index does."""
        names = [name for role in _NAMING for name in self.with_role(role)]
        return names[0] if names and self.analysis.extras.index.dtype.kind in "iu" else None

    @property
    def naming(self) -> str:
        """Sentences on how the rows are named."""
        if self._naming_column is None:
            return self.numbering
        return f"{self.noun.title()}s are named by {self._naming_column}. {self.numbering}"

    def row_names(self, positions: np.ndarray) -> list[str]:
        """A name from a column comes with the row's number, since it may repeat."""
        extras = self.analysis.extras
        numbers = [_as_text(one) for one in extras.index[positions]]
        if self._naming_column is None:
            return numbers
        names = map(_as_text, extras[self._naming_column].iloc[positions])
        return [
            f"{name} ({self.noun} {number})".strip()
            for name, number in zip(names, numbers, strict=True)
        ]

    @cached_property
    def label_variable(self) -> Variable | None:
        return None if self.labels is None else self.analysis.variable(self.labels, "labels")

    @cached_property
    def categories(self) -> list[Categories]:
        """Every categorical column that varies. The one that parts the map best comes first."""
        analysis = self.analysis
        own = [analysis.names[column] for column in analysis.categories]
        found = (analysis.variable(name, "") for name in (*self.with_role(Role.CATEGORY), *own))
        varied = [one for one in found if isinstance(one, Categories) and len(one.labels) > 1]
        return sorted(varied, key=self._separation, reverse=True)

    def _separation(self, categories: Categories) -> float:
        """The share of the map's variance that lies between the categories: adjusted R²."""
        analysis = self.analysis
        points = pd.DataFrame(self.plane.clipped if self.plane else analysis.codes)
        codes = categories.codes[analysis.plotted]
        within = points - points.groupby(codes).transform("mean")
        freedom = max(len(points) - len(np.unique(codes)), 1)
        left = (within**2).sum() / freedom / points.var()
        return float((1 - left.fillna(1)).mean() * np.mean(codes != MISSING))

    @property
    def colouring(self) -> Variable | None:
        """What the figures colour the rows by."""
        return self.label_variable or next(iter(self.categories), None)

    @cached_property
    def timeline(self) -> Timeline | None:
        """The rows' times, if the index or a column of dates runs in one direction."""
        extras = self.analysis.extras
        candidates = [pd.Index(extras[name]) for name in self.with_role(Role.DATE)]
        if extras.index.dtype.kind not in "iuf":
            candidates.insert(0, extras.index)
        timelines = map(Timeline.of, candidates)
        return next((one for one in timelines if one is not None and one.is_sorted), None)

    @cached_property
    def is_in_time_order(self) -> bool:
        """Whether they have such times, or else drift as the rows of a process do."""
        analysis = self.analysis
        return analysis.is_table and (self.timeline is not None or drifts(analysis.rows))

    @cached_property
    def anomalies(self) -> np.ndarray:
        """The positions of the rows with the lowest p-values, the lowest first."""
        if not self.analysis.has_p_values:
            return np.empty(0, int)
        count = np.clip(np.sum(self.analysis.p_values < _RARE), *_LISTED)
        return self.analysis.least_likely(int(count))


def _as_text(cell: object) -> str:
    if isinstance(cell, tuple):  # of a MultiIndex
        return shortened(", ".join(map(_as_text, cell)), _ROW_NAME_WIDTH)
    return "" if pd.isna(cell) is True else shortened(as_written(cell), _ROW_NAME_WIDTH)
