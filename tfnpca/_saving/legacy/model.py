"""A model of formats 1 to 3. It gives the results that it gave when it was saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np
from scipy.spatial import KDTree

from tfnpca._columns.schema import Schema
from tfnpca._components.summary import MEASUREMENTS
from tfnpca._core import deferred
from tfnpca._core.arrays import NUMPY, Array, DType, Random
from tfnpca._core.errors import InputError
from tfnpca._core.rows import in_chunks
from tfnpca._core.specs import Weights
from tfnpca._density.contributions import Contributions
from tfnpca._density.p_values import empirical_p_values
from tfnpca._layers.density import Density
from tfnpca._model.model import Model

# Importing a file lets a manifest name its layers and densities.
from tfnpca._saving.legacy import (  # noqa: F401
    affine_couplings,
    linear_pixel_flow,
    marginal,
    resampled,
    subspace,
)
from tfnpca._saving.legacy.conditional import Conditional, Swaps, impute_in_batches
from tfnpca._saving.legacy.ensemble import Ensemble
from tfnpca._saving.legacy.ensemble_conditional import EnsembleConditional

_FAR = 1e8  # in the scaler's units; the square of a nearer value stays finite
_SKETCH_SIZE = 4
_SAME_ROW = 1e-4  # standard deviations; float32 and a text file's rounding move a row by less


@dataclass(frozen=True, eq=False)
class LegacyModel(Model):
    """It has no mixture. Its density is of the indicators, and a `conditional` imputes.

    Its measurements also have the fitted rows' "sketches" and "p_values", and each column's "low",
    "high" and "integer". The weights under "offsets" are added to a sample's indicators.
    """

    density: Density
    conditional: Conditional | None = None

    def _without_schema(self) -> Model:
        return replace(self, schema=None)

    def for_graphs(self) -> Model:
        if self.conditional is None:
            return self
        as_graph = deferred.legacy_graphs.GraphConditional(cast(Density, self.conditional))
        return replace(self, conditional=cast(Conditional, as_graph))

    def to_categories(self, x: Array, *, sampled: bool = False) -> Array:
        if not self.schema:
            return x
        codes = []
        for place, column in enumerate(self.schema.categorical):
            indicators = x[:, self.schema.span(column)]
            if sampled:
                indicators = indicators + self.cast("offsets", x.dtype)[str(place)]
            codes.append(self.xp.asarray(self.xp.argmax(indicators, axis=1), x.dtype))
        return self.schema.joined(self.xp, x, codes)

    # Missing values

    def imputed_features(self, x: Array) -> Array:
        return self._imputed_features_and_log_prob(x)[0]

    def log_prob(self, x: Array) -> Array:
        features, of_imputed = self._imputed_features_and_log_prob(x)
        return self.xp.asarray(self._flow_log_prob(features) - of_imputed, x.dtype)

    def impute(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), self.to_categories(self.imputed_features(x)), x)

    def _imputed_features_and_log_prob(self, x: Array) -> tuple[Array, Array | float]:
        """The features with each missing one's mean, and the log-density of just those means."""
        xp = self.xp
        features = self.to_indicators(x)
        if not self._may_have_missing(features):
            return features, 0.0
        conditional, weights = self._prepared_conditional()
        scaled = self._scaled(features)
        if xp is NUMPY:
            imputed, log_prob = impute_in_batches(conditional, weights, scaled)
        else:
            imputed, log_prob = conditional.impute(xp, weights, scaled)
        is_missing = xp.asarray(xp.not_equal(scaled, scaled), np.float64)
        log_prob = log_prob - xp.sum(is_missing * np.log(self.scaler.unit), axis=1)
        imputed = xp.asarray(self.scaler.inverse_transform(imputed, xp), features.dtype)
        return xp.where(xp.equal(features, features), features, imputed), log_prob

    def _prepared_conditional(self) -> tuple[Conditional, Weights]:
        """The conditional, and its weights in float64."""
        if self.conditional is None:
            raise InputError(
                "This model cannot tell one cell from the others of its row: it is from an earlier "
                "release. Fit it again."
            )
        weights = self.cast(
            "conditional" if "conditional" in self.weights else "density", np.float64
        )
        prepare = partial(self.conditional.prepared, self.xp, weights)
        return self.conditional, self.cached("prepared", prepare)

    def _scaled(self, features: Array) -> Array:
        xp = self.xp
        scaled = self.scaler.transform(features, xp)
        return xp.where(xp.abs(scaled) > _FAR, xp.sign(scaled) * _FAR, scaled)

    # Contributions and p-values

    def _leaving_one_out(self) -> "LegacyModel":
        """A fitted row must not vouch for itself, nor a missing value make a row an anomaly."""
        if not isinstance(self.density, Ensemble):
            return self
        density = replace(self.density, leaves_one_out=True)
        conditional = self.conditional
        if isinstance(conditional, EnsembleConditional):
            conditional = EnsembleConditional(density, likeliest=True)
        make = partial(replace, self, density=density, conditional=conditional)
        return self.cached("leaving one out", make)

    @property
    def has_contributions(self) -> bool:
        return self.conditional is not None

    def contributions(self, x: np.ndarray) -> Contributions:
        """A category's is twice the log-density that its row would gain with the likeliest."""
        model = self._leaving_one_out()
        conditional, weights = model._prepared_conditional()

        def of_chunk(features: np.ndarray) -> np.ndarray:
            scores = conditional.score_cells(
                weights, model._scaled(features), model._swaps(features)
            )
            return np.stack(scores, axis=1)

        features = model.to_indicators(model.impute(x)).astype(float)
        stacked = in_chunks(of_chunk, features, 16 * conditional.cost(0), 4)
        scaled, contribution, swap_gain = stacked.swapaxes(0, 1)
        expected = self.scaler.inverse_transform(scaled).reshape(len(x), -1)
        if self.schema:
            is_indicator = self.schema.is_indicator
            expected = self.to_categories(np.where(is_indicator, swap_gain, expected))
            contribution = np.where(is_indicator, 2 * np.maximum(swap_gain, 0), contribution)
            contribution = np.maximum.reduceat(contribution, self.schema.starts, axis=1)
        return Contributions(expected, np.where(np.isnan(x).reshape(len(x), -1), 0, contribution))

    def _swaps(self, features: np.ndarray) -> Swaps | None:
        schema = self.schema
        if not (schema and schema.categorical):
            return None
        up = schema.is_indicator / self.scaler.unit
        current = np.zeros(features.shape, int)
        for span in map(schema.span, schema.categorical):
            current[:, span] = span.start + features[:, span].argmax(axis=1, keepdims=True)
        # A category that has not been seen has no indicator to leave.
        down = up[current] * np.take_along_axis(features, current, 1) * schema.is_indicator
        return Swaps(up, current, down)

    def scores(self, x: np.ndarray) -> np.ndarray:
        model = self._leaving_one_out()
        return np.asarray(model.log_prob(model.impute(x)), float)

    def _p_values(self, x: np.ndarray) -> np.ndarray:
        """A row that was fitted gets the one that it had when it was held out."""
        if self.xp is not NUMPY:
            raise InputError(
                "The p-values of a model from an earlier release have no ONNX form. Export its "
                "score_samples, or fit it again."
            )
        p_values = empirical_p_values(self.measurements["scores"], self.scores(x))
        if "sketches" in self.measurements:
            fitted = self.cached("sketches", lambda: KDTree(self.measurements["sketches"]))
            distances, places = fitted.query(self._sketches(x), distance_upper_bound=_SAME_ROW)
            was_fitted = np.isfinite(distances)
            p_values[was_fitted] = self.measurements["p_values"][places[was_fitted]]
        return p_values

    def _sketches(self, x: np.ndarray) -> np.ndarray:
        """A few fixed projections, which tell each row from the others."""
        directions = self.cached("directions", partial(_directions, self.scaler.features))
        return np.nan_to_num(self._scaled(self.to_indicators(x).astype(float))) @ directions

    def calibrated(self, scores: np.ndarray) -> Self:
        """Without the fitted rows' own p-values, which belong to the earlier limits."""
        measurements = dict(self.measurements)
        measurements.pop("sketches", None)
        measurements.pop("p_values", None)
        model = replace(self, weights=self.weights | {MEASUREMENTS: measurements})
        return Model.calibrated(model, scores)

    # Samples

    @property
    def snaps_by_default(self) -> bool:
        return False

    def sample(
        self,
        random: Random,
        count: Array | int,
        temperature: Array | float,
        dtype: DType,
        *,
        snap: bool,
    ) -> Array:
        weights = self.cast("density", dtype)
        if for_draws := getattr(self.density, "for_draws", None):
            weights = self.cached(f"draws in {dtype}", partial(for_draws, self.xp, weights))
        features = self._flow_sample(weights, random, count, temperature, dtype)
        x = self.to_categories(features, sampled=True)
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
        if "low" not in self.measurements:
            raise InputError(
                "This model cannot snap samples, since it lacks its columns' ranges: it is from an "
                "earlier release. Fit it again."
            )
        schema = self.schema or Schema(self.scaler.features)
        low = self.measurements["low"][schema.starts]
        high = self.measurements["high"][schema.starts]
        is_integer = self.measurements["integer"][schema.starts]
        is_category = schema.is_indicator[schema.starts]
        flat = x.reshape(len(x), -1)
        snapped = np.where(is_integer, np.rint(flat), flat).clip(low, high) + 0.0  # and no -0
        return np.asarray(np.where(is_category, flat, snapped).reshape(x.shape), x.dtype)


def _directions(features: int) -> np.ndarray:
    steps = np.arange(1.0, features * _SKETCH_SIZE + 1).reshape(features, -1)
    return np.asarray(np.sin(steps**2) / np.sqrt(features))
