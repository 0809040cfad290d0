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
from tfnpca._core.rows import in_chunks, is_image
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Density, Gaussian
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._layers.scaler import Scaler
from tfnpca._layers.wide import Reflections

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
        mean: `[features]`, the mean of the flow's outputs.
        variance: `[features]`, the variance of the flow's outputs.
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
        weights: Each layer's weights under its place in the list, and the density's under
            "density".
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
        """The fields to pickle: not the array library, which cannot be, and an empty cache."""
        names = [entry.name for entry in fields(self) if entry.name != "xp"]
        state = {name: getattr(self, name) for name in names}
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
        return cls(scaler, layers, Gaussian(start=0, stop=len(layers)), weights, block.base_scale)

    def with_flow(self, flow: tuple[Layer, ...]) -> Self:
        """The model with other layers before the block, such as one with a finer solver."""
        return replace(self, layers=(*flow, *self.layers[len(flow) :]))

    # What the model is

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of input."""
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
    def batch_norm_index(self) -> int:
        """BatchNorm's place among the layers.

        The rotation follows it, and in a wide table's model these two come first.
        """
        return self.layers.index(BatchNorm())

    @property
    def principal_axis_count(self) -> int:
        """How many of the rotation's axes are principal ones: all, but for a wide table."""
        rotation = self.layers[self.batch_norm_index + 1]
        if isinstance(rotation, Reflections):
            return rotation.axis_count(self.weights[self.rotation_key])
        return len(self.spread)

    def layer_key(self, kind: type[Layer]) -> str:
        """The key in `weights` of the first layer of that class."""
        return str([isinstance(layer, kind) for layer in self.layers].index(True))

    def layer_weights(self, kind: type[Layer]) -> Weights:
        """The weights of the first layer of that class."""
        return self.weights[self.layer_key(kind)]

    @property
    def rotation_key(self) -> str:
        """The key in `weights` of the rotation, whichever class it has."""
        return str(self.batch_norm_index + 1)

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the rotation's first axes."""
        rotation = self.layers[self.batch_norm_index + 1]
        weights = self.cast(self.rotation_key, np.float64)
        if isinstance(rotation, Rotation):
            return np.array(weights["rotation"][:, :count])
        return np.array(rotation.forward(NUMPY, weights, np.eye(count)).T)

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
        """The log-density in float64. A row too far out is moved in, and penalised for that."""
        assert self.density
        xp = self.xp
        dtype = x.dtype if is_image(self.scaler.shape) else np.float64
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

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which on NumPy is computed once for each `key`.

        Under TensorFlow or ONNX it is made anew each time, since a tensor belongs to one graph.
        """
        if self.xp is not NUMPY:
            return make()
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def cast(self, name: str, dtype: DType) -> Weights:
        """The weights under that name, in that dtype."""
        numpy_dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
        convert = partial(self.xp.asarray, dtype=numpy_dtype)
        return self.cached((name, numpy_dtype), lambda: mapped(convert, self.weights.get(name, {})))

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
