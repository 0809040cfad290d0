"""A mixture with categories, as a density of continuous indicators.

A TFP distribution needs one, since its bijector works on the indicators.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._density import sampling
from tfnpca._density.mixture import Mixture
from tfnpca._layers.density import Density
from tfnpca._layers.scaler import INDICATOR_NOISE, Scaler

_SPREAD = INDICATOR_NOISE / math.sqrt(12)  # so small that the largest indicator is the right one


class IndicatorDensity(Density):
    """Each indicator is 0 or 1, plus Gaussian noise. It reads the frame's units.

    Attributes:
        mixture: It has one category for each indicator.
    """

    mixture: Mixture
    columns: Schema
    offset: tuple[float, ...]
    unit: tuple[float, ...]

    @classmethod
    def of(cls, mixture: Mixture, columns: Schema, scaler: Scaler) -> "IndicatorDensity":
        tables = []
        counts = list(mixture.layout.categories)
        for one, span in zip(columns.categorical, mixture.layout.spans, strict=True):
            logs = mixture.log_tables[span]
            merged = np.logaddexp.reduceat(logs, np.arange(one.indicators))
            tables += [merged, np.full_like(logs[:1], -1e3)]  # no indicator is for an unseen one
            counts[one.column] = one.indicators
        merged_mixture = replace(
            mixture, layout=Layout(tuple(counts)), log_tables=np.vstack(tables)
        )
        return cls(0, 0, merged_mixture, columns, tuple(scaler.offset), tuple(scaler.unit))

    @property
    def width(self) -> int:
        return self.mixture.row_cost() + self.mixture.rank**2

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        columns = self.columns
        features = h * np.array(self.unit) + np.array(self.offset)
        indicators = (features[:, columns.span(one)] for one in columns.categorical)
        codes = [xp.asarray(xp.argmax(own, axis=1), h.dtype) for own in indicators]
        rows = columns.joined(xp, features, codes)
        squares = xp.sum(xp.square((features - columns.expand(xp, rows)) / _SPREAD), axis=1)
        constant = columns.is_indicator.sum() * math.log(_SPREAD * math.sqrt(2 * math.pi))
        log_volume = np.log(self.unit).sum()
        return self.mixture.log_prob(xp, rows) - squares / 2 + float(log_volume - constant)

    def noise(
        self, xp: ArrayNamespace, w: Weights, random: Any, shape: Any, temperature: Any
    ) -> Array:
        return sampling.draw_noise(xp, self.mixture, random, shape[0], temperature, len(self.unit))

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        rows = sampling.draw_rows(xp, self.mixture, noise[:, : -len(self.unit)])
        blur = noise[:, -len(self.unit) :] * (_SPREAD * self.columns.is_indicator)
        return (self.columns.expand(xp, rows) + blur - np.array(self.offset)) / np.array(self.unit)
