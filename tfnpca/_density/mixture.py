"""The fitted mixture: its log-density, and its conditionals given some of a row's cells.

The methods that take `xp` run on NumPy, TensorFlow and, for complete rows, ONNX. Rows are
`[rows, columns]` in float64 and in the data's own units. A missing value is NaN. A category is its
index, and -1 is a category that the fit has not seen.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Weights

_FARTHEST = 1e100  # standard deviations; further values are drawn in, so that squares stay finite
_NEGLIGIBLE = -80.0  # a difference of logs; `exp` is slow on numbers far below it


class Conditional(NamedTuple):
    """Each component, given each row's known cells.

    Attributes:
        log_joint: `[components, rows]`, the log of its weight times its density of those cells.
        distance: `[components, rows]`, the squared Mahalanobis distance of the known numbers.
        log_precision: `[components, rows]`, the log-determinant of the missing numbers' precision.
        means: `[components, rows, rank]`. Times the axes, they give the missing numbers' means.
        known: `[rows]`, how many numbers are known.
    """

    log_joint: Array
    distance: Array
    log_precision: Array
    means: Array
    known: Array

    def responsibilities(self, xp: ArrayNamespace) -> Array:
        """`[components, rows]`, the probability that each row came from each component."""
        return xp.exp(self.log_joint - log_sum_exp(xp, self.log_joint))


def log_sum_exp(xp: ArrayNamespace, logs: Array) -> Array:
    """Over the first axis."""
    top = xp.max(logs, axis=0)
    return top + xp.log(xp.sum(xp.exp(xp.maximum(logs - top, _NEGLIGIBLE)), axis=0))


def student_constant(dof: float, dimensions: Any) -> Any:
    """The log of the normalising constant of a standard multivariate Student-t."""
    gammas = gammaln((dof + dimensions) / 2) - gammaln(dof / 2)
    return gammas - dimensions / 2 * math.log(math.pi * dof)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A weighted sum of components. Each is a Student-t times a table of category probabilities.

    The Student-t is over `(numbers - centre) / unit`. In a narrow table it has a full scale matrix.
    In a wide one it has a full matrix along the shared `axes`, and a scale of 1 across them: a
    mixture of common factor analysers (Baek, McLachlan and Flack, 2010). `rank` is the number of
    axes or, without them, of numeric columns.

    Attributes:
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

    def weights(self) -> Weights:
        """The arrays, under the keys that saved files have."""
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        return {name: arrays[name] for name in arrays if name not in ("layout", "dof")}

    @property
    def components(self) -> int:
        return int(self.means.shape[0])

    @property
    def rank(self) -> int:
        return int(self.means.shape[1])

    def row_cost(self, missing: int = 0) -> int:
        """About how many values the arrays hold for each row that lacks so many numbers."""
        each = self.rank * (1 + min(missing, self.rank)) + len(self.layout.categorical) + 1
        return self.components * each + len(self.layout.categories) + missing * self.rank

    def only(self, component: int) -> "Mixture":
        """One component, as a mixture of its own."""
        one = slice(component, component + 1)
        return replace(
            self,
            log_weights=np.zeros(1),
            means=self.means[one],
            whiten=self.whiten[one],
            log_det=self.log_det[one],
            log_tables=self.log_tables[:, one],
        )

    def scaled(self, xp: ArrayNamespace, x: Array) -> Array:
        """The rows' numbers, as the components take them. NaN stays."""
        scaled = (self.layout.numbers(xp, x) - self.centre) / self.unit
        beyond = xp.clip(xp.abs(scaled), _FARTHEST, 1e308) / _FARTHEST
        drawn_in = xp.clip(scaled, -_FARTHEST, _FARTHEST) * (1 + xp.log(beyond))
        return xp.where(beyond > 1, drawn_in, scaled)

    def along_axes(self, scaled: Array) -> Array:
        return scaled if self.axes is None else scaled @ self.axes

    def log_student(self, xp: ArrayNamespace, distance: Array, dimensions: Any) -> Array:
        """The part of a Student-t's log-density that depends on the squared distance."""
        return -(self.dof + dimensions) / 2 * xp.log1p(distance / self.dof)

    def distances(self, xp: ArrayNamespace, scaled: Array) -> tuple[Array, Array]:
        """For complete rows: the whitened residuals, and the squared distance to each component."""
        along = self.along_axes(scaled)
        white = (along - self.means[:, None]) @ self.whiten
        distance = _squared_length(xp, white)
        if self.axes is not None:
            across = _squared_length(xp, scaled) - _squared_length(xp, along)
            distance = distance + xp.maximum(across, 0.0)
        return white, distance

    def log_categories(self, xp: ArrayNamespace, x: Array, *, missing: bool) -> Array:
        """`[components, rows]`: each weight times the probability of the known categories."""
        if not len(self.layout.categorical):
            return self.log_weights[:, None]
        codes = xp.take(x, self.layout.categorical, axis=1)
        counted = xp.asarray(xp.equal(codes, codes), np.float64) if missing else 1 + 0 * codes
        each = xp.take(self.log_tables, self.layout.outcomes(xp, x), axis=0)
        return xp.transpose(xp.sum(each * counted[:, :, None], axis=1) + self.log_weights)

    def log_joint(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[components, rows]`: the log of each weight times its density of complete rows."""
        logs = self.log_categories(xp, x, missing=False)
        if not (count := len(self.layout.numeric)):
            return logs
        distance = self.distances(xp, self.scaled(xp, x))[1]
        height = self.log_det + student_constant(self.dof, count) - xp.sum(xp.log(self.unit))
        return logs + height[:, None] + self.log_student(xp, distance, count)

    def log_prob(self, xp: ArrayNamespace, x: Array, *, missing: bool = False) -> Array:
        """The log-density of each row. With `missing`, any NaN is integrated out."""
        logs = self.given(xp, x).log_joint if missing else self.log_joint(xp, x)
        return log_sum_exp(xp, logs)

    def given(self, xp: ArrayNamespace, x: Array) -> Conditional:
        """Conditions each component on each row's known cells.

        The missing numbers start at zero, and move to where the component's distance is least.
        That place is their conditional mean, and the distance there is that of the known numbers.
        """
        log_categories = self.log_categories(xp, x, missing=True)
        if not len(self.layout.numeric):
            zeros = xp.zeros_like(log_categories)
            no_means = zeros[:, :, None][:, :, :0]
            return Conditional(log_categories, zeros, zeros, no_means, known=zeros[0])
        scaled = self.scaled(xp, x)
        is_missing = xp.not_equal(scaled, scaled)
        scaled = xp.where(is_missing, xp.zeros_like(scaled), scaled)
        along = self.along_axes(scaled)
        white = (along - self.means[:, None]) @ self.whiten

        moves = self._moves(xp, is_missing)
        white_moves = moves @ self.whiten[:, None]
        precision = white_moves @ xp.matrix_transpose(white_moves)
        identity = xp.eye(xp.shape(moves)[1], dtype=np.float64)
        precision = precision + (identity - moves @ xp.matrix_transpose(moves))
        pull = moves @ along[..., None] - white_moves @ white[..., None]
        steps = xp.matrix_transpose(xp.linalg.inv(precision) @ pull)

        along = along + (steps @ moves)[:, :, 0]
        white = white + (steps @ white_moves)[:, :, 0]
        distance = _squared_length(xp, white)
        means = along
        if self.axes is not None:
            length = _squared_length(xp, scaled) + _squared_length(xp, steps[:, :, 0])
            distance = distance + xp.maximum(length - _squared_length(xp, along), 0.0)
            means = along - white @ xp.matrix_transpose(self.whiten)

        is_known = 1 - xp.asarray(is_missing, np.float64)
        known = xp.sum(is_known, axis=1)
        constants = student_constant(self.dof, np.arange(len(self.layout.numeric) + 1))
        height = xp.take(constants, xp.asarray(known, np.int32), axis=0)
        height = height - xp.sum(is_known * xp.log(self.unit), axis=1)
        log_precision = xp.linalg.slogdet(precision)[1] + xp.zeros_like(distance)
        log_numbers = self.log_det[:, None] - log_precision / 2 + height
        log_numbers = log_numbers + self.log_student(xp, distance, known)
        return Conditional(log_categories + log_numbers, distance, log_precision, means, known)

    def _moves(self, xp: ArrayNamespace, is_missing: Array) -> Array:
        """`[rows, directions, rank]`: how a row moves along the axes as its missing numbers change.

        The directions are orthonormal among the missing numbers. A row that lacks fewer than
        another has zeros for the rest.
        """
        if xp is NUMPY and (is_missing == is_missing[:1]).all():
            is_missing = is_missing[:1]  # one matrix for each component then serves all the rows
        count = len(self.layout.numeric)
        flags = xp.asarray(is_missing, np.int32)
        lacking = xp.sum(flags, axis=1)
        most = xp.maximum(xp.max(lacking), 1)
        columns = xp.argsort(np.arange(count, dtype=np.int32) - count * flags)[:, :most]
        is_used = xp.cumsum(xp.ones_like(columns), axis=1) <= lacking[:, None]
        axes = np.eye(count) if self.axes is None else self.axes
        moves = xp.take(axes, columns, axis=0) * xp.asarray(is_used, np.float64)[:, :, None]
        # Thousands of missing numbers still move a row in no more directions than there are axes.
        return moves if self.axes is None else xp.linalg.qr(moves)[1]

    def unscaled(self, xp: ArrayNamespace, along: Array) -> Array:
        """The numbers at these coordinates along the axes."""
        scaled = along if self.axes is None else along @ xp.transpose(self.axes)
        return self.centre + self.unit * scaled

    def expectations(self, xp: ArrayNamespace, x: Array) -> tuple[Array, Array]:
        """Given each row's known cells: its numbers' means, and its outcomes' probabilities.

        Only the entries for missing cells have a meaning.
        """
        conditional = self.given(xp, x)
        shares = conditional.responsibilities(xp)
        means = xp.sum(shares[:, :, None] * conditional.means, axis=0)
        return self.unscaled(xp, means), xp.transpose(xp.exp(self.log_tables) @ shares)


def _squared_length(xp: ArrayNamespace, vectors: Array) -> Array:
    if xp is NUMPY:  # several times as fast, since it makes no array of squares
        return np.einsum("...i,...i->...", vectors, vectors)
    return xp.sum(xp.square(vectors), axis=-1)
