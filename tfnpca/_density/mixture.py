"""The fitted mixture: its log-density, and its conditionals given some of a row's cells.

The methods that take `xp` run on NumPy, TensorFlow and, for complete rows, ONNX. Rows are
`[rows, columns]` in float64 and in the data's own units. A missing value is NaN. A category is its
index, or `UNSEEN`. The outcomes of a categorical column are its categories and the unseen one.
In this file a "component" is a mixture component, and never a principal one.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Weights

# Beyond so many standard deviations a value grows only by its log, so that squares stay finite.
_MAX_DEVIATIONS = 1e100
_LARGEST_FLOAT = 1e308  # stands for a quotient that has overflowed
_NEGLIGIBLE_LOG_RATIO = -80.0  # `exp` is slow on numbers far below it


class Conditional(NamedTuple):
    """Each component, given each row's known cells.

    Attributes:
        log_joint: `[components, rows]`, the log of its weight times its density of those cells.
        distance: `[components, rows]`, the squared Mahalanobis distance of the known numbers.
        log_precision: `[components, rows]`, the log-determinant of the missing numbers' precision.
        means: `[components, rows, rank]`. `Mixture.unscaled` makes them the missing numbers' means.
        known_count: `[rows]`, how many numbers are known.
    """

    log_joint: Array
    distance: Array
    log_precision: Array
    means: Array
    known_count: Array

    def responsibilities(self, xp: ArrayNamespace) -> Array:
        """`[components, rows]`, the probability that each row came from each component."""
        return xp.exp(self.log_joint - log_sum_exp(xp, self.log_joint))


class _Minimum(NamedTuple):
    """Each row, with its missing numbers where each component's distance is least.

    Attributes:
        steps: `[components, rows, directions]`, how far those numbers are from zero.
        coordinates: `[components, rows, rank]`, the row's coordinates there.
        whitened: `[components, rows, rank]`, its whitened residuals there.
        precision: `[components, rows, directions, directions]`, the precision of the steps. Rows
            that all lack the same numbers may share one.
    """

    steps: Array
    coordinates: Array
    whitened: Array
    precision: Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """A weighted sum of components. Each is a Student-t times a table of category probabilities.

    The Student-t is over `(numbers - centre) / unit`. In a narrow table it has a full scale matrix.
    In a wide one it has a full matrix along the shared `axes`, and a scale of 1 across them: a
    mixture of common factor analysers (Baek, McLachlan and Flack, 2010). `rank` is the number of
    axes or, without them, of numeric columns.

    Attributes:
        layout: Which columns are numeric, and which categorical.
        dof: The degrees of freedom of every component.
        centre: `[numeric]`.
        unit: `[numeric]`.
        noise: `[rank]`, the variance of rounding, which is part of every scale matrix.
        log_weights: `[components]`.
        means: `[components, rank]`.
        whiten: `[components, rank, rank]`. `whiten @ whiten.T` is the inverse scale matrix.
        log_det: `[components]`, that of `whiten`.
        log_tables: `[outcomes, components]`, the log-probability of each outcome in its column.
        axes: `[numeric, rank]`, orthonormal, or None.
    """

    layout: Layout
    dof: float
    centre: Array
    unit: Array
    noise: Array
    log_weights: Array
    means: Array
    whiten: Array
    log_det: Array
    log_tables: Array
    axes: Array | None = None

    # What the mixture is

    def weights(self) -> Weights:
        """The arrays. Their fields' names are the keys that saved files have."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("layout", "dof") and value is not None
        }

    @property
    def components(self) -> int:
        return int(self.means.shape[0])

    @property
    def rank(self) -> int:
        return int(self.means.shape[1])

    def row_cost(self, missing: int = 0) -> int:
        """About how many values the arrays hold for each row that lacks so many numbers."""
        directions = min(missing, self.rank)
        per_component = self.rank * (1 + directions) + len(self.layout.categorical) + 1
        return self.components * per_component + len(self.layout.categories) + missing * self.rank

    def component(self, index: int) -> "Mixture":
        """One component, as a mixture of its own."""
        selected = slice(index, index + 1)
        return replace(
            self,
            log_weights=np.zeros(1),
            means=self.means[selected],
            whiten=self.whiten[selected],
            log_det=self.log_det[selected],
            log_tables=self.log_tables[:, selected],
        )

    # Between the data's units and the components'

    def scaled(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[rows, numeric]`: the rows' numbers, as the components take them. NaN stays."""
        scaled = (self.layout.numbers(xp, x) - self.centre) / self.unit
        excess = xp.clip(xp.abs(scaled), _MAX_DEVIATIONS, _LARGEST_FLOAT) / _MAX_DEVIATIONS
        compressed = xp.clip(scaled, -_MAX_DEVIATIONS, _MAX_DEVIATIONS) * (1 + xp.log(excess))
        return xp.where(excess > 1, compressed, scaled)

    def coordinates(self, scaled: Array) -> Array:
        """`[rows, rank]`: scaled numbers, projected on the axes."""
        return scaled if self.axes is None else scaled @ self.axes

    def unscaled(self, xp: ArrayNamespace, coordinates: Array) -> Array:
        """`[rows, numeric]`: the numbers at these coordinates, in the data's units."""
        scaled = coordinates if self.axes is None else coordinates @ xp.transpose(self.axes)
        return self.centre + self.unit * scaled

    # The density

    def log_prob(self, xp: ArrayNamespace, x: Array, *, missing: bool = False) -> Array:
        """`[rows]`: the log-density. With `missing`, any NaN is integrated out."""
        log_joint = self.conditional(xp, x).log_joint if missing else self.log_joint(xp, x)
        return log_sum_exp(xp, log_joint)

    def log_joint(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[components, rows]`: the log of each weight times its density of complete rows."""
        log_categories = self.log_categories(xp, x, missing=False)
        dimensions = len(self.layout.numeric)
        if not dimensions:
            return log_categories
        _, distance = self.mahalanobis(xp, self.scaled(xp, x))
        log_volume = xp.sum(xp.log(self.unit))
        log_constant = self.log_det + student_constant(self.dof, dimensions) - log_volume
        return log_categories + log_constant[:, None] + self.log_kernel(xp, distance, dimensions)

    def log_categories(self, xp: ArrayNamespace, x: Array, *, missing: bool) -> Array:
        """`[components, rows]`: the log of each weight times its probability of the categories.

        With `missing`, a missing category is left out. Without, it makes the result NaN.
        """
        if not len(self.layout.categorical):
            return self.log_weights[:, None]
        codes = xp.take(x, self.layout.categorical, axis=1)
        if missing:
            is_known = xp.equal(codes, codes)  # NaN alone differs from itself
            counts = xp.asarray(is_known, np.float64)
        else:
            nan_if_missing = 0 * codes  # and 0 elsewhere
            counts = 1 + nan_if_missing
        by_column = xp.take(self.log_tables, self.layout.outcomes(xp, x), axis=0)
        return xp.transpose(xp.sum(by_column * counts[:, :, None], axis=1) + self.log_weights)

    def log_kernel(self, xp: ArrayNamespace, distance: Array, dimensions: Array | int) -> Array:
        """The part of a Student-t's log-density that depends on the squared distance."""
        return -(self.dof + dimensions) / 2 * xp.log1p(distance / self.dof)

    def mahalanobis(self, xp: ArrayNamespace, scaled: Array) -> tuple[Array, Array]:
        """Compares complete, scaled numbers with each component.

        Returns:
            whitened: `[components, rows, rank]`, the whitened residuals along the axes.
            distance: `[components, rows]`, the squared distance, along the axes and across them.
        """
        coordinates = self.coordinates(scaled)
        whitened = self._whitened(coordinates)
        distance = _squared_norm(xp, whitened)
        if self.axes is not None:
            across = _squared_norm(xp, scaled) - _squared_norm(xp, coordinates)
            distance = distance + xp.maximum(across, 0.0)
        return whitened, distance

    def _whitened(self, coordinates: Array) -> Array:
        return (coordinates - self.means[:, None]) @ self.whiten

    # Given some of a row's cells

    def expectations(self, xp: ArrayNamespace, x: Array) -> tuple[Array, Array]:
        """Given each row's known cells. Only the entries for missing cells have a meaning.

        Returns:
            means: `[rows, numeric]`.
            probabilities: `[rows, outcomes]`.
        """
        conditional = self.conditional(xp, x)
        responsibilities = conditional.responsibilities(xp)
        means = xp.sum(responsibilities[:, :, None] * conditional.means, axis=0)
        probabilities = xp.transpose(xp.exp(self.log_tables) @ responsibilities)
        return self.unscaled(xp, means), probabilities

    def conditional(self, xp: ArrayNamespace, x: Array) -> Conditional:
        """Conditions each component on each row's known cells."""
        log_categories = self.log_categories(xp, x, missing=True)
        if not len(self.layout.numeric):
            zeros = xp.zeros_like(log_categories)
            # `[components, rows, 0]`. Slicing makes it without a graph having to know its rows.
            no_means = zeros[:, :, None][:, :, :0]
            return Conditional(log_categories, zeros, zeros, no_means, known_count=zeros[0])

        scaled = self.scaled(xp, x)
        is_missing = xp.not_equal(scaled, scaled)
        means, distance, log_precision = self._minimise_distance(xp, scaled, is_missing)

        # The known numbers are again Student-t, in fewer dimensions.
        is_known = 1 - xp.asarray(is_missing, np.float64)
        known_count = xp.sum(is_known, axis=1)
        constants = student_constant(self.dof, np.arange(len(self.layout.numeric) + 1))
        log_constant = xp.take(constants, xp.asarray(known_count, np.int32), axis=0)
        log_constant = log_constant - xp.sum(is_known * xp.log(self.unit), axis=1)
        log_numbers = self.log_det[:, None] - log_precision / 2 + log_constant
        log_numbers = log_numbers + self.log_kernel(xp, distance, known_count)
        log_joint = log_categories + log_numbers
        return Conditional(log_joint, distance, log_precision, means, known_count)

    def _minimise_distance(
        self, xp: ArrayNamespace, scaled: Array, is_missing: Array
    ) -> tuple[Array, Array, Array]:
        """Moves the missing numbers from zero to where each component's distance is least.

        That place is their conditional mean, and the distance there is that of the known numbers
        alone.

        Returns:
            The `means`, `distance` and `log_precision` of a `Conditional`.
        """
        scaled = xp.where(is_missing, xp.zeros_like(scaled), scaled)
        minimum = self._newton_step(xp, scaled, is_missing)
        distance = _squared_norm(xp, minimum.whitened)
        if self.axes is None:  # at full rank the coordinates are the numbers themselves
            means = minimum.coordinates
        else:
            distance = distance + _distance_across_axes(xp, scaled, minimum)
            means = self._low_rank_means(xp, minimum)
        _, log_precision = xp.linalg.slogdet(minimum.precision)
        return means, distance, log_precision + xp.zeros_like(distance)  # one for each row

    def _newton_step(self, xp: ArrayNamespace, scaled: Array, is_missing: Array) -> _Minimum:
        """Finds the least distance in one step, since the distance is quadratic.

        Take a row x with zeros for its missing numbers, its coordinates c, and its whitened
        residuals r = (c - mean) W. Steps s along the missing directions D give

            distance(s) = |r + s D W|²  +  |x|² + |s|² - |c + s D|²
                          along the axes   across them

        which is least where

            precision sᵀ = descent
            precision    = (D W)(D W)ᵀ + (I - D Dᵀ)
            descent      = D cᵀ - (D W) rᵀ

        At full rank nothing lies across the axes. Then D cᵀ is zero, and I - D Dᵀ only puts a 1 on
        the diagonal for each direction that a row does not use.
        """
        # The shapes have K for components, N for rows and M for directions.
        coordinates = self.coordinates(scaled)  # c: [N, rank]
        whitened = self._whitened(coordinates)  # r: [K, N, rank]
        directions = self._missing_directions(xp, is_missing)  # D: [N, M, rank]
        whitened_directions = directions @ self.whiten[:, None]  # D W: [K, N, M, rank]

        identity = xp.eye(xp.shape(directions)[1], dtype=np.float64)
        precision_along = whitened_directions @ xp.matrix_transpose(whitened_directions)
        precision_across = identity - directions @ xp.matrix_transpose(directions)
        precision = precision_along + precision_across  # [K, N, M, M]
        descent = directions @ coordinates[..., None] - whitened_directions @ whitened[..., None]
        steps = xp.matrix_transpose(xp.linalg.inv(precision) @ descent)  # s: [K, N, 1, M]

        return _Minimum(
            steps=steps[:, :, 0],
            coordinates=coordinates + (steps @ directions)[:, :, 0],
            whitened=whitened + (steps @ whitened_directions)[:, :, 0],
            precision=precision,
        )

    def _low_rank_means(self, xp: ArrayNamespace, minimum: _Minimum) -> Array:
        """`[components, rows, rank]`: what the axes take to the missing numbers' means.

        The distance's gradient by the missing numbers is zero at the minimum. That makes them the
        entries of `(c - r Wᵀ) axesᵀ`, for the coordinates c and whitened residuals r there.
        """
        return minimum.coordinates - minimum.whitened @ xp.matrix_transpose(self.whiten)

    def _missing_directions(self, xp: ArrayNamespace, is_missing: Array) -> Array:
        """`[rows, directions, rank]`: how a row's coordinates move as its missing numbers change.

        The directions are orthonormal among the missing numbers. A row that lacks fewer than
        another has zeros for the rest.
        """
        if xp is NUMPY and (is_missing == is_missing[:1]).all():
            is_missing = is_missing[:1]  # one matrix for each component then serves all the rows
        width = len(self.layout.numeric)
        flags = xp.asarray(is_missing, np.int32)
        missing_count = xp.sum(flags, axis=1)
        max_count = xp.maximum(xp.max(missing_count), 1)
        # A column's key is its position, less `width` if it is missing. So the missing columns sort
        # first, in their own order, and no tie is left for the array library to break.
        sort_keys = np.arange(width, dtype=np.int32) - width * flags
        missing_first = xp.argsort(sort_keys)  # [rows, numeric]
        columns = missing_first[:, :max_count]  # [rows, max_count]
        is_used = xp.cumsum(xp.ones_like(columns), axis=1) <= missing_count[:, None]
        axes = np.eye(width) if self.axes is None else self.axes
        directions = xp.take(axes, columns, axis=0) * xp.asarray(is_used, np.float64)[:, :, None]
        if self.axes is None:
            return directions
        # Thousands of missing numbers still move a row in no more directions than there are axes.
        _, triangle = xp.linalg.qr(directions)
        return triangle


def _distance_across_axes(xp: ArrayNamespace, scaled: Array, minimum: _Minimum) -> Array:
    """`[components, rows]`: the moved row's squared length, less its part along the axes."""
    total = _squared_norm(xp, scaled) + _squared_norm(xp, minimum.steps)
    return xp.maximum(total - _squared_norm(xp, minimum.coordinates), 0.0)


def log_sum_exp(xp: ArrayNamespace, logs: Array) -> Array:
    """Over the first axis."""
    largest = xp.max(logs, axis=0)
    ratios = xp.exp(xp.maximum(logs - largest, _NEGLIGIBLE_LOG_RATIO))
    return largest + xp.log(xp.sum(ratios, axis=0))


def student_constant(dof: float, dimensions: np.ndarray | int) -> np.ndarray:
    """The log of the normalising constant of a standard multivariate Student-t."""
    log_gamma_ratio = gammaln((dof + dimensions) / 2) - gammaln(dof / 2)
    return log_gamma_ratio - dimensions / 2 * math.log(math.pi * dof)


def _squared_norm(xp: ArrayNamespace, vectors: Array) -> Array:
    if xp is NUMPY:  # several times as fast, since it makes no array of squares
        return np.einsum("...i,...i->...", vectors, vectors)
    return xp.sum(xp.square(vectors), axis=-1)
