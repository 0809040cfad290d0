"""The autoencoder that training starts from: a new one of a fitting size, or an earlier model's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights, mapped
from tfnpca._core.statistics import tail_sums
from tfnpca._core.streams import Stream
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.networks import Dense
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.tables import Autoencoder, TableComponents
from tfnpca._layers.wide import Leading
from tfnpca._training.warm_start import WarmStart


@dataclass(frozen=True)
class Sizes:
    """How large a new autoencoder is. Its width is the number of coordinates that it reads.

    The tail is the weak principal coordinates beyond that width, which are left to the regressions.
    The tail share is `PCA's error at the width / PCA's error at the code's size`.

    Attributes:
        layers: The hidden layers of each network. A third gains more than wider ones do.
        least_units: A hidden layer has `max(least_units, 2 * width)` units.
        coordinates_per_component: Sizes the code if the user names no number of components. A
            larger code would gain less at each smaller k.
        smallest_code: The smallest code, if the user names no number of components.
        largest_code: The largest code, if the user names no number of components.
        least_error: Such a code is small enough that PCA still leaves this share of the variance.
        least_tail_share: The least tail share of a table. From the width on, the error cannot be
            above PCA's, whatever training does.
        tail_rows: The tail share is at least `tail_rows / rows`, since only many rows can read
            weak coordinates safely. A map has only this rule: they tell its neighbours apart.
        largest_tail_share: The largest tail share.
        widest: The largest width, or twice the code.
        width_step: The width is rounded down to a multiple of this, so that the folds of a
            cross-validation can share one TensorFlow graph.
        rounded_beyond: The width is rounded only if it exceeds the code's size by more than this.
    """

    layers: int = 3
    least_units: int = 64
    coordinates_per_component: int = 3
    smallest_code: int = 3
    largest_code: int = 8
    least_error: float = 0.01
    least_tail_share: float = 0.12
    tail_rows: int = 40
    largest_tail_share: float = 0.25
    widest: int = 48
    width_step: int = 4
    rounded_beyond: int = 12


SIZES = Sizes()


@dataclass(frozen=True, eq=False)
class CoordinateAutoencoder:
    """An invertible layer on some principal coordinates, with its weights.

    Attributes:
        layer: Its first `code_size` outputs are the code, and the others are residuals.
        axes: `[features, width]`, along which the coordinates lie.
        unit: What the coordinates are divided by.
    """

    layer: Layer
    weights: Weights
    code_size: int
    axes: np.ndarray
    unit: float

    @property
    def width(self) -> int:
        """How many coordinates it reads."""
        return int(self.axes.shape[1])

    def with_weights(self, weights: Weights) -> "CoordinateAutoencoder":
        return replace(self, weights=weights)

    def encode(self, x: np.ndarray) -> np.ndarray:
        """Maps `[rows, width]` coordinates to the code and the residuals, in float64."""
        return np.asarray(self.layer.inverse_and_log_det(NUMPY, self._float64_weights, x)[0])

    def decode(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        return np.asarray(self.layer.forward(NUMPY, self._float64_weights, z))

    @cached_property
    def _float64_weights(self) -> Weights:
        return mapped(lambda weight: weight.astype(float), self.weights)


def tail_share(rows: int, is_map: bool) -> float:
    """The share of PCA's error at the code's size that the autoencoder leaves to regressions."""
    least = 0.0 if is_map else SIZES.least_tail_share
    return float(np.clip(SIZES.tail_rows / rows, least, SIZES.largest_tail_share))


def new_autoencoder(
    pca: FlowModel,
    variances: np.ndarray,
    rank: int,
    components: int | None,
    tail: float,
    seed: int,
) -> CoordinateAutoencoder:
    """An untrained autoencoder, which is the identity.

    Args:
        pca: The linear PCA whose leading coordinates it reads.
        variances: `[features]`, the variances of those coordinates.
        rank: How many of them vary.
        components: The size of the code, unless that is None or would leave PCA no error.
        tail: The tail share, from `tail_share`.
        seed: The seed of the first weights.
    """
    errors = tail_sums(variances)
    code_size = components if components and components < rank else _usual_code_size(errors, rank)
    width = _width(errors, code_size, rank, tail)
    network = Dense(max(SIZES.least_units, 2 * width), layers=SIZES.layers)
    layer = Autoencoder(code_size, width, network)

    unit = float(np.sqrt(variances[0]))
    rng = np.random.default_rng([seed, Stream.WEIGHTS])
    weights = layer.init(Initializer(rng, spread=np.sqrt(variances[:width]) / unit))
    return CoordinateAutoencoder(layer, weights, code_size, pca.axes(width), unit)


def earlier_autoencoder(warm_start: WarmStart) -> CoordinateAutoencoder | None:
    """The autoencoder of a table's model, if it has one."""
    model = warm_start.model
    for place, layer in enumerate(model.layers):
        if isinstance(layer, Subspace | Leading) and isinstance(layer.inner, TableComponents):
            autoencoder = layer.inner.flow
            if not isinstance(autoencoder, Autoencoder):
                return None
            weights = model.weights[str(place)]
            axes = warm_start.axes(autoencoder.width) @ weights["inner"]["rotation"]
            if isinstance(layer, Leading):
                unit = float(weights["unit"])
            else:  # the rows of `write` are the axes, times the unit
                unit = float(np.linalg.norm(weights["write"][0] * model.scaler.error_scale))
            inner_weights = weights["inner"]["flow"]
            return CoordinateAutoencoder(
                autoencoder, inner_weights, autoencoder.code_size, axes, unit
            )
    return None


def _usual_code_size(errors: np.ndarray, rank: int) -> int:
    """The code's size if the user names none. `errors` are PCA's, at each k from 0."""
    wanted = rank // SIZES.coordinates_per_component
    wanted = int(np.clip(wanted, SIZES.smallest_code, SIZES.largest_code))
    largest_with_error = int(np.sum(errors[1:] >= SIZES.least_error * errors[0]))
    return max(1, min(wanted, largest_with_error, rank - 1))


def _width(errors: np.ndarray, code_size: int, rank: int, tail: float) -> int:
    """The first k at which PCA has only the `tail` share of its error left, within limits."""
    width = int(np.argmax(errors <= tail * errors[code_size]))
    width = min(width, rank, max(SIZES.widest, 2 * code_size))
    if width - code_size > SIZES.rounded_beyond:
        width -= width % SIZES.width_step
    return width
