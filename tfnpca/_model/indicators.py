"""A mixture with categories, as a density of continuous indicators.

A TFP distribution needs one, since its bijector works on the indicators.
"""

import math
from dataclasses import replace

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import Array, ArrayNamespace, Random, Shape
from tfnpca._core.specs import Weights
from tfnpca._density import sampling
from tfnpca._density.mixture import Mixture
from tfnpca._layers.density import Density
from tfnpca._layers.scaler import INDICATOR_NOISE, Scaler

# The standard deviation of the training noise. It is so small that a draw's largest indicator is
# that of its category.
_NOISE_SCALE = INDICATOR_NOISE / math.sqrt(12)
_LOG_IMPOSSIBLE = -1e3


class IndicatorDensity(Density):
    """Each indicator is 0 or 1, plus Gaussian noise. It reads the scaler's output.

    Attributes:
        mixture: It has one category for each indicator.
        schema: The table's schema.
        offset: The scaler's offset.
        unit: The scaler's unit.
    """

    mixture: Mixture
    schema: Schema
    offset: tuple[float, ...]
    unit: tuple[float, ...]

    @classmethod
    def of(cls, mixture: Mixture, schema: Schema, scaler: Scaler) -> "IndicatorDensity":
        """Merges the rare categories that share a column's last indicator."""
        log_tables = []
        counts = list(mixture.layout.categories)
        for column, span in zip(schema.categorical, mixture.layout.spans, strict=True):
            log_table = mixture.log_tables[span]
            merged = np.logaddexp.reduceat(log_table, np.arange(column.indicators))
            unseen = np.full_like(log_table[:1], _LOG_IMPOSSIBLE)  # it has no indicator
            log_tables += [merged, unseen]
            counts[column.column] = column.indicators
        mixture = replace(mixture, layout=Layout(tuple(counts)), log_tables=np.vstack(log_tables))
        return cls(
            start=0,
            stop=0,
            mixture=mixture,
            schema=schema,
            offset=tuple(scaler.offset),
            unit=tuple(scaler.unit),
        )

    @property
    def width(self) -> int:
        return self.mixture.row_cost() + self.mixture.rank**2

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        schema = self.schema
        features = h * np.array(self.unit) + np.array(self.offset)
        codes = []
        for column in schema.categorical:
            largest = xp.argmax(features[:, schema.span(column)], axis=1)
            codes.append(xp.asarray(largest, h.dtype))
        rows = schema.joined(xp, features, codes)

        noise = (features - schema.to_indicators(xp, rows)) / _NOISE_SCALE
        squares = xp.sum(xp.square(noise), axis=1)
        normaliser = schema.is_indicator.sum() * math.log(_NOISE_SCALE * math.sqrt(2 * math.pi))
        log_volume = np.log(self.unit).sum()
        return self.mixture.log_prob(xp, rows) - squares / 2 + float(log_volume - normaliser)

    def noise(
        self,
        xp: ArrayNamespace,
        w: Weights,
        random: Random,
        shape: Shape,
        temperature: Array | float,
    ) -> Array:
        """The mixture's noise, and then a standard normal value for each feature."""
        return sampling.draw_noise(xp, self.mixture, random, shape[0], temperature, len(self.unit))

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        count = len(self.unit)
        rows = sampling.draw_rows(xp, self.mixture, noise[:, :-count])
        indicator_noise = noise[:, -count:] * (_NOISE_SCALE * self.schema.is_indicator)
        features = self.schema.to_indicators(xp, rows) + indicator_noise
        return (features - np.array(self.offset)) / np.array(self.unit)
