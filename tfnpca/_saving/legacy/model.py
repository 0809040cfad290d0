"""A model of formats 1 to 3. It gives the results that it gave when it was saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tfnpca._columns.schema import Schema
from tfnpca._core import deferred
from tfnpca._core.arrays import NUMPY, Array
from tfnpca._core.errors import InputError
from tfnpca._density.contributions import Contributions
from tfnpca._layers.density import Density
from tfnpca._model.model import Model
from tfnpca._saving.legacy import (  # noqa: F401
    explain,
    lifting,
    linear_pixel_flow,
    marginal,
    rarity,
    sieved,
)
from tfnpca._saving.legacy.conditional import Conditional
from tfnpca._saving.legacy.gaps import fill_gaps


@dataclass(frozen=True, eq=False)
class LegacyModel(Model):
    """It has no mixture. Its density is of the indicators, and a `conditional` fills its gaps.

    Its weights under "facts" also have the fitted rows' `sketches` and `p_values`, and each
    column's `low`, `high` and `integer`. Those under "offsets" are added to a sample's indicators.
    """

    density: Density
    conditional: Conditional | None = None

    @property
    def snaps_by_default(self) -> bool:
        return False

    def _without_schema(self) -> Model:
        return replace(self, schema=None)

    def for_graphs(self) -> Model:
        return replace(
            self, conditional=cast(Any, deferred.legacy_graphs.GraphConditional(self.conditional))
        )

    def contract(self, x: Array, *, sampled: bool = False) -> Array:
        if not self.schema:
            return x
        codes = []
        for place, one in enumerate(self.schema.categorical):
            indicators = x[:, self.schema.span(one)]
            if sampled:
                indicators = indicators + self.cast("offsets", x.dtype)[str(place)]
            codes.append(self.xp.asarray(self.xp.argmax(indicators, axis=1), x.dtype))
        return self.schema.joined(self.xp, x, codes)

    def _filled(self, x: Array) -> tuple[Array, Array]:
        """The rows as the frame takes them, and the log-density of what has filled their gaps."""
        x = self.expand(x)
        return fill_gaps(self, x) if self._may_have_missing(x) else (x, 0.0)

    def complete(self, x: Array) -> Array:
        return self._filled(x)[0]

    def log_prob(self, x: Array) -> Array:
        x, of_gaps = self._filled(x)
        return self.xp.asarray(self._flow_log_prob(x) - of_gaps, x.dtype)

    def impute(self, x: np.ndarray) -> np.ndarray:
        return explain.imputed(self, x)

    @property
    def has_contributions(self) -> bool:
        return self.conditional is not None

    def contributions(self, x: np.ndarray) -> Contributions:
        return Contributions(*explain.blamed(self, x))

    def _p_values(self, x: np.ndarray) -> np.ndarray:
        if self.xp is not NUMPY:
            raise InputError(
                "The p-values of a model from an earlier release have no ONNX form. Export its "
                "score_samples, or fit it again."
            )
        return rarity.p_values(self, x)

    def scores(self, x: np.ndarray) -> np.ndarray:
        return rarity.scores(self, x)

    def calibrated(self, scores: np.ndarray) -> Model:
        """Without the fitted rows' own p-values, which belong to the earlier limits."""
        facts = self.weights.get("facts", {})
        kept = {name: facts[name] for name in facts if name not in ("sketches", "p_values")}
        return Model.calibrated(replace(self, weights=self.weights | {"facts": kept}), scores)

    def sample(self, random: Any, count: Any, temperature: Any, dtype: Any, *, snap: bool) -> Array:
        w = self.cast("density", dtype)
        if for_draws := getattr(self.density, "for_draws", None):
            w = self.kept(("draws", dtype), lambda: for_draws(self.xp, w))
        x = self._flow_sample(w, random, count, temperature, dtype)
        x = self.contract(x, sampled=True)
        return self._snapped(x) if snap else x

    def sample_given(
        self,
        given: Mapping[int, float],
        rng: np.random.Generator,
        count: int,
        temperature: float,
        *,
        snap: bool,
    ) -> np.ndarray:
        raise InputError("A model from an earlier release takes no given cells. Fit it again.")

    def _snapped(self, x: np.ndarray) -> np.ndarray:
        """Each number within the range of its fitted column, and whole if all of those were."""
        if "low" not in (facts := self.weights.get("facts", {})):
            raise InputError(
                "This model cannot snap samples, since it lacks its columns' ranges: it is from an "
                "earlier release. Fit it again."
            )
        columns, flat = self.schema or Schema(self.scaler.features), x.reshape(len(x), -1)
        low, high, integer = (facts[name][columns.starts] for name in ("low", "high", "integer"))
        near = np.where(integer, np.rint(flat), flat).clip(low, high) + 0.0  # and no -0
        labels = columns.is_indicator[columns.starts]
        return np.asarray(np.where(labels, flat, near).reshape(x.shape), x.dtype)
