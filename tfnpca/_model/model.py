"""A change of units, a list of layers that ends in BatchNorm and a rotation, and a density."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.density import Density, Gaussian
from tfnpca._model.frame import Frame
from tfnpca._rows import chunk_rows, working_dtype
from tfnpca._specs import Array, Weights, mapped

_FAR = 1e8  # in the flow's units; the square of much more would overflow float32


def for_numpy(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """The same layers, with any that need TensorFlow made to take NumPy's arrays."""
    if all(layer.portable for layer in layers):
        return layers
    from tfnpca._bijectors.graphed import Graphed

    return tuple(layer if layer.portable else Graphed(layer) for layer in layers)


class Block(NamedTuple):
    """The frozen statistics of BatchNorm and the rotation, in float64. `base_scale` descends."""

    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray
    rotation: np.ndarray
    base_scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """Encodes, decodes, scores and samples in the data's own units. The dtype follows the input.

    Attributes:
        weights: Each layer's under its place in the list, and the density's under "density".
        spread: The components' standard deviations, with the training noise.
        xp: The array library.
    """

    frame: Frame
    layers: tuple[Layer, ...]
    density: Density
    weights: Weights
    spread: np.ndarray
    xp: Any = np

    @classmethod
    def of(cls, frame: Frame, flow: tuple[Layer, ...], weights: Weights, block: Block) -> "Model":
        """The paper's model: a flow, the block, and a Gaussian."""
        moments = {"mean": block.mean, "variance": block.variance, "scale": block.scale}
        weights = weights | {str(len(flow)): moments, str(len(flow) + 1): {"rotation": block[3]}}
        weights["density"] = {"scale": block.base_scale}
        layers = (*flow, BatchNorm(), Rotation())
        return cls(frame, layers, Gaussian(len(layers)), weights, block.base_scale)

    @property
    def error_unit(self) -> np.ndarray:
        return self.frame.error_unit.reshape(self.frame.padded)[self.frame.window]

    @property
    def linear(self) -> bool:
        return len(self.layers) == 2

    @cached_property
    def _runnable(self) -> tuple[Layer, ...]:
        return for_numpy(self.layers) if self.xp is np else self.layers

    @cached_property
    def _casts(self) -> dict[Any, Weights]:
        return {}

    def _weights(self, dtype: Any) -> Weights:
        casts = self._casts if self.xp is np else {}  # a tensor belongs to one graph
        if dtype not in casts:
            casts[dtype] = mapped(lambda weight: self.xp.asarray(weight, dtype), self.weights)
        return casts[dtype]

    def encode(self, x: Array) -> Array:
        """All the components of `[rows, *shape]`."""
        units = self.xp.asarray(self.frame.to_units(x, self.xp), x.dtype)
        return Stack(self._runnable).normalize(self.xp, self._weights(x.dtype), units)[0]

    def decode(self, z: Array, after: int | None = None) -> Array:
        """The data for any number of leading components, or for what `after` layers give."""
        units = Stack(self._runnable[:after]).generate(self.xp, self._weights(z.dtype), z)
        return self.xp.asarray(self.frame.from_units(units, self.xp), z.dtype)

    def log_prob(self, x: Array) -> Array:
        """Finite for any finite row: one too far out is drawn in, and pays for that."""
        xp, after = self.xp, self.density.after
        units = xp.clip(self.frame.to_units(x, xp), -1e308, 1e308)
        far = xp.maximum(xp.max(xp.abs(units), axis=1) / _FAR, 1.0)
        h = xp.asarray(units / far[:, None], x.dtype if after else np.float64)
        w = self._weights(h.dtype)
        h, log_det = Stack(self._runnable[:after]).normalize(xp, w, h)
        inside = xp.asarray(self.density.log_prob(xp, w["density"], h) + log_det, np.float64)
        return xp.asarray(inside * (1 + xp.log(far)) - np.log(self.frame.unit).sum(), x.dtype)

    def draw(self, noise: Array, temperature: Any = 1.0) -> Array:
        """Samples from standard normal `noise`, `[rows, noise_width]`."""
        h = self.density.draw(self.xp, self._weights(noise.dtype)["density"], noise, temperature)
        return self.decode(h, self.density.after)

    def samples(self, count: int, seed: int, temperature: float = 1.0) -> Iterator[np.ndarray]:
        """Seeded samples, a chunk at a time."""
        size, rng = chunk_rows(self.noise_width), np.random.default_rng(seed)
        for start in range(0, count, size):
            noise = rng.standard_normal((min(size, count - start), self.noise_width))
            yield self.draw(noise.astype(working_dtype(self.frame.shape)), temperature)

    @property
    def noise_width(self) -> int:
        return self.density.noise_width(self.frame.features)
