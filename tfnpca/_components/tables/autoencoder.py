"""The autoencoder that training starts from: a new one of a fitting size, or an earlier model's."""

from dataclasses import dataclass, replace

import numpy as np

from tfnpca._core.specs import Weights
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
    """How large a new autoencoder is.

    Attributes:
        layers: The hidden layers of each network. A third gains more than wider ones do.
        least_units: In each of those. There are at least twice as many as coordinates.
        unnamed_code: The least and the most components in the code if the user names no number.
            It is a third of the coordinates, since a larger code gains less at each smaller k.
        unnamed_error: That code is small enough that PCA still leaves this share of the variance.
        unread_error: The weakest coordinates are left out, up to this share of PCA's error at the
            code's size. From there on the error cannot be above PCA's, whatever training does.
        unread_rows: That share is at least this over the row count, since only many rows can read
            weak coordinates safely. A map has only this rule: they tell its neighbours apart.
        most_unread: The largest share.
        widest: The most coordinates that it reads, or twice the code.
        width_step: A larger width is a multiple of it, so that the folds of a search share a graph.
    """

    layers: int = 3
    least_units: int = 64
    unnamed_code: tuple[int, int] = (3, 8)
    unnamed_error: float = 0.01
    unread_error: float = 0.12
    unread_rows: int = 40
    most_unread: float = 0.25
    widest: int = 48
    width_step: int = 4


SIZES = Sizes()


@dataclass(frozen=True, eq=False)
class CoordinateFlow:
    """A layer on some principal coordinates, whose first `code_size` outputs are a code.

    Attributes:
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
        return int(self.axes.shape[1])

    def with_weights(self, weights: Weights) -> "CoordinateFlow":
        return replace(self, weights=weights)


def unread_error(rows: int, is_map: bool) -> float:
    """The share of PCA's error at the code's size that the autoencoder leaves to regressions."""
    least = 0.0 if is_map else SIZES.unread_error
    return float(np.clip(SIZES.unread_rows / rows, least, SIZES.most_unread))


def new_flow(
    pca: FlowModel, variances: np.ndarray, rank: int, named: int | None, unread: float, seed: int
) -> CoordinateFlow:
    """The identity on the leading coordinates of `pca`, of which `rank` have any variance.

    The code has `named` components, unless that is None or leaves PCA no error.
    `unread` is from `unread_error`.
    """
    errors = tail_sums(variances)
    code_size = named if named and named < rank else _unnamed_code_size(errors, rank)
    width = _width(errors, code_size, rank, unread)
    network = Dense(max(SIZES.least_units, 2 * width), layers=SIZES.layers)
    layer = Autoencoder(code_size, width, network)
    unit = float(np.sqrt(variances[0]))
    start = Initializer(np.random.default_rng([seed, 0]), spread=np.sqrt(variances[:width]) / unit)
    return CoordinateFlow(layer, layer.init(start), code_size, pca.axes(width), unit)


def _unnamed_code_size(errors: np.ndarray, rank: int) -> int:
    wanted = int(np.clip(rank // 3, *SIZES.unnamed_code))
    with_error = int(np.sum(errors[1:] >= SIZES.unnamed_error * errors[0]))
    return max(1, min(wanted, with_error, rank - 1))


def _width(errors: np.ndarray, code_size: int, rank: int, unread: float) -> int:
    width = int(np.argmax(errors <= unread * errors[code_size]))
    width = min(width, rank, max(SIZES.widest, 2 * code_size))
    if width - code_size > 3 * SIZES.width_step:
        width -= width % SIZES.width_step
    return width


def earlier_flow(warm_start: WarmStart) -> CoordinateFlow | None:
    """The autoencoder of a table's model, if it has one."""
    model = warm_start.model
    for place, layer in enumerate(model.layers):
        if isinstance(layer, Subspace | Leading) and isinstance(layer.inner, TableComponents):
            if not isinstance(flow := layer.inner.flow, Autoencoder):
                return None
            outer = model.weights[str(place)]
            axes = warm_start.axes(flow.width) @ outer["inner"]["rotation"]
            unit = outer.get("unit") or np.linalg.norm(outer["write"][0] * model.scaler.error_scale)
            return CoordinateFlow(flow, outer["inner"]["flow"], flow.code_size, axes, float(unit))
    return None
