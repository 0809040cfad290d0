"""The autoencoder that training starts from: a new one of a fitting size, or an earlier model's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights, mapped
from tfnpca._core.statistics import tail_sums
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

    Attributes:
        layers: The hidden layers of each network. A third gains more than wider ones do.
        least_units: In each of those. There are at least twice as many as coordinates.
        coordinates_per_component: Sizes the code if the user names no number of components. A
            larger code would gain less at each smaller k.
        smallest_code: Of those so sized.
        largest_code: Likewise.
        least_error: Such a code is small enough that PCA still leaves this share of the variance.
        unread_error: The weakest coordinates are left out, up to this share of PCA's error at the
            code's size. From there on the error cannot be above PCA's, whatever training does.
        unread_rows: That share is at least this over the row count, since only many rows can read
            weak coordinates safely. A map has only this rule: they tell its neighbours apart.
        most_unread: The largest share.
        widest: The largest width, or twice the code.
        width_step: The width is rounded down to a multiple of this, so that the folds of a
            cross-validation can share one TensorFlow graph.
        rounded_beyond: That is done only if it exceeds the code's size by more than this.
    """

    layers: int = 3
    least_units: int = 64
    coordinates_per_component: int = 3
    smallest_code: int = 3
    largest_code: int = 8
    least_error: float = 0.01
    unread_error: float = 0.12
    unread_rows: int = 40
    most_unread: float = 0.25
    widest: int = 48
    width_step: int = 4
    rounded_beyond: int = 12


SIZES = Sizes()
_WEIGHT_STREAM = 0  # of the seed's random numbers


@dataclass(frozen=True, eq=False)
class CoordinateFlow:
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

    def with_weights(self, weights: Weights) -> "CoordinateFlow":
        return replace(self, weights=weights)

    def encode(self, x: np.ndarray) -> np.ndarray:
        """From `[rows, width]` coordinates to the code and the residuals, in float64."""
        return np.asarray(self.layer.inverse_and_log_det(NUMPY, self._float64_weights, x)[0])

    def decode(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        return np.asarray(self.layer.forward(NUMPY, self._float64_weights, z))

    @cached_property
    def _float64_weights(self) -> Weights:
        return mapped(lambda weight: weight.astype(float), self.weights)


def unread_share(rows: int, is_map: bool) -> float:
    """The share of PCA's error at the code's size that the autoencoder leaves to regressions."""
    least = 0.0 if is_map else SIZES.unread_error
    return float(np.clip(SIZES.unread_rows / rows, least, SIZES.most_unread))


def new_flow(
    pca: FlowModel,
    variances: np.ndarray,
    rank: int,
    components: int | None,
    unread: float,
    seed: int,
) -> CoordinateFlow:
    """An untrained autoencoder, which is the identity.

    Args:
        pca: Whose leading coordinates it reads.
        variances: `[features]`, of those coordinates.
        rank: How many of them vary.
        components: The size of the code, unless that is None or would leave PCA no error.
        unread: From `unread_share`.
        seed: Of the first weights.
    """
    errors = tail_sums(variances)
    code_size = components if components and components < rank else _usual_code_size(errors, rank)
    width = _width(errors, code_size, rank, unread)
    network = Dense(max(SIZES.least_units, 2 * width), layers=SIZES.layers)
    layer = Autoencoder(code_size, width, network)

    unit = float(np.sqrt(variances[0]))
    rng = np.random.default_rng([seed, _WEIGHT_STREAM])
    weights = layer.init(Initializer(rng, spread=np.sqrt(variances[:width]) / unit))
    return CoordinateFlow(layer, weights, code_size, pca.axes(width), unit)


def earlier_flow(warm_start: WarmStart) -> CoordinateFlow | None:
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
            flow_weights = weights["inner"]["flow"]
            return CoordinateFlow(autoencoder, flow_weights, autoencoder.code_size, axes, unit)
    return None


def _usual_code_size(errors: np.ndarray, rank: int) -> int:
    """`errors` are PCA's, at each k from 0."""
    wanted = rank // SIZES.coordinates_per_component
    wanted = int(np.clip(wanted, SIZES.smallest_code, SIZES.largest_code))
    largest_with_error = int(np.sum(errors[1:] >= SIZES.least_error * errors[0]))
    return max(1, min(wanted, largest_with_error, rank - 1))


def _width(errors: np.ndarray, code_size: int, rank: int, unread: float) -> int:
    """The first k at which PCA has only the `unread` share of its error left, within limits."""
    width = int(np.argmax(errors <= unread * errors[code_size]))
    width = min(width, rank, max(SIZES.widest, 2 * code_size))
    if width - code_size > SIZES.rounded_beyond:
        width -= width % SIZES.width_step
    return width
