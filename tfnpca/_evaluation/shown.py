"""One model and the rows that a page shows of it, with all that its charts need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tfnpca._layers.conditional import Factors
from tfnpca._model import explain, rarity
from tfnpca._model.columns import Columns
from tfnpca._model.model import Model
from tfnpca._names import plain
from tfnpca._recipes.linear import linear_like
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
    """`x` is as the model takes it. `named` is the k that the user asked for, if any."""

    model: Model
    linear: Model
    x: np.ndarray
    row_names: np.ndarray
    names: list[str]
    labels: Colours | None
    gain: Gain
    named: int | None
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
        return np.asarray(self.model.plain.complete(self.features)[0])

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
    def p_values(self) -> np.ndarray | None:
        if not rarity.is_calibrated(self.model):
            return None
        x = self.x.astype(working_dtype(self.model.shape))
        return in_chunks(partial(rarity.p_values, self.model), x, self.model.frame.features)

    @cached_property
    def oddest(self) -> np.ndarray:
        """Up to ten below 0.05, and at least three."""
        if (p := self.p_values) is None:
            return np.empty(0, int)
        return np.argsort(p)[: np.clip(np.sum(p < 0.05), 3, 10)]

    @cached_property
    def blamed(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the oddest rows. One that was fitted may have a factor that expects its very fault.

        So where the page has most of the fitted rows, the factors are found again without them.
        """
        model, others = self.model, Rows.of(self.x).without(self.oddest)
        if isinstance(model.conditional, Factors):
            fitted = np.sum(rarity.fitted_places(model, others.take()) >= 0)
            if fitted and 2 * fitted > len(model.weights["facts"]["sketches"]):
                model = replace(linear_like(model, others), columns=model.columns)
        return explain.blamed(model, self.x[self.oddest])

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
