"""What a report is about: a model and its rows, with the rows' names, colours and order in time."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tfnpca._columns.roles import Role
from tfnpca._core.splitting import drifts
from tfnpca.plot import _arguments
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._anomalies import AnomalyScores
from tfnpca.plot._curves import Plane
from tfnpca.plot._text import as_written, shortened
from tfnpca.plot._timeline import Timeline
from tfnpca.plot._variables import MISSING, Categorical, Variable, variable_of

COUNTED_ROWS = "Rows count from 1."

_ROW_NAME_WIDTH = 40  # characters
_MAX_IMAGES = 10_000  # each is scored by a flow, which takes milliseconds

# The anomalies that a page lists are those below this p-value, within these numbers.
_RARE = 0.05
_MIN_ANOMALIES = 3
_MAX_ANOMALIES = 10


@dataclass(frozen=True, eq=False)
class Content:
    """What the sections of a report share. Each result is computed once.

    Attributes:
        analysis: The model and the rows. The index of its `extras` numbers or names the rows.
        roles: Those of the extra columns.
        labels: What the user asked to colour the rows by, with a cell for each.
        numbering: A sentence on what that index is.
        scope: A sentence on which rows these are, unless they are all.
        notes: What reading and fitting left out or assumed.
    """

    analysis: Analysis
    roles: Mapping[Hashable, Role] = field(default_factory=dict)
    labels: pd.Series | None = None
    numbering: str = COUNTED_ROWS
    scope: str = ""
    notes: Sequence[str] = ()

    def affordable(self) -> Self:
        """All of a table, since its owner wants to know of each row. Of many images, a sample."""
        analysis = self.analysis
        count = len(analysis.rows)
        if analysis.is_table or count <= _MAX_IMAGES:
            return self
        rows = analysis.rows.sample(_MAX_IMAGES)
        positions = np.searchsorted(analysis.rows.index, rows.index)
        return replace(
            self,
            analysis=replace(analysis, rows=rows, extras=analysis.extras.iloc[positions]),
            labels=None if self.labels is None else self.labels.iloc[positions],
            scope=f"{self.scope} They are a sample of {count:,}.".strip(),
        )

    @cached_property
    def plane(self) -> Plane | None:
        """That of the first two components. A table of one column has none."""
        return Plane(self.analysis) if self.analysis.component_count > 1 else None

    def with_role(self, role: Role) -> list[Hashable]:
        """The names of the extra columns that have it."""
        return [name for name in self.analysis.extras.columns if self.roles.get(name) == role]

    # The rows' names

    @property
    def noun(self) -> str:
        return "row" if self.analysis.is_table else "image"

    @property
    def naming(self) -> str:
        """Sentences on how the rows are named."""
        if self._naming_column is None:
            return self.numbering
        return f"{self.noun.title()}s are named by {self._naming_column}. {self.numbering}"

    def row_names(self, positions: np.ndarray) -> list[str]:
        """A name from a column comes with the row's number, since it may repeat."""
        extras = self.analysis.extras
        numbers = [_as_text(number) for number in extras.index[positions]]
        if self._naming_column is None:
            return numbers
        names = map(_as_text, extras[self._naming_column].iloc[positions])
        return [
            f"{name} ({self.noun} {number})".strip()
            for name, number in zip(names, numbers, strict=True)
        ]

    @cached_property
    def _naming_column(self) -> Hashable | None:
        """An identifier or else a date, unless the index does more than number the rows."""
        candidates = self.with_role(Role.IDENTIFIER) + self.with_role(Role.DATE)
        index_is_numbers = self.analysis.extras.index.dtype.kind in "iu"
        return candidates[0] if candidates and index_is_numbers else None

    # The rows' colours

    def variable(self, column: Hashable) -> Variable:
        """One of the model's columns or of the extra ones, by name."""
        return _arguments.variable(self.analysis, column, "A report")

    @cached_property
    def label_variable(self) -> Variable | None:
        return None if self.labels is None else variable_of(self.labels)

    @cached_property
    def categoricals(self) -> list[Categorical]:
        """Every categorical column that varies. The one that the map separates best comes first."""
        model_columns = [self.analysis.names[column] for column in self.analysis.categories]
        categoricals = []
        for name in [*self.with_role(Role.CATEGORY), *model_columns]:
            variable = self.variable(name)
            if isinstance(variable, Categorical) and len(variable.categories) > 1:
                categoricals.append(variable)
        return sorted(categoricals, key=self._separation, reverse=True)

    @property
    def colouring(self) -> Variable | None:
        """What the figures colour the rows by."""
        return self.label_variable or next(iter(self.categoricals), None)

    def _separation(self, variable: Categorical) -> float:
        """The map's adjusted R² on the categories, times the share of the rows that have one."""
        analysis = self.analysis
        points = pd.DataFrame(self.plane.clipped if self.plane else analysis.codes)
        codes = variable.codes[analysis.plotted]
        residuals = points - points.groupby(codes).transform("mean")
        degrees_of_freedom = max(len(points) - len(np.unique(codes)), 1)
        unexplained = (residuals**2).sum() / degrees_of_freedom / points.var()
        explained = (1 - unexplained.fillna(1)).mean()
        return float(explained * np.mean(codes != MISSING))

    # The rows' order in time

    @cached_property
    def timeline(self) -> Timeline | None:
        """The rows' times, if the index or a column of dates runs in one direction."""
        extras = self.analysis.extras
        candidates = [pd.Index(extras[name]) for name in self.with_role(Role.DATE)]
        if extras.index.dtype.kind not in "iuf":
            candidates.insert(0, extras.index)
        for cells in candidates:
            timeline = Timeline.of(cells)
            if timeline is not None and timeline.is_sorted:
                return timeline
        return None

    @cached_property
    def is_in_time_order(self) -> bool:
        """Whether they have such times, or else drift as the rows of a process do."""
        analysis = self.analysis
        return analysis.is_table and (self.timeline is not None or drifts(analysis.rows))

    # The anomalies

    @cached_property
    def scores(self) -> AnomalyScores:
        return AnomalyScores(self.analysis)

    @cached_property
    def anomalies(self) -> np.ndarray:
        """The positions of the rows with the lowest p-values, the lowest first."""
        if not self.scores.has_p_values:
            return np.empty(0, int)
        rare = np.sum(self.scores.p_values < _RARE)
        return self.scores.least_likely(int(np.clip(rare, _MIN_ANOMALIES, _MAX_ANOMALIES)))


def _as_text(cell: object) -> str:
    if isinstance(cell, tuple):  # of a MultiIndex
        return shortened(", ".join(map(_as_text, cell)), _ROW_NAME_WIDTH)
    if pd.isna(cell) is True:  # of a list, it would be an array
        return ""
    return shortened(as_written(cell), _ROW_NAME_WIDTH)
