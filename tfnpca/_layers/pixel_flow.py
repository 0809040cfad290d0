"""The density of images: spline couplings on groups of pixels, from coarse to fine.

Each group is mapped given all the earlier ones. Encoding takes one pass for each level of groups,
and decoding one for each group.

    pixel → position on the fixed knots → its spline, a distribution function → normal quantile

The splines are rational-quadratic, and a network gives each bin's probability. A pixel's
`position` is its bin's number plus its share of the way through that bin. Within this file, arrays
have the rows as their last axis.
"""

import math
from functools import cache
from itertools import accumulate

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights, saved_as
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.networks import first_weights, silu
from tfnpca._layers.spline import Bin

_TAIL_PROBABILITY = 1e-5  # on either side of the knots
_TAIL_SCALES = 10  # beyond the knots, their range counts as so many standard deviations
_MIN_PROBABILITY = 1e-5  # of a bin, roughly
_MAX_LOGIT = 30.0  # keeps a sum of the bins' odds far from overflow in float32

# The networks see the range of the positions as an interval of this start and length.
_INPUT_START = -1.5
_INPUT_LENGTH = 4

# The first kernels of a level's context network, in units of 1 / sqrt(fan-in).
_MIDDLE_KERNEL_SCALE = 1.4
_CONTEXT_KERNEL_SCALE = 0.5

_CHANNEL_DISTANCE = 0.4  # from a pixel to itself in the next channel, where its neighbour is at 1

# z·sqrt(_PROBIT_SLOPE + z² / 4) is close to the logit of the normal distribution function.
_PROBIT_SLOPE = 8 / math.pi


class PixelLevel(Spec, tag="pixel_flow_scale"):
    """Couplings of equal size, which share two networks.

    The context network sums up all the earlier pixels, and gives each pixel a few values. The local
    network turns those and the nearest earlier pixels into the pixel's spline.

    Attributes:
        groups: The number of couplings.
        size: The pixels that each one changes.
        hidden: The units of the context network.
        context: The values that it gives each pixel.
        local_hidden: The units of the local network.
    """

    groups: int
    size: int
    hidden: int
    context: int = saved_as("hints")
    local_hidden: int = saved_as("local")

    def init(self, rng: np.random.Generator, known: int, nearest: int, bins: int) -> Weights:
        """For a level that follows `known` pixels."""
        groups = self.groups
        hidden = self.hidden
        outputs = self.context * self.size
        input_scale = (known + groups * self.size) ** -0.5
        hidden_scale = hidden**-0.5
        context = {
            "known_kernel": rng.normal(0, input_scale, (hidden, known + 1)),
            "group_kernel": rng.normal(0, input_scale, (groups, hidden, self.size)),
            "middle_kernel": rng.normal(0, _MIDDLE_KERNEL_SCALE * hidden_scale, (hidden, hidden)),
            "hint_kernel": rng.normal(
                0, _CONTEXT_KERNEL_SCALE * hidden_scale, (groups, outputs, hidden)
            ),
            "group_bias": np.zeros((groups, hidden, 1)),
            "middle_bias": np.zeros((groups, hidden, 1)),
            "hint_bias": np.zeros((groups, outputs, 1)),
        }
        shapes = [
            (self.context + nearest, self.local_hidden),
            (self.local_hidden, self.local_hidden),
            (self.local_hidden, bins),
        ]
        local = first_weights(rng, shapes, variances=[2, 2, 0])  # He's initialisation, for ReLUs
        return local | {name: value.astype("f4") for name, value in context.items()}

    def summaries(self, xp: ArrayNamespace, w: Weights, inputs: Array, known: int) -> Array:
        """`[groups, hidden, rows]`: the context network's first layer, for all the groups at once.

        Args:
            inputs: `[1 + pixels, rows]`, a row of ones and then every pixel's input.
            known: How many pixels come before this level.
        """
        level = inputs[known + 1 : known + 1 + self.groups * self.size]
        groups = xp.reshape(level, (self.groups, self.size, -1))
        is_earlier = xp.asarray(np.tri(self.groups, k=-1), inputs.dtype)
        sums = is_earlier @ xp.reshape(w["group_kernel"] @ groups, (self.groups, -1))
        sums = xp.reshape(sums, (self.groups, self.hidden, -1))
        return sums + w["known_kernel"] @ inputs[: known + 1]

    def probabilities(
        self, xp: ArrayNamespace, w: Weights, summaries: Array, nearest: Array, groups: slice
    ) -> Array:
        """`[bins, pixels × rows]`: each bin's probability, for the pixels of some `groups`.

        Args:
            summaries: `[groups, hidden, rows]`.
            nearest: `[nearest, pixels, rows]`, the inputs of each pixel's nearest earlier ones.
        """
        context = self._context(xp, w, summaries, groups)
        x = xp.concat([context, xp.reshape(nearest, (nearest.shape[0], -1))], axis=0)
        for i in range(3):
            if i > 0:
                x = xp.maximum(x, 0.0)
            x = xp.transpose(w[f"kernel{i}"]) @ x + w[f"bias{i}"][:, None]
        odds = xp.exp(xp.clip(x, -_MAX_LOGIT, _MAX_LOGIT))
        to_share = 1 - odds.shape[0] * _MIN_PROBABILITY
        return odds * (to_share / xp.sum(odds, axis=0)) + _MIN_PROBABILITY

    def _context(self, xp: ArrayNamespace, w: Weights, summaries: Array, groups: slice) -> Array:
        """`[context, pixels × rows]`."""
        state = silu(xp, summaries + w["group_bias"][groups])
        state = silu(xp, w["middle_kernel"] @ state + w["middle_bias"][groups])
        context = w["hint_kernel"][groups] @ state + w["hint_bias"][groups]
        count = len(range(self.groups)[groups])
        context = xp.reshape(context, (count, self.context, -1))
        return xp.reshape(xp.transpose(context, (1, 0, 2)), (self.context, -1))


class PixelFlow(Layer, tag="pixel_flow"):
    """Takes flattened images to nearly standard normal values, in the order of `pixel_order`.

    Attributes:
        shape: `(height, width, channels)`.
        levels: From the coarsest. Between them they have every pixel.
        bins: Those of each spline.
        nearest: How many earlier pixels the local network sees.

    Weights:
        knots: `[bins + 1]`, which all the pixels share once `offset` is added to them.
        offset: `[pixels]`.
        0, 1, ...: Each level's. Only these come from `init`.
    """

    shape: tuple[int, ...]
    levels: tuple[PixelLevel, ...] = saved_as("scales")
    bins: int = saved_as("pieces")
    nearest: int = 12

    def init(self, start: Initializer) -> Weights:
        starts = self._level_starts
        return {
            str(i): level.init(start.rng, starts[i], self.nearest, self.bins)
            for i, level in enumerate(self.levels)
        }

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        knots = w["knots"]
        x = xp.take(xp.transpose(x + w["offset"]), pixel_order(self.shape), axis=0)
        inside = xp.clip(x, knots[0], knots[-1])
        position, position_log_slope = interpolate(xp, _bin_widths(knots), inside - knots[0])
        cdf, spline_log_slope = self._positions_to_cdf(xp, w, position)
        z, log_slope = _probit(xp, _TAIL_PROBABILITY + (1 - 2 * _TAIL_PROBABILITY) * cdf)
        log_slope = log_slope + math.log(1 - 2 * _TAIL_PROBABILITY)
        log_slope = log_slope + spline_log_slope + position_log_slope

        # Beyond the knots the map goes on in a straight line.
        log_slope = xp.where(xp.equal(x, inside), log_slope, -xp.log(_tail_scale(knots)))
        z = z + (x - inside) / _tail_scale(knots)
        return xp.transpose(z), xp.sum(log_slope, axis=0)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        knots = w["knots"]
        z = xp.transpose(z)
        inside = xp.clip(z, -_LAST_KNOT_Z, _LAST_KNOT_Z)
        cdf = (_inverse_probit(xp, inside) - _TAIL_PROBABILITY) / (1 - 2 * _TAIL_PROBABILITY)
        x, _ = integrate(xp, _bin_widths(knots), self._cdf_to_positions(xp, w, cdf))
        x = x + knots[0] + (z - inside) * _tail_scale(knots)
        x = xp.take(x, np.argsort(pixel_order(self.shape)), axis=0)
        return xp.transpose(x) - w["offset"]

    def _positions_to_cdf(
        self, xp: ArrayNamespace, w: Weights, position: Array
    ) -> tuple[Array, Array]:
        """Each pixel's spline and its log-slope. All pixels are known, so a level is one pass."""
        ones = xp.ones_like(position[:1])
        inputs = xp.concat([ones, self._network_input(position)], axis=0)
        starts = self._level_starts
        cdfs = []
        log_slopes = []
        for i, level in enumerate(self.levels):
            weights = w[str(i)]
            pixels = slice(starts[i], starts[i + 1])
            summaries = level.summaries(xp, weights, inputs, starts[i])
            nearest = xp.take(inputs, _nearest_earlier(self)[:, pixels], axis=0)
            probabilities = level.probabilities(xp, weights, summaries, nearest, slice(None))
            cdf, log_slope = self._cumulative(xp, w["knots"], probabilities, position[pixels])
            cdfs.append(cdf)
            log_slopes.append(log_slope)
        return xp.concat(cdfs, axis=0), xp.concat(log_slopes, axis=0)

    def _cdf_to_positions(self, xp: ArrayNamespace, w: Weights, cdf: Array) -> Array:
        """Solves each pixel's spline. A group needs the earlier ones, so each is one pass."""
        inputs = xp.ones_like(cdf[:1])
        starts = self._level_starts
        positions = []
        for i, level in enumerate(self.levels):
            weights = w[str(i)]
            summary = weights["known_kernel"] @ inputs
            for group in range(level.groups):
                first = starts[i] + group * level.size
                pixels = slice(first, first + level.size)
                nearest = xp.take(inputs, _nearest_earlier(self)[:, pixels], axis=0)
                this_group = slice(group, group + 1)
                probabilities = level.probabilities(xp, weights, summary[None], nearest, this_group)
                position = self._quantile(xp, w["knots"], probabilities, cdf[pixels])
                positions.append(position)

                new_inputs = self._network_input(position)
                inputs = xp.concat([inputs, new_inputs], axis=0)
                summary = summary + weights["group_kernel"][group] @ new_inputs
        return xp.concat(positions, axis=0)

    def _cumulative(
        self, xp: ArrayNamespace, knots: Array, probabilities: Array, position: Array
    ) -> tuple[Array, Array]:
        """The spline at each position, and the log of its slope by the position."""
        number, unit_bin = _unit_bin(xp, knots, probabilities, position)
        within, log_slope = unit_bin.evaluate(xp, position - number)
        below, probability = integrate(xp, probabilities, number)
        return below + probability * within, xp.log(probability) + log_slope

    def _quantile(
        self, xp: ArrayNamespace, knots: Array, probabilities: Array, cdf: Array
    ) -> Array:
        """The position at which the spline has each value."""
        if_linear, _ = interpolate(xp, probabilities, cdf)  # which lies in the right bin
        number, unit_bin = _unit_bin(xp, knots, probabilities, if_linear)
        return number + unit_bin.solve(xp, xp.clip(if_linear - number, 0.0, 1.0))

    def _network_input(self, position: Array) -> Array:
        return position * (_INPUT_LENGTH / self.bins) + _INPUT_START

    @property
    def _level_starts(self) -> list[int]:
        """The number of pixels before each level, and then of all."""
        return list(accumulate((level.groups * level.size for level in self.levels), initial=0))


# Piecewise-linear maps, with masks in place of a search


def integrate(xp: ArrayNamespace, sizes: Array, position: Array) -> tuple[Array, Array]:
    """The sum of the bins' sizes up to each position, and the size of the bin there.

    Args:
        sizes: `[bins, pixels × rows]`, or `[bins, 1]` if they are the same for all.
        position: `[pixels, rows]`, which is also the shape of both results.
    """
    bins = sizes.shape[0]
    flat = xp.reshape(position, (-1,))
    numbers = xp.asarray(np.arange(bins)[:, None], position.dtype)
    number = xp.asarray(_bin_index(xp, flat, bins), position.dtype)
    is_own = xp.asarray(xp.equal(number, numbers), position.dtype)
    covered = xp.clip(flat - numbers, 0.0, 1.0)
    total = _by_pixel(xp, xp.sum(sizes * covered, axis=0), position)
    return total, _by_pixel(xp, xp.sum(sizes * is_own, axis=0), position)


def interpolate(xp: ArrayNamespace, sizes: Array, total: Array) -> tuple[Array, Array]:
    """Undoes `integrate`: the position at which the sizes sum to `total`, and its log-slope."""
    past_start = xp.reshape(total, (-1,)) - (xp.cumsum(sizes, axis=0) - sizes)
    covered = xp.clip(past_start / sizes, 0.0, 1.0)
    position = _by_pixel(xp, xp.sum(covered, axis=0), total)
    _, size = integrate(xp, sizes, position)
    return position, -xp.log(size)


def _bin_index(xp: ArrayNamespace, position: Array, bins: int) -> Array:
    """As integers. The last knot belongs to the last bin."""
    return xp.asarray(xp.minimum(position, bins - 1.0), np.int32)


def _by_pixel(xp: ArrayNamespace, flat: Array, like: Array) -> Array:
    return xp.reshape(flat, (like.shape[0], -1))


def _bin_widths(knots: Array) -> Array:
    return knots[1:, None] - knots[:-1, None]


# The spline within a bin


def _unit_bin(
    xp: ArrayNamespace, knots: Array, probabilities: Array, position: Array
) -> tuple[Array, Bin]:
    """The number of each position's bin, and that bin as a map of the unit square.

    A knot's slope is the geometric mean of its two bins' mean slopes, weighted by their
    probabilities. So the bin that holds an image's background stays flat up to its edge.
    """
    bins = probabilities.shape[0]
    index = _bin_index(xp, xp.reshape(position, (-1,)), bins)
    number = xp.asarray(index, position.dtype)
    numbers = xp.asarray(np.arange(bins)[:, None], position.dtype)
    is_own = xp.asarray(xp.equal(number, numbers), position.dtype)

    # The probabilities of the bin and its neighbours. Beyond an end, the neighbour's is 0.
    probability = xp.sum(probabilities * is_own, axis=0)
    before = xp.sum(probabilities[:-1] * is_own[1:], axis=0)
    after = xp.sum(probabilities[1:] * is_own[:-1], axis=0)
    widths = knots[1:] - knots[:-1]

    def knot_slope(neighbor: Array, neighbors_widths: Array) -> Array:
        """As a multiple of the bin's own mean slope."""
        ratio = xp.maximum(neighbor, _MIN_PROBABILITY) / probability
        ratio = ratio * xp.take(widths / neighbors_widths, index, axis=0)
        slope = xp.exp(xp.log(ratio) * neighbor / (neighbor + probability))
        return _by_pixel(xp, slope, position)

    left_slope = knot_slope(before, xp.concat([widths[:1], widths[:-1]], axis=0))
    right_slope = knot_slope(after, xp.concat([widths[1:], widths[-1:]], axis=0))
    return _by_pixel(xp, number, position), Bin(0.0, 0.0, 1.0, 1.0, left_slope, right_slope)


# From probabilities to normal values


def _probit(xp: ArrayNamespace, p: Array) -> tuple[Array, Array]:
    """Nearly the normal quantile, in a form that inverts exactly, and the log of its slope."""
    log_p = xp.log(p)
    log_q = xp.log(1 - p)
    root = xp.sqrt(_PROBIT_SLOPE**2 + xp.square(log_p - log_q))
    divisor = xp.sqrt(0.5 * (_PROBIT_SLOPE + root))
    return (log_p - log_q) / divisor, xp.log(divisor / root) - log_p - log_q


def _inverse_probit(xp: ArrayNamespace, z: Array) -> Array:
    logit = z * xp.sqrt(_PROBIT_SLOPE + 0.25 * z * z)
    return 1 / (1 + xp.exp(-logit))


_LAST_KNOT_Z = float(_probit(NUMPY, 1 - _TAIL_PROBABILITY)[0])


def _tail_scale(knots: Array) -> Array:
    return (knots[-1] - knots[0]) / _TAIL_SCALES


# The order of the pixels


@cache
def pixel_order(shape: tuple[int, ...]) -> np.ndarray:
    """The flat indices of an image's values, in ever finer lattices about its centre.

    First comes every fourth pixel each way, then the rest of every second, and then the others.
    Each of these goes channel by channel, in the order of Bayer's dither.
    """
    row, column, channel = np.indices(shape).reshape(3, -1)
    row = row - shape[0] // 2
    column = column - shape[1] // 2
    bayer_rank = np.zeros_like(row)
    for bit in range(max(shape[:2]).bit_length()):
        row_bit = (row >> bit) & 1
        column_bit = (column >> bit) & 1
        bayer_rank = 4 * bayer_rank + 2 * (row_bit ^ column_bit) + row_bit
    lattice = np.sum([(row | column) % step > 0 for step in (2, 4)], axis=0)
    return np.lexsort((bayer_rank, channel, lattice))


@cache
def _nearest_earlier(layer: PixelFlow) -> np.ndarray:
    """`[nearest, pixels]`: the closest pixels of earlier groups, counted from 1.

    Where there are too few it has 0, which picks the row of ones among the networks' inputs.
    """
    coordinates = np.indices(layer.shape).reshape(3, -1).T[pixel_order(layer.shape)]
    coordinates = coordinates * [1, 1, _CHANNEL_DISTANCE]
    group_sizes = [level.size for level in layer.levels for _ in range(level.groups)]
    groups = []
    first = 0
    for size in group_sizes:
        offsets = coordinates[:first] - coordinates[first : first + size, None]
        # The small term breaks ties alike for every pixel, so that they can share a network.
        distances = np.square(offsets).sum(axis=2) + offsets @ [1e-3, 1e-5, 1e-7]
        closest = 1 + np.argsort(distances, axis=1)[:, : layer.nearest]
        groups.append(np.pad(closest, [(0, 0), (0, layer.nearest - closest.shape[1])]))
        first += size
    return np.concatenate(groups).T.astype(np.int32)
