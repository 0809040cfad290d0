"""A fitted model as data: the components of a `FlowModel`, a table's schema, and the mixture.

The components give `encode` and `decode`. The mixture gives the density of a table, and with it
imputation, p-values, contributions and samples. An image model or a chosen flow has a `density` of
its own, which then scores and samples in the mixture's place.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._columns.schema import Schema
from tfnpca._components.summary import MEASUREMENTS
from tfnpca._core.arrays import NUMPY, Array, DType, Random
from tfnpca._core.errors import InputError
from tfnpca._core.rows import chunk_rows, is_image, working_dtype
from tfnpca._density import batching, missing, sampling
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture
from tfnpca._density.p_values import empirical_p_values, expected_log_probs, microaggregated
from tfnpca._layers.flow_model import FlowModel
from tfnpca._model.indicators import IndicatorDensity

_MAX_TEMPERATURE = 100

# The quantiles of the model's own samples are read from this many, or from fewer if they are wide.
_MAX_DRAWS = 20_000
_MIN_DRAWS = 100
_MAX_DRAWN_CELLS = 2**20

# In sizing a chunk of draws, so many entries of a draw's matrix count as one feature. Seeded
# samples depend on that size.
_ENTRIES_PER_FEATURE = 4

_GRAPH_BATCH_VALUES = 8 * batching.BATCH_VALUES  # a graph's loop costs more for each turn


@dataclass(frozen=True, eq=False)
class Model(FlowModel):
    """Takes and gives rows as the user has them, with a number for each category.

    Its `weights` also hold the mixture's under "mixture", the columns' quantiles under "margins",
    and under `MEASUREMENTS` the held-out rows' "scores" and the loadings' "slopes".

    Attributes:
        schema: The schema of a table that has categories or may have missing values. The scaler and
            the layers then take its features, with indicators in place of each category.
        dof: The mixture's degrees of freedom, or None if it has no mixture.
    """

    schema: Schema | None = None
    dof: float | None = None

    @classmethod
    def from_flow(cls, flow: FlowModel, *, schema: Schema | None = None) -> Self:
        """The components of `flow`, as yet without a mixture."""
        return cls(
            scaler=flow.scaler,
            layers=flow.layers,
            density=flow.density,
            weights=flow.weights,
            spread=flow.spread,
            schema=schema,
        )

    # Its parts

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of input."""
        return (self.schema.count,) if self.schema else self.scaler.shape

    @cached_property
    def layout(self) -> Layout:
        return (self.schema or Schema(math.prod(self.shape))).layout

    @property
    def mixture(self) -> Mixture:
        """The mixture. It imputes and explains rows, whichever density scores them."""
        assert self.dof is not None
        return Mixture(self.layout, self.dof, **self.cast("mixture", np.float64))

    @property
    def margins(self) -> Margins:
        return Margins(**self.cast("margins", np.float64))

    @property
    def measurements(self) -> Mapping[str, np.ndarray]:
        """What the fit measured and did not train."""
        return self.weights.get(MEASUREMENTS, {})

    def with_mixture(self, mixture: Mixture) -> Self:
        return replace(self, dof=mixture.dof, weights=self.weights | {"mixture": mixture.weights()})

    def with_margins(self, margins: Margins) -> Self:
        return replace(self, weights=self.weights | {"margins": dict(vars(margins))})

    def with_held_out_scores(self, scores: np.ndarray) -> Self:
        """The model with these ascending scores for `p_values` to compare with."""
        measurements = {**self.measurements, "scores": scores}
        return replace(self, weights=self.weights | {MEASUREMENTS: measurements})

    @cached_property
    def on_indicators(self) -> "Model":
        """The same model, taking complete rows with indicators in place of categories."""
        return self._without_schema() if self.schema else self

    def _without_schema(self) -> "Model":
        assert self.schema
        if self.density or not self.schema.categorical:
            return replace(self, schema=None)
        density = IndicatorDensity.of(self.mixture, self.schema, self.scaler)
        return replace(self, schema=None, density=density, dof=None)

    def for_graphs(self) -> "Model":
        """The model as a SavedModel runs it. Only that of an old format differs."""
        return self

    # Components

    def encode(self, x: Array) -> Array:
        """`[rows, features]`: all the components of `[rows, *shape]`."""
        return super().encode(self.imputed_features(x))

    def decode(self, z: Array) -> Array:
        """The rows for any number of leading components."""
        return self.to_categories(super().decode(z))

    def to_indicators(self, x: Array) -> Array:
        """Each category becomes its indicators."""
        return self.schema.to_indicators(self.xp, x) if self.schema else x

    def to_categories(self, x: Array) -> Array:
        """The reverse of `to_indicators`."""
        return self.schema.to_categories(self.xp, x) if self.schema else x

    def imputed_features(self, x: Array) -> Array:
        """`to_indicators`, with its conditional mean in each missing number or indicator."""
        if not self._may_have_missing(x):
            return self.to_indicators(x)
        features = self._in_batches(self._imputed_features_of_batch, x)
        return self.xp.asarray(self.xp.reshape(features, (-1, *self.scaler.shape)), x.dtype)

    def _imputed_features_of_batch(self, rows: Array) -> Array:
        xp = self.xp
        features = self.to_indicators(rows)
        if not self._may_have_missing(rows):
            return features
        means, probabilities = missing.expected_cells(xp, self.mixture, self.margins, rows)
        if self.schema and self.schema.categorical:
            means = self.schema.expected_features(xp, means, probabilities)
        is_known = xp.equal(features, features)
        return xp.where(is_known, features, means)

    # Density

    def log_prob(self, x: Array) -> Array:
        """`[rows]`: the log-density of the known values. It is finite for any finite row."""
        if self.density:
            return super().log_prob(x)

        def of_batch(rows: Array) -> Array:
            return self.mixture.log_prob(self.xp, rows, missing=self._may_have_missing(rows))

        return self.xp.asarray(self._in_batches(of_batch, x), x.dtype)

    def impute(self, x: np.ndarray) -> np.ndarray:
        """Each missing number gets its conditional mean, and each missing category its mode."""
        imputed = missing.imputed(self.mixture, self.margins, self._vectors(x))
        return imputed.reshape(x.shape).astype(x.dtype)

    @property
    def has_contributions(self) -> bool:
        """Whether `contributions` works. It is false only for some models of old formats."""
        return True

    def contributions(self, x: np.ndarray) -> Contributions:
        return contributions(self.mixture, self._vectors(x))

    # p-values

    @property
    def is_calibrated(self) -> bool:
        return len(self.measurements.get("scores", ())) >= 2

    def calibrated(self, scores: np.ndarray) -> Self:
        """The same model, whose p-values compare a row with the normal rows of these `scores`."""
        return self.with_held_out_scores(microaggregated(scores))

    def scores(self, x: Array) -> Array:
        """The log-densities that p-values rank, in float64. A missing value lowers none."""
        if self.density and is_image(self.shape):
            return self.xp.asarray(self.log_prob(x), np.float64)
        if self.xp is NUMPY:
            return expected_log_probs(self.mixture, self._vectors(x))
        return self.mixture.log_prob(self.xp, self._vectors(x))  # a graph takes complete rows

    def p_values(self, x: Array) -> Array:
        """`[rows]`: the share of held-out rows whose score is lower."""
        if not self.is_calibrated:
            raise InputError(
                "This model has no scores of held-out rows to compare with: it is from an earlier "
                "release, of the paper's recipe for images, or fitted on too few rows. Call its "
                "calibrate method with some normal rows."
            )
        return self._p_values(x)

    def _p_values(self, x: Array) -> Array:
        return empirical_p_values(self.measurements["scores"], self.scores(x), self.xp)

    # Samples. To snap a draw is to make it a valid row: in each column's range and on its grid.

    @property
    def snaps_by_default(self) -> bool:
        """Whether samples are snapped unless the user says: a table's are, and images are not."""
        return len(self.shape) == 1 and "margins" in self.weights

    def samples(
        self,
        count: int,
        seed: int,
        temperature: float = 1.0,
        *,
        snap: bool | None = None,
        given: Mapping[int, float] | None = None,
    ) -> Iterator[np.ndarray]:
        """Seeded samples, a chunk at a time. `given` fixes the value of some columns."""
        if not 0 <= temperature <= _MAX_TEMPERATURE:
            raise InputError(
                f"The temperature must be from 0 to {_MAX_TEMPERATURE}, not {temperature}."
            )
        if snap is None:
            snap = self.snaps_by_default
        rng = np.random.default_rng(seed)
        dtype = np.dtype(working_dtype(self.scaler.shape))
        for start in range(0, count, self._rows_per_draw):
            size = min(self._rows_per_draw, count - start)
            if given:
                yield self.sample_given(given, rng, size, temperature, snap=snap)
            else:
                yield self.sample(rng, size, temperature, dtype, snap=snap)

    def sample(
        self,
        random: Random,
        count: Array | int,
        temperature: Array | float,
        dtype: DType,
        *,
        snap: bool,
    ) -> Array:
        """`[count, *shape]`: one chunk of samples, in any array library."""
        xp = self.xp
        if self.density:
            x = self._flow_sample(self.cast("density", dtype), random, count, temperature, dtype)
        else:
            mixture = self._mixture_to_sample(snap=snap)
            noise = sampling.draw_noise(xp, mixture, random, count, temperature)
            x = self._in_draws(partial(sampling.draw_rows, xp, mixture), noise)
        if snap:
            snapped = partial(sampling.snap_rows, xp, self.layout, self.margins)
            x = self._in_draws(snapped, self._vectors(x))
        return xp.asarray(xp.reshape(x, (-1, *self.shape)), dtype)

    def sample_given(
        self,
        given: Mapping[int, float],
        rng: np.random.Generator,
        count: int,
        temperature: float,
        *,
        snap: bool,
    ) -> np.ndarray:
        """Rows of a table from the mixture, with the `given` value in each of some columns."""
        x = np.full((count, *self.shape), np.nan)
        x[:, list(given)] = list(given.values())
        mixture = self._mixture_to_sample(snap=snap)
        if not snap:
            return self._in_batches(partial(sampling.draw_missing, mixture, rng, temperature), x)
        margins = self.margins
        if self.density:  # the saved margins are matched to its draws, and not to the mixture's
            mixture_alone = replace(self, density=None)
            rematched = partial(mixture_alone.margins_matched_to_samples, margins)
            margins = self.cached("margins", rematched)
        draw = partial(sampling.draw_valid_missing, mixture, margins, rng, temperature)
        return self._in_batches(draw, x)

    def margins_matched_to_samples(self, margins: Margins) -> Margins:
        """`margins`, with the monotone map of each column that takes this model's draws to them."""
        count = int(np.clip(_MAX_DRAWN_CELLS // math.prod(self.shape), _MIN_DRAWS, _MAX_DRAWS))
        model = self if self.density else self.with_mixture(self._mixture_to_sample(snap=True))
        draws = np.concatenate(list(model.samples(count, seed=0, snap=False)))
        return margins.matched_to(self.layout.numbers(NUMPY, draws))

    def _mixture_to_sample(self, *, snap: bool) -> Mixture:
        """The mixture to draw from.

        Draws that will be snapped to a grid do without the noise that stands for rounding.
        """
        if not snap:
            return self.mixture
        return self.cached("without noise", lambda: sampling.without_noise(self.xp, self.mixture))

    # Bounding the memory

    @property
    def _rows_per_draw(self) -> int:
        if self.density:
            return chunk_rows(self.scaler.features + self.density.width)
        matrix_entries = self.mixture.rank**2  # each draw takes a copy of its scale matrix's root
        return chunk_rows(self.scaler.features + matrix_entries // _ENTRIES_PER_FEATURE)

    def _in_draws(self, function: Callable[[Array], Array], x: Array) -> Array:
        """`function` of the rows. A graph divides them here, as `samples` does for NumPy."""
        if self.xp is NUMPY:
            return function(x)
        return self.xp.in_blocks(function, x, self._rows_per_draw)

    def _in_batches(self, function: Callable[[Array], Array], x: Array) -> Array:
        """`function` of the rows' vectors, in batches that bound the mixture's memory."""
        mixture = self.mixture
        if self.xp is NUMPY:
            return batching.in_batches(function, mixture, self._vectors(x))
        row_cost = mixture.row_cost(mixture.rank if self._may_have_missing(x) else 0)
        return self.xp.in_blocks(function, self._vectors(x), 1 + _GRAPH_BATCH_VALUES // row_cost)

    def _vectors(self, x: Array) -> Array:
        """The rows as the mixture takes them: flat, and in float64."""
        return self.xp.reshape(self.xp.asarray(x, np.float64), (-1, math.prod(self.shape)))

    def _may_have_missing(self, x: Array) -> bool:
        """Whether `x` may hold a NaN.

        A graph cannot look, so it allows for missing values only if the fit did.
        """
        if self.xp is NUMPY:
            return bool(np.isnan(x).any())
        return bool(self.schema and self.schema.allows_missing)
