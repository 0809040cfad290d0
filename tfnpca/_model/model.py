"""A change of units, a list of layers that has BatchNorm and a rotation, and a density."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import NUMPY, Array
from tfnpca._core.errors import InputError
from tfnpca._core.rows import chunk_rows, working_dtype
from tfnpca._density import batching, missing, sampling
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture
from tfnpca._density.p_values import empirical_p_values, expected_log_probs, microaggregated
from tfnpca._layers.flow_model import FlowModel
from tfnpca._model.indicators import IndicatorDensity

_HOTTEST = 100
_MATCHED_DRAWS, _MATCHED_CELLS = 20_000, 2**20  # from which the draws' quantiles are read


@dataclass(frozen=True, eq=False)
class Model(FlowModel):
    """Encodes, decodes, scores and samples in the data's own units. The dtype follows the input.

    Attributes:
        density: One that reads the layers' output, or None if the mixture is the density.
        weights: Each layer's under its place in the list, and others under "density", "mixture"
            and "margins". Under "facts" are the held-out `scores` and the loadings' `slopes`.
        spread: The components' standard deviations, with the training noise.
        xp: The array library.
        columns: Of a table that has labels or may have gaps. The frame is then that of its
            indicators.
        dof: That of the mixture. It is None in the middle of a fit, when there is none yet.
    """

    schema: Schema | None = None
    dof: float | None = None

    @classmethod
    def around(cls, flow: FlowModel, schema: Schema | None = None) -> "Model":
        """The components of `flow`, as yet without a mixture."""
        return cls(flow.scaler, flow.layers, flow.density, flow.weights, flow.spread, schema=schema)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row of input."""
        return (self.schema.count,) if self.schema else self.scaler.shape

    @cached_property
    def plain(self) -> "Model":
        """The same model, on indicators in place of labels."""
        return self._without_columns() if self.schema else self

    def _without_columns(self) -> "Model":
        assert self.schema
        if self.density or not self.schema.categorical:
            return replace(self, schema=None)
        density = IndicatorDensity.of(self.mixture, self.schema, self.scaler)
        return replace(self, schema=None, density=density, dof=None)

    @cached_property
    def layout(self) -> Layout:
        return self.schema.layout if self.schema else Layout((None,) * math.prod(self.shape))

    @property
    def mixture(self) -> Mixture:
        """What imputes and explains the rows, as vectors, whichever density scores them."""
        assert self.dof is not None
        return Mixture(self.layout, self.dof, **self.cast("mixture", np.float64))

    @property
    def margins(self) -> Margins:
        return Margins(**self.cast("margins", np.float64))

    def for_graphs(self) -> "Model":
        """With anything changed that a graph would not run as it is."""
        return self

    def with_mixture(self, mixture: Mixture) -> "Model":
        return replace(self, dof=mixture.dof, weights=self.weights | {"mixture": mixture.weights()})

    def with_margins(self, margins: Margins) -> "Model":
        return replace(self, weights=self.weights | {"margins": dict(vars(margins))})

    def expand(self, x: Array) -> Array:
        return self.schema.expand(self.xp, x) if self.schema else x

    def contract(self, x: Array) -> Array:
        return self.schema.contract(self.xp, x) if self.schema else x

    def _may_lack(self, x: Array) -> bool:
        """Whether a value may be missing. A graph looks for one only if the fit was told to."""
        return bool(
            np.isnan(x).any() if self.xp is NUMPY else self.schema and self.schema.allows_missing
        )

    def _vectors(self, x: Array) -> Array:
        """The rows as the mixture takes them."""
        return self.xp.reshape(self.xp.asarray(x, np.float64), (-1, math.prod(self.shape)))

    def _in_batches(self, function: Callable[[Array], Array], x: Array) -> Array:
        """`function` of `_vectors`, in batches that bound the mixture's memory."""
        mixture = self.mixture
        if self.xp is NUMPY:
            return batching.in_batches(function, mixture, self._vectors(x))
        cost = mixture.row_cost(mixture.rank if self._may_lack(x) else 0)
        return self.xp.in_blocks(function, self._vectors(x), 1 + 8 * batching.BATCH_VALUES // cost)

    def complete(self, x: Array) -> Array:
        """The rows as the frame takes them, with the mean of each missing number or indicator."""
        if not self._may_lack(x):
            return self.expand(x)
        xp = self.xp

        def batch(rows: Array) -> Array:
            features = self.expand(rows)
            if not self._may_lack(rows):
                return features
            means, probabilities = missing.expected_cells(xp, self.mixture, self.margins, rows)
            if self.schema and self.schema.categorical:
                means = self.schema.expand_probabilities(xp, means, probabilities)
            return xp.where(xp.equal(features, features), features, means)

        return xp.asarray(xp.reshape(self._in_batches(batch, x), (-1, *self.scaler.shape)), x.dtype)

    def encode(self, x: Array) -> Array:
        """All the components of `[rows, *shape]`."""
        return super().encode(self.complete(x))

    def decode(self, z: Array) -> Array:
        """The data for any number of leading components."""
        return self.contract(super().decode(z))

    def log_prob(self, x: Array) -> Array:
        """Of the known cells. It is finite for any finite row."""
        if self.density:
            return super().log_prob(x)

        def batch(rows: Array) -> Array:
            return self.mixture.log_prob(self.xp, rows, missing=self._may_lack(rows))

        return self.xp.asarray(self._in_batches(batch, x), x.dtype)

    def impute(self, x: np.ndarray) -> np.ndarray:
        """Each missing number gets its mean, and each missing category its mode."""
        filled = missing.imputed(self.mixture, self.margins, self._vectors(x))
        return filled.reshape(x.shape).astype(x.dtype)

    @property
    def has_contributions(self) -> bool:
        return True

    def contributions(self, x: np.ndarray) -> Contributions:
        return contributions(self.mixture, self._vectors(x))

    @property
    def is_calibrated(self) -> bool:
        return len(self.weights.get("facts", {}).get("scores", [])) >= 2

    def p_values(self, x: Array) -> Array:
        """The share of held-out rows whose log-density is lower."""
        if not self.is_calibrated:
            raise InputError(
                "This model has no scores of held-out rows to compare with: it is from an earlier "
                "release, of the paper's recipe for images, or fitted on too few rows. Call its "
                "calibrate method with some normal rows."
            )
        return self._p_values(x)

    def _p_values(self, x: Array) -> Array:
        return empirical_p_values(self.weights["facts"]["scores"], self.scores(x), self.xp)

    def scores(self, x: Array) -> Array:
        """The log-densities that p-values rank, in float64. A missing value lowers none."""
        if self.density and len(self.shape) == 3:
            return self.xp.asarray(self.log_prob(x), np.float64)
        if self.xp is NUMPY:
            return expected_log_probs(self.mixture, self._vectors(x))
        return self.mixture.log_prob(self.xp, self._vectors(x))  # a graph takes complete rows

    def calibrated(self, scores: np.ndarray) -> "Model":
        """The same model, whose p-values compare a row with the normal rows of these `scores`."""
        facts = self.weights.get("facts", {}) | {"scores": microaggregated(scores)}
        return replace(self, weights=self.weights | {"facts": facts})

    @property
    def snaps_by_default(self) -> bool:
        """A table's samples are valid rows, and an image's are the density's own draws."""
        return len(self.shape) == 1 and "margins" in self.weights

    def sample(self, random: Any, count: Any, temperature: Any, dtype: Any, *, snap: bool) -> Array:
        """`random` is like NumPy's `Generator`. With `snap`, the draws become valid rows."""
        xp = self.xp
        if self.density:
            w = self.cast("density", dtype)
            x = self._flow_sample(w, random, count, temperature, dtype)
        else:
            mixture = self._sampled_mixture(snap=snap)
            noise = sampling.draw_noise(xp, mixture, random, count, temperature)
            draw = partial(sampling.draw_rows, xp, mixture)
            x = draw(noise) if xp is NUMPY else xp.in_blocks(draw, noise, self._sample_rows)
        if snap:
            valid = partial(sampling.snap_rows, xp, self.layout, self.margins)
            x = self._vectors(x)
            x = valid(x) if xp is NUMPY else xp.in_blocks(valid, x, self._sample_rows)
        return xp.asarray(xp.reshape(x, (-1, *self.shape)), dtype)

    def _sampled_mixture(self, *, snap: bool) -> Mixture:
        if not snap:
            return self.mixture
        return self.kept("sharp", lambda: sampling.without_noise(self.xp, self.mixture))

    @property
    def _sample_rows(self) -> int:
        """How many rows to draw at a time."""
        width = self.density.width if self.density else self.mixture.rank**2 // 4
        return chunk_rows(self.scaler.features + width)

    def matched(self, margins: Margins) -> Margins:
        """With the map that takes this model's draws to the margins."""
        count = int(np.clip(_MATCHED_CELLS // math.prod(self.shape), 100, _MATCHED_DRAWS))
        model = self if self.density else self.with_mixture(self._sampled_mixture(snap=True))
        draws = np.concatenate(list(model.samples(count, seed=0, snap=False)))
        return margins.matched_to(self.layout.numbers(NUMPY, draws))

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
        mixture = self._sampled_mixture(snap=snap)
        if not snap:
            return self._in_batches(partial(sampling.draw_missing, mixture, rng, temperature), x)
        margins = self.margins
        if self.density:  # the saved map is that of its own draws
            margins = self.kept(
                "margins", lambda: replace(self, density=None).matched(self.margins)
            )
        draw = partial(sampling.draw_valid_missing, mixture, margins, rng, temperature)
        return self._in_batches(draw, x)

    def samples(
        self,
        count: int,
        seed: int,
        temperature: float = 1.0,
        *,
        snap: bool | None = None,
        given: Mapping[int, float] | None = None,
    ) -> Iterator[np.ndarray]:
        """Seeded samples, a chunk at a time."""
        if not 0 <= temperature <= _HOTTEST:
            raise InputError(f"The temperature must be from 0 to {_HOTTEST}, not {temperature}.")
        snap = self.snaps_by_default if snap is None else snap
        rng = np.random.default_rng(seed)
        dtype = np.dtype(working_dtype(self.scaler.shape))
        for start in range(0, count, self._sample_rows):
            size = min(self._sample_rows, count - start)
            if given:
                yield self.sample_given(given, rng, size, temperature, snap=snap)
            else:
                yield self.sample(rng, size, temperature, dtype, snap=snap)
