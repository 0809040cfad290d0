"""What one pass over the data says about its columns, and the change of units that follows."""

import math
from dataclasses import dataclass

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, is_image
from tfnpca._core.statistics import NOISE_FLOOR, Moments

INDICATOR_NOISE = 0.5  # a width; with 1, a sample would often take a category at random

_MAX_VALUE = 1e100  # squares of sums of larger values overflow
_MAX_FINITE = 1e308  # an infinity is clipped to this
_MAX_SCALED = 1e8  # in the flow's units; the square of much more would overflow float32
_MIN_LOG_PROB = -1e35  # times the highest penalty, it is still a float32


def as_vectors(x: Array, padded: tuple[int, ...], xp: ArrayNamespace = NUMPY) -> Array:
    """Flattens each row. An image is first padded with zeros to the shape `padded`."""
    shape = tuple(x.shape[1:])
    if shape != padded:
        x = xp.pad(x, [(0, 0), *_margins(shape, padded)])
    return xp.reshape(x, (-1, math.prod(padded)))


def _margins(shape: tuple[int, ...], padded: tuple[int, ...]) -> list[tuple[int, int]]:
    """The padding before and after each axis, which centres an image."""
    extras = [large - small for small, large in zip(shape, padded, strict=True)]
    return [(extra // 2, extra - extra // 2) for extra in extras]


def check_magnitudes(largest: np.ndarray) -> None:
    """Refuses a column whose `largest` absolute value cannot be worked with."""
    is_usable = largest < _MAX_VALUE
    if not is_usable.all():
        column = np.argmin(is_usable) + 1
        raise InputError(f"Column {column} holds NaN, infinity or a value beyond {_MAX_VALUE:g}.")


class ColumnStatistics:
    """The moments and ranges of the rows added so far. Each array is `[features]`.

    Attributes:
        padded: The shape that a row is padded to.
        wide: Whether the moments do without a covariance.
        moments: The columns' means, and their variances or covariance.
        low: Each column's least value.
        high: Its greatest.
        integer: Marks the columns whose known values are all whole numbers.
        indicators: Marks the columns that stand for a category.
    """

    def __init__(self, padded: tuple[int, ...], *, wide: bool = False) -> None:
        features = math.prod(padded)
        self.padded = padded
        self.wide = wide
        self.moments = Moments(features, diagonal=wide)
        self.low = np.full(features, np.inf)
        self.high = np.full(features, -np.inf)
        self.integer = np.ones(features, bool)
        self.indicators = np.zeros(features, bool)

    def add(self, rows: Rows) -> "ColumnStatistics":
        """Takes in more rows, and returns itself."""
        if rows.indicators is not None:
            self.indicators = rows.indicators
        for part in rows.parts():
            x = as_vectors(part.take(), self.padded)
            self.low = np.minimum(self.low, x.min(axis=0))
            self.high = np.maximum(self.high, x.max(axis=0))
            check_magnitudes(np.maximum(np.abs(self.low), np.abs(self.high)))
            if x.dtype.kind == "f":
                is_whole = x == np.rint(x)
                if rows.imputed is not None:
                    is_whole |= part.missing()
                self.integer &= is_whole.all(axis=0)
            self.moments.add(x)
        return self


@dataclass(frozen=True)
class Scaler:
    """The fixed change of units before a flow, which sees `(x - offset) / unit`.

    Every array is float64, `[features]`.

    Attributes:
        shape: One row, as the user has it.
        padded: One row, as the flow has it.
        offset: The columns' means; one value for a whole image in the paper's recipe.
        unit: The columns' standard deviations; one value for a whole image.
        noise: The width of the uniform noise that training adds: 1 for integers.
        error_unit: Errors and linear codes are in these units: 1, or standard deviations. For an
            indicator, the root of its category's share.
    """

    shape: tuple[int, ...]
    padded: tuple[int, ...]
    offset: np.ndarray
    unit: np.ndarray
    noise: np.ndarray
    error_unit: np.ndarray

    @classmethod
    def measure(
        cls,
        summary: ColumnStatistics,
        shape: tuple[int, ...],
        *,
        standardize: bool,
        per_pixel: bool,
    ) -> "Scaler":
        """The scaler for data with these statistics.

        Args:
            summary: Those of the training rows.
            shape: That of one row, before any padding.
            standardize: Whether errors count in standard deviations.
            per_pixel: Whether each pixel of an image has its own offset.
        """
        offset = summary.moments.mean
        error_unit = _error_units(summary, standardize=standardize)
        noise = _noise_widths(summary, error_unit, of_images=is_image(shape))
        unit = np.sqrt(_spread(summary) ** 2 + _uniform_variance(noise))
        if is_image(shape):
            unit = np.full_like(unit, np.sqrt(np.mean(unit**2)))
        if is_image(shape) and not per_pixel:
            offset = np.full_like(offset, offset.mean())
        return cls(shape, summary.padded, offset, unit, noise, error_unit)

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Scaler":
        """For a flow that takes the data as it is."""
        zeros = np.zeros(math.prod(shape))
        ones = np.ones(math.prod(shape))
        return cls(shape, shape, offset=zeros, unit=ones, noise=zeros, error_unit=ones)

    @property
    def features(self) -> int:
        """The number of values in a padded row."""
        return len(self.offset)

    @property
    def window(self) -> tuple[slice, ...]:
        """Where the data lies within the padded shape."""
        befores = [before for before, _ in _margins(self.shape, self.padded)]
        pairs = zip(befores, self.shape, strict=True)
        return tuple(slice(before, before + side) for before, side in pairs)

    @property
    def error_scale(self) -> np.ndarray:
        """Turns the flow's units into the units of errors."""
        return np.asarray(self.unit / self.error_unit)

    @property
    def log_volume(self) -> float:
        """The log-det of `inverse_transform`."""
        return float(np.log(self.unit).sum())

    # Changing units

    def transform(self, x: Array, xp: ArrayNamespace = NUMPY) -> Array:
        """`[rows, features]` in float64, which keeps a small spread on a large offset."""
        vectors = xp.asarray(as_vectors(x, self.padded, xp), np.float64)
        return (vectors - self.offset) / self.unit

    def inverse_transform(self, scaled: Array, xp: ArrayNamespace = NUMPY) -> Array:
        """`[rows, *shape]` in float64."""
        vectors = xp.asarray(scaled, np.float64) * self.unit + self.offset
        return xp.reshape(vectors, (-1, *self.padded))[:, *self.window]

    def covariance(self, moments: Moments) -> np.ndarray:
        """The covariance of raw rows, in the flow's units."""
        return np.asarray(moments.covariance / self.unit / self.unit[:, None])

    # Rows so far out that a flow would overflow

    def transform_bounded(self, x: Array, xp: ArrayNamespace = NUMPY) -> tuple[Array, Array]:
        """`transform`, but a row that is too far out is moved straight towards the centre.

        Returns:
            The scaled rows, and a `[rows]` penalty for `penalised_log_prob`. It is 1, or more for a
            row that was moved, so that rows further out still score lower.
        """
        scaled = xp.clip(self.transform(x, xp), -_MAX_FINITE, _MAX_FINITE)
        excess = xp.maximum(xp.max(xp.abs(scaled), axis=1) / _MAX_SCALED, 1.0)
        return scaled / excess[:, None], 1 + xp.log(excess)

    def penalised_log_prob(
        self, log_prob: Array, penalty: Array, xp: ArrayNamespace = NUMPY
    ) -> Array:
        """The log-density of the data, from that of the rows that `transform_bounded` gave."""
        # A user's flow may still overflow. Unlike `maximum`, this also replaces NaN.
        finite = xp.where(log_prob > _MIN_LOG_PROB, log_prob, _MIN_LOG_PROB)
        return finite * penalty - self.log_volume

    # Dequantisation

    @property
    def noise_variance(self) -> np.ndarray:
        """In the flow's units."""
        return _uniform_variance(self.noise / self.unit)

    def draw_noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`[count, features]` of noise, in float32 and the flow's units."""
        width = (self.noise / self.unit).astype(np.float32)
        return np.asarray((rng.random((count, self.features), np.float32) - 0.5) * width)

    def dequantised(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows with their noise. Any padding gets its own, as it does in training."""
        noisy = as_vectors(x, self.padded) + self.draw_noise(len(x), rng) * self.unit
        return np.asarray(noisy.reshape(-1, *self.padded), x.dtype)


def _spread(summary: ColumnStatistics) -> np.ndarray:
    return np.sqrt(summary.moments.variance)


def _uniform_variance(width: np.ndarray) -> np.ndarray:
    return np.asarray(width**2 / 12)


def _error_units(summary: ColumnStatistics, *, standardize: bool) -> np.ndarray:
    spread = _spread(summary)
    varies = spread > 0
    units = np.where(varies & standardize, spread, 1.0)
    # As in factor analysis of mixed data: a categorical column adds at most 1 to any component.
    is_indicator = varies & summary.indicators
    units[is_indicator] = np.sqrt(summary.moments.mean[is_indicator])
    return units


def _noise_widths(
    summary: ColumnStatistics, error_unit: np.ndarray, *, of_images: bool
) -> np.ndarray:
    """The noise floor, and at least 1 for integers."""
    spread = _spread(summary)
    varies = spread > 0
    # A constant column takes the smallest scale there is, so that its noise ranks last.
    smallest = (spread / error_unit)[varies].min() if varies.any() else 1.0
    widths = np.where(varies, spread, smallest) * NOISE_FLOOR * math.sqrt(12)

    # A pixel or a constant column counts as an integer only if all the columns do.
    is_integer = summary.integer.all() | (summary.integer & varies & (not of_images))
    widths = np.where(is_integer, np.maximum(widths, 1.0), widths)
    widths[summary.indicators] = INDICATOR_NOISE
    return widths
