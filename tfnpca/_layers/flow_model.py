"""A fitted flow as data: a scaler, a list of layers with their weights, and perhaps a density.

    x → scaler → layers, among them BatchNorm and the PCA rotation → components

It takes complete rows of numbers. `tfnpca._model.model.Model` adds categories and missing values.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from tfnpca._core import deferred
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace, DType, Random
from tfnpca._core.rows import in_chunks
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Density, Gaussian
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._layers.scaler import Scaler

T = TypeVar("T")

_HIDDEN_UNITS = 128  # about as many values as a network holds for each row
_CACHE_FACTOR = 32  # NumPy is fastest on chunks this much smaller, which stay in the CPU's cache


def for_numpy(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """The same layers, with any that need TensorFlow made to take NumPy's arrays."""
    return tuple(
        layer if layer.portable else deferred.graph_layer.GraphLayer(layer) for layer in layers
    )


class BlockStatistics(NamedTuple):
    """The frozen statistics of the PCA block, which is BatchNorm and the rotation, in float64.

    Attributes:
        mean: `[features]`, of the flow's outputs.
        variance: `[features]`, of the flow's outputs.
        scale: `[features]`, what BatchNorm multiplies the standardised outputs by.
        rotation: `[features, features]`, with the principal axes as columns.
        base_scale: `[features]`, the Gaussian's standard deviations, descending.
    """

    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray
    rotation: np.ndarray
    base_scale: np.ndarray


@dataclass(frozen=True, eq=False)
class FlowModel:
    """Encodes and decodes in the data's own units. A result has the dtype of its input.

    Attributes:
        scaler: The fixed change of units before the layers.
        layers: In order from the data to the components.
        density: A density of the layers' output, if one was trained with them.
        weights: Each layer's under its place in the list, and the density's under "density".
        spread: `[features]`, the components' standard deviations, with the training noise.
        xp: The array library that the methods compute with.
    """

    scaler: Scaler
    layers: tuple[Layer, ...]
    density: Density | None
    weights: Weights
    spread: np.ndarray
    xp: ArrayNamespace = NUMPY
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        """Without the array library, which cannot be pickled, and with an empty cache."""
        state = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "xp"}
        return state | {"_cache": {}}

    @classmethod
    def of(
        cls, scaler: Scaler, flow: tuple[Layer, ...], weights: Weights, block: BlockStatistics
    ) -> Self:
        """The paper's model: a flow with these weights, the PCA block, and a Gaussian."""
        layers = (*flow, BatchNorm(), Rotation())
        weights = weights | {
            str(len(flow)): {"mean": block.mean, "variance": block.variance, "scale": block.scale},
            str(len(flow) + 1): {"rotation": block.rotation},
            "density": {"scale": block.base_scale},
        }
        return cls(scaler, layers, Gaussian(0, len(layers)), weights, block.base_scale)

    def with_flow(self, flow: tuple[Layer, ...]) -> Self:
        """With other settings for the layers before the block, such as a finer solver."""
        return replace(self, layers=(*flow, *self.layers[len(flow) :]))

    # What the model is

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row of input."""
        return self.scaler.shape

    @property
    def linear(self) -> bool:
        """Whether the PCA block is all there is, so that the model is linear PCA."""
        return len(self.layers) == 2

    @property
    def standardized(self) -> bool:
        return bool((self.scaler.error_unit != 1).any())

    @property
    def error_unit(self) -> np.ndarray:
        """What errors are measured in, in the shape of a row."""
        return self.scaler.error_unit.reshape(self.scaler.padded)[self.scaler.window]

    @property
    def block(self) -> int:
        """The place of BatchNorm, which the rotation follows. In a wide table's they come first."""
        return self.layers.index(BatchNorm())

    @property
    def ordered(self) -> int:
        """How many of the rotation's axes are principal ones: all, but for a wide table."""
        rotation = self.weights[str(self.block + 1)]
        return len(rotation.get("kernel", self.spread))

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the rotation's first axes."""
        place = self.block + 1
        weights = self.cast(str(place), np.float64)
        if "rotation" in weights:
            return np.array(weights["rotation"][:, :count])
        return np.array(self.layers[place].forward(NUMPY, weights, np.eye(count)).T)

    @property
    def row_cost(self) -> int:
        """The width to give `in_chunks`, for any of this model's methods."""
        features = self.scaler.features
        if not all(layer.portable for layer in self.layers):
            return features
        return _CACHE_FACTOR * (features if self.linear else max(features, _HIDDEN_UNITS))

    # What it does

    def encode(self, x: Array) -> Array:
        """`[rows, features]`: all the components of `[rows, *shape]`."""
        return self._inverse_and_log_det(x)[0]

    def log_det(self, x: Array) -> Array:
        """`[rows]`: the log-determinant of `encode`."""
        return self._inverse_and_log_det(x)[1] - self.scaler.log_volume

    def decode(self, z: Array) -> Array:
        """The data for any number of leading components."""
        return self._forward(z)

    def log_prob(self, x: Array) -> Array:
        """`[rows]`: the log-density. It is finite for any finite row."""
        return self.xp.asarray(self._flow_log_prob(x), x.dtype)

    def _inverse_and_log_det(self, x: Array) -> tuple[Array, Array]:
        stack, weights = self._stack(x.dtype)
        scaled = self.xp.asarray(self.scaler.transform(x, self.xp), x.dtype)
        return stack.inverse_and_log_det(self.xp, weights, scaled)

    def _forward(self, z: Array, start: int = 0, stop: int | None = None) -> Array:
        stack, weights = self._stack(z.dtype, start, stop)
        scaled = stack.forward(self.xp, weights, z)
        return self.xp.asarray(self.scaler.inverse_transform(scaled, self.xp), z.dtype)

    def _flow_log_prob(self, x: Array) -> Array:
        """In float64. A row too far out is moved in, and its density is lowered for that."""
        assert self.density
        xp = self.xp
        is_image = len(self.scaler.shape) == 3
        dtype = x.dtype if is_image else np.float64
        scaled, penalty = self.scaler.transform_bounded(x, xp)
        stack, weights = self._stack(dtype, self.density.start, self.density.stop)
        h, log_det = stack.inverse_and_log_det(xp, weights, xp.asarray(scaled, dtype))
        score = partial(self.density.log_prob, xp, self.cast("density", dtype))
        log_prob = in_chunks(score, h, self.density.width) if xp is NUMPY else score(h)
        of_scaled = xp.asarray(log_prob + log_det, np.float64)
        return self.scaler.penalised_log_prob(of_scaled, penalty, xp)

    def _flow_sample(
        self,
        weights: Weights,
        random: Random,
        count: Array | int,
        temperature: Array | float,
        dtype: DType,
    ) -> Array:
        """Draws from the density, which has these `weights`."""
        assert self.density
        shape = (count, self.scaler.features)
        noise = self.density.noise(self.xp, weights, random, shape, temperature)
        h = self.density.draw(self.xp, weights, self.xp.asarray(noise, dtype))
        return self._forward(h, self.density.start, self.density.stop)

    # Its weights, as the array library takes them

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What follows from the weights is made once. A tensor belongs to one graph, so is not."""
        if self.xp is not NUMPY:
            return make()
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def cast(self, name: str, dtype: DType) -> Weights:
        """The weights under that name, in that dtype."""
        numpy_dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
        convert = partial(self.xp.asarray, dtype=numpy_dtype)
        return self.kept((name, numpy_dtype), lambda: mapped(convert, self.weights.get(name, {})))

    @cached_property
    def _runnable_layers(self) -> tuple[Layer, ...]:
        return for_numpy(self.layers) if self.xp is NUMPY else self.layers

    def _stack(
        self, dtype: DType, start: int = 0, stop: int | None = None
    ) -> tuple[Stack, Weights]:
        """`layers[start:stop]` as one layer, and its weights."""
        places = range(len(self.layers))[start:stop]
        weights = {str(i): self.cast(str(place), dtype) for i, place in enumerate(places)}
        return Stack(self._runnable_layers[start:stop]), weights
