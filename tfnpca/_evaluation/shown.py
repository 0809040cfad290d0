"""One model and the rows that a page shows of it, with all that its charts need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnpca._density.contributions import Contributions
from tfnpca._density.table import TableDensity
from tfnpca._model import explain
from tfnpca._model.columns import Columns
from tfnpca._model.model import Model
from tfnpca._names import plain
from tfnpca._recipes.pipeline import refitted_density
from tfnpca._rows import Rows, in_chunks, working_dtype

_MAX_ROWS, _MAX_CELLS = 20_000, 2**23
MAX_CLASSES = 20


def at_most(rows: Rows) -> Rows:
    return rows.sample(min(_MAX_ROWS, _MAX_CELLS // int(np.prod(rows.shape))))


@dataclass(frozen=True)
class Gain:
    """The model's and linear PCA's error at each of `ks`, which start at 0, on new rows."""

    ks: Sequence[int]
    errors: Sequence[float]
    linear_errors: Sequence[float]
    rows: str  # which those were


@dataclass(frozen=True)
class Colours:
    """Each row's index into `classes`, or -1. With too many classes, `values` may be quantities."""

    name: str
    index: np.ndarray
    classes: list[str]

    @cached_property
    def values(self) -> np.ndarray | None:
        try:
            numbers = np.array([*self.classes, "nan"], float)
        except ValueError:
            return None
        return numbers[self.index] if len(self.classes) > MAX_CLASSES else None

    @property
    def groups(self) -> list[str]:
        return self.classes if len(self.classes) <= MAX_CLASSES else []


@dataclass(frozen=True)
class Shown:
    """`x` is as the model takes it. `named` is the k that the user asked for, if any.

    `was_fitted` says that the rows of `x` are those of a table that the model was fitted on.
    """

    model: Model
    linear: Model
    x: np.ndarray
    row_names: np.ndarray
    names: list[str]
    labels: Colours | None
    gain: Gain
    named: int | None
    was_fitted: bool
    numbering: str = "Rows count from 1, without any header."

    @cached_property
    def columns(self) -> Columns:
        return self.model.columns or Columns(len(self.names))

    @cached_property
    def colours(self) -> Colours | None:
        """The labels or, without any, the model's first column of a few labels."""
        few = [one for one in self.columns.labelled if len(one.labels) <= MAX_CLASSES]
        if self.labels or not few:
            return self.labels
        index = np.nan_to_num(self.x[:, few[0].column], nan=-1).astype(int)
        return Colours(self.names[few[0].column], index, list(map(plain, few[0].labels)))

    @cached_property
    def features(self) -> np.ndarray:
        """With indicators for labels, and NaN in the gaps."""
        return np.asarray(self.model.expand(self.x.astype(working_dtype(self.model.shape))))

    @cached_property
    def feature_names(self) -> list[str]:
        return self.columns.feature_names(self.names)

    @cached_property
    def whole(self) -> np.ndarray:
        return np.asarray(self.model.complete(self.x.astype(working_dtype(self.model.shape))))

    @property
    def count(self) -> int:
        """How many components the page explains."""
        return min(max(self.named or 3, 2), 8, self.model.frame.features)

    def _encoded(self, model: Model) -> np.ndarray:
        return in_chunks(lambda x: model.encode(x)[:, : self.count], self.whole, model.row_cost)

    @cached_property
    def codes(self) -> np.ndarray:
        return self._encoded(self.model.plain)

    @cached_property
    def linear_codes(self) -> np.ndarray:
        return self._encoded(self.linear)

    @cached_property
    def _validated(self) -> TableDensity | None:
        """A fitted row would vouch for itself, so each is judged by a mixture of the others."""
        if not self.was_fitted:
            return None
        density = refitted_density(self.model, self.x.astype(float))
        return density if len(density.scores) and len(density.x) == len(self.x) else None

    @cached_property
    def p_values(self) -> np.ndarray | None:
        if self._validated:
            return self._validated.held_out_p_values()
        if not self.model.is_calibrated:
            return None
        x = self.x.astype(working_dtype(self.model.shape))
        return in_chunks(self.model.p_values, x, self.model.frame.features)

    @cached_property
    def oddest(self) -> np.ndarray:
        """Up to ten below 0.05, and at least three."""
        if (p := self.p_values) is None:
            return np.empty(0, int)
        return np.argsort(p)[: np.clip(np.sum(p < 0.05), 3, 10)]

    @cached_property
    def blamed(self) -> Contributions:
        """Of the oddest rows."""
        if self._validated:
            return self._validated.held_out_contributions(self.oddest)
        return self.model.contributions(self.x[self.oddest])

    @cached_property
    def loadings(self) -> np.ndarray:
        """In standard deviations of both the feature and the component."""
        spread = self.whole.std(axis=0) / self.model.error_unit
        slopes = explain.loadings(self.model, self.count) * self.codes.std(axis=0)[:, None]
        return np.asarray(slopes / np.where(spread > 0, spread, np.inf))


def shown_ks(model: Model, named: int | None) -> list[int]:
    """From 0 to a little beyond the k that matters."""
    most = min(model.frame.features - 1, max(2 * (named or 0), 8 if len(model.shape) == 1 else 32))
    return sorted({*range(min(most, 32) + 1), min(named or 0, most)})
