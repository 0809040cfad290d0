"""What one pass over the data says about it, and the fixed change of units that follows."""

import math
from dataclasses import dataclass

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import NOISE_FLOOR, Moments

INDICATOR_NOISE = 0.5  # a width; with 1, a sample would often take a label at random
_LARGEST = 1e100  # squares of sums of larger values overflow
_FAR = 1e8  # in the flow's units; the square of much more would overflow float32
_LOWEST = -1e35  # a log-density; at the highest price it is still a float32


def as_vectors(x: Array, padded: tuple[int, ...], xp: ArrayNamespace = NUMPY) -> Array:
    """Images are first padded with zeros to the shape `padded`."""
    if tuple(x.shape[1:]) != padded:
        x = xp.pad(x, [(0, 0), *_margins(tuple(x.shape[1:]), padded)])
    return xp.reshape(x, (-1, math.prod(padded)))


def _margins(shape: tuple[int, ...], padded: tuple[int, ...]) -> list[tuple[int, int]]:
    extras = (big - small for small, big in zip(shape, padded, strict=True))
    return [(extra // 2, extra - extra // 2) for extra in extras]


def check_magnitudes(largest: np.ndarray) -> None:
    """Refuses a column whose `largest` absolute value cannot be worked with."""
    if not (usable := largest < _LARGEST).all():
        raise InputError(
            f"Column {np.argmin(usable) + 1} holds NaN, infinity or a value beyond {_LARGEST:g}."
        )


class ColumnStatistics:
    """Moments and ranges of the rows added so far. If `wide`, the moments have no covariance."""

    def __init__(self, padded: tuple[int, ...], *, wide: bool = False) -> None:
        features = math.prod(padded)
        self.padded, self.wide, self.indicators = padded, wide, np.zeros(features, bool)
        self.moments = Moments(features, diagonal=wide)
        self.low, self.high = np.full(features, np.inf), np.full(features, -np.inf)
        self.integer = np.ones(features, bool)

    def add(self, rows: Rows) -> "ColumnStatistics":
        self.indicators = self.indicators if rows.indicators is None else rows.indicators
        for part in rows.parts():
            x = as_vectors(part.take(), self.padded)
            self.low = np.minimum(self.low, x.min(axis=0))
            self.high = np.maximum(self.high, x.max(axis=0))
            check_magnitudes(np.maximum(np.abs(self.low), np.abs(self.high)))
            if x.dtype.kind == "f":
                whole = x == np.rint(x)
                self.integer &= (whole if rows.imputed is None else whole | part.missing()).all(
                    axis=0
                )
            self.moments.add(x)
        return self


@dataclass(frozen=True)
class Scaler:
    """The flow sees `(x - offset) / unit`. Every array is float64, `[features]`.

    Attributes:
        shape: One row, as the user has it.
        padded: One row, as the flow has it.
        offset: The columns' means; one value for a whole image in the paper's recipe.
        unit: The columns' standard deviations; one value for a whole image.
        noise: The width of the uniform noise that training adds: 1 for integers.
        error_unit: Errors and linear codes are in these units: 1, or standard deviations. For an
            indicator, the root of its label's share.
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
        offset = summary.moments.mean
        spread = np.sqrt(summary.moments.variance)
        varies = spread > 0
        labels = varies & summary.indicators
        error_unit = np.where(varies & standardize, spread, 1.0)
        # As in factor analysis of mixed data: a column of labels adds at most 1 to any component.
        error_unit[labels] = np.sqrt(offset[labels])
        # A constant column takes the smallest scale there is, so that its noise ranks last.
        smallest = (spread / error_unit)[varies].min() if varies.any() else 1.0
        noise = np.where(varies, spread, smallest) * NOISE_FLOOR * math.sqrt(12)
        pixels = len(shape) == 3
        integer = summary.integer.all() | (summary.integer & varies & (not pixels))
        noise = np.where(integer, np.maximum(noise, 1.0), noise)
        noise[summary.indicators] = INDICATOR_NOISE
        unit = np.sqrt(spread**2 + noise**2 / 12)
        if pixels:
            unit = np.full_like(unit, np.sqrt(np.mean(unit**2)))
            offset = offset if per_pixel else np.full_like(offset, offset.mean())
        return cls(shape, summary.padded, offset, unit, noise, error_unit)

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Scaler":
        """For a flow that takes the data as it is."""
        zeros = np.zeros(math.prod(shape))
        return cls(shape, shape, offset=zeros, unit=zeros + 1, noise=zeros, error_unit=zeros + 1)

    @property
    def features(self) -> int:
        return len(self.offset)

    @property
    def window(self) -> tuple[slice, ...]:
        """Where the data lies within the padded shape."""
        pairs = zip(_margins(self.shape, self.padded), self.shape, strict=True)
        return tuple(slice(before, before + side) for (before, _), side in pairs)

    @property
    def error_scale(self) -> np.ndarray:
        """Turns the flow's units into the units of errors."""
        return np.asarray(self.unit / self.error_unit)

    @property
    def log_volume(self) -> float:
        """That of one unit along every column."""
        return float(np.log(self.unit).sum())

    @property
    def noise_variance(self) -> np.ndarray:
        """In the flow's units."""
        return np.asarray((self.noise / self.unit) ** 2 / 12)

    def transform(self, x: Array, xp: ArrayNamespace = NUMPY) -> Array:
        """Vectors in float64, which keeps a small spread on a large offset."""
        return (xp.asarray(as_vectors(x, self.padded, xp), np.float64) - self.offset) / self.unit

    def transform_bounded(self, x: Array, xp: ArrayNamespace = NUMPY) -> tuple[Array, Array]:
        """`transform`, with rows too far out moved in along their rays, and each row's price.

        The price is 1 or, for such a row, more.
        """
        units = xp.clip(self.transform(x, xp), -1e308, 1e308)
        far = xp.maximum(xp.max(xp.abs(units), axis=1) / _FAR, 1.0)
        return units / far[:, None], 1 + xp.log(far)

    def penalised_log_prob(self, inside: Array, price: Array, xp: ArrayNamespace = NUMPY) -> Array:
        """The data's log-density, from that of `drawn_in`'s units. A user's flow may overflow."""
        return xp.where(inside > _LOWEST, inside, _LOWEST) * price - self.log_volume

    def inverse_transform(self, units: Array, xp: ArrayNamespace = NUMPY) -> Array:
        flat = xp.asarray(units, np.float64) * self.unit + self.offset
        return xp.reshape(flat, (-1, *self.padded))[:, *self.window]

    def dequantised(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows with their noise. Any padding gets its own, as it does in training."""
        noisy = as_vectors(x, self.padded) + self.draw_noise(len(x), rng) * self.unit
        return np.asarray(noisy.reshape(-1, *self.padded), x.dtype)

    def draw_noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Dequantisation noise in the flow's units."""
        width = (self.noise / self.unit).astype(np.float32)
        return np.asarray((rng.random((count, self.features), np.float32) - 0.5) * width)

    def covariance(self, moments: Moments) -> np.ndarray:
        """The covariance of raw rows, in the flow's units."""
        return np.asarray(moments.covariance / self.unit / self.unit[:, None])
