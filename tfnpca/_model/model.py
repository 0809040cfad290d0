"""A change of units, a list of layers that has BatchNorm and a rotation, and a density."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfnpca._errors import InputError
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.conditional import Conditional
from tfnpca._layers.density import Density, Gaussian
from tfnpca._model.columns import Columns
from tfnpca._model.frame import Frame
from tfnpca._model.gaps import fill_gaps
from tfnpca._model.packages import needing_packages
from tfnpca._rows import chunk_rows, in_chunks, working_dtype
from tfnpca._specs import Array, Weights, mapped

T = TypeVar("T")
_HOTTEST = 100
_HIDDEN = 128  # about the values that a network holds for each row


def for_numpy(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """The same layers, with any that need TensorFlow made to take NumPy's arrays."""
    if all(layer.portable for layer in layers):
        return layers
    with needing_packages("This model's flow"):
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
        weights: Each layer's under its place in the list, and others under "density" and
            "conditional". Under "facts" are the held-out `scores`, the fitted rows' `sketches` and
            `p_values`, the loadings' `slopes`, and each column's `low`, `high` and `integer`.
        spread: The components' standard deviations, with the training noise.
        xp: The array library.
        columns: Of a table that has labels or may have gaps. The frame is then that of its
            indicators.
        conditional: What fills a gap. On NumPy it always does, and in a graph if `columns` says so.
    """

    frame: Frame
    layers: tuple[Layer, ...]
    density: Density
    weights: Weights
    spread: np.ndarray
    xp: Any = np
    columns: Columns | None = None
    conditional: Conditional | None = None
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, frame: Frame, flow: tuple[Layer, ...], weights: Weights, block: Block) -> "Model":
        """The paper's model: a flow, the block, and a Gaussian."""
        moments = {"mean": block.mean, "variance": block.variance, "scale": block.scale}
        weights = weights | {str(len(flow)): moments, str(len(flow) + 1): {"rotation": block[3]}}
        weights["density"] = {"scale": block.base_scale}
        layers = (*flow, BatchNorm(), Rotation())
        return cls(frame, layers, Gaussian(0, len(layers)), weights, block.base_scale)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row of input."""
        return (self.columns.count,) if self.columns else self.frame.shape

    @cached_property
    def plain(self) -> "Model":
        """The same model, on indicators in place of labels."""
        return replace(self, columns=None) if self.columns else self

    @property
    def standardized(self) -> bool:
        return bool((self.frame.error_unit != 1).any())

    @property
    def block(self) -> int:
        """The place of BatchNorm, which the rotation follows. In a wide table's they come first."""
        return self.layers.index(BatchNorm())

    @property
    def ordered(self) -> int:
        """How many of the rotation's axes are principal ones."""
        w = self.weights[str(self.block + 1)]
        return len(w.get("kernel", self.spread))

    def axes(self, count: int) -> np.ndarray:
        """The rotation's first axes, as columns."""
        rotation, w = self.layers[self.block + 1], self.cast(str(self.block + 1), np.float64)
        axes = (
            w["rotation"][:, :count]
            if "rotation" in w
            else rotation.generate(np, w, np.eye(count)).T
        )
        return np.array(axes)

    @property
    def error_unit(self) -> np.ndarray:
        return self.frame.error_unit.reshape(self.frame.padded)[self.frame.window]

    @property
    def linear(self) -> bool:
        return len(self.layers) == 2

    @property
    def row_cost(self) -> int:
        """A width for `in_chunks`. NumPy is fastest on chunks that stay in the CPU's cache."""
        if not all(layer.portable for layer in self.layers):
            return self.frame.features
        return 32 * max(self.frame.features, 1 if self.linear else _HIDDEN)

    @cached_property
    def _runnable(self) -> tuple[Layer, ...]:
        return for_numpy(self.layers) if self.xp is np else self.layers

    def kept(self, key: Any, make: Callable[[], T]) -> T:
        """What follows from the weights is made once. A tensor belongs to one graph, so is not."""
        if self.xp is not np:
            return make()
        if key not in self.derived:
            self.derived[key] = make()
        return self.derived[key]

    def cast(self, name: str, dtype: Any) -> Weights:
        """The weights under that name, in that dtype."""
        dtype, own = np.dtype(getattr(dtype, "as_numpy_dtype", dtype)), self.weights.get(name, {})
        return self.kept((name, dtype), lambda: mapped(lambda w: self.xp.asarray(w, dtype), own))

    def _path(self, dtype: Any, start: int = 0, stop: int | None = None) -> tuple[Stack, Weights]:
        places = enumerate(range(len(self.layers))[start:stop])
        renumbered = {str(i): self.cast(str(place), dtype) for i, place in places}
        return Stack(self._runnable[start:stop]), renumbered

    def expand(self, x: Array) -> Array:
        return self.columns.expand(self.xp, x) if self.columns else x

    def contract(self, x: Array, *, sampled: bool = False) -> Array:
        return self.columns.contract(self.xp, x, sampled=sampled) if self.columns else x

    def complete(self, x: Array) -> tuple[Array, Array]:
        """The rows as the frame takes them, and the log-density of what has filled their gaps."""
        x = self.expand(x)
        gappy = np.isnan(x).any() if self.xp is np else self.columns and self.columns.gaps
        return fill_gaps(self, x) if gappy else (x, 0.0)

    def _normalize(self, x: Array) -> tuple[Array, Array]:
        stack, w = self._path(x.dtype)
        return stack.normalize(
            self.xp, w, self.xp.asarray(self.frame.to_units(x, self.xp), x.dtype)
        )

    def encode(self, x: Array) -> Array:
        """All the components of `[rows, *shape]`."""
        return self._normalize(self.complete(x)[0])[0]

    def log_det(self, x: Array) -> Array:
        """Of `encode`."""
        return self._normalize(x)[1] - self.frame.log_volume

    def _generate(self, z: Array, start: int = 0, stop: int | None = None) -> Array:
        stack, w = self._path(z.dtype, start, stop)
        units = stack.generate(self.xp, w, z)
        return self.xp.asarray(self.frame.from_units(units, self.xp), z.dtype)

    def decode(self, z: Array) -> Array:
        """The data for any number of leading components."""
        return self.contract(self._generate(z))

    def log_prob(self, x: Array) -> Array:
        """Of the known cells. Always finite: a row too far out is drawn in, and pays for that."""
        x, of_gaps = self.complete(x)
        xp, dtype = self.xp, x.dtype if len(self.frame.shape) == 3 else np.float64
        units, price = self.frame.drawn_in(x, xp)
        stack, w = self._path(dtype, self.density.start, self.density.stop)
        h, log_det = stack.normalize(xp, w, xp.asarray(units, dtype))
        score = partial(self.density.log_prob, xp, self.cast("density", dtype))
        inside = in_chunks(score, h, self.density.width) if xp is np else score(h)
        inside = xp.asarray(inside + log_det, np.float64)
        return xp.asarray(self.frame.priced(inside, price, xp) - of_gaps, x.dtype)

    def sample(self, random: Any, count: Any, temperature: Any, dtype: Any) -> Array:
        """`random` is like NumPy's `Generator`."""
        density, xp = self.density, self.xp
        w = self.kept(("draws", dtype), lambda: density.for_draws(xp, self.cast("density", dtype)))
        noise = density.noise(xp, w, random, (count, self.frame.features), temperature)
        h = density.draw(xp, w, xp.asarray(noise, dtype))
        return self.contract(self._generate(h, density.start, density.stop), sampled=True)

    def snapped(self, x: np.ndarray) -> np.ndarray:
        """Each number within the range of its fitted column, and whole if all of those were."""
        if "low" not in (facts := self.weights.get("facts", {})):
            raise InputError(
                "This model cannot snap samples, since it lacks its columns' ranges: it is from an "
                "earlier release, or pads its images. Fit it again with the default recipe."
            )
        columns, flat = self.columns or Columns(self.frame.features), x.reshape(len(x), -1)
        low, high, integer = (facts[name][columns.starts] for name in ("low", "high", "integer"))
        near = np.where(integer, np.rint(flat), flat).clip(low, high) + 0.0  # and no -0
        labels = columns.is_indicator[columns.starts]
        return np.asarray(np.where(labels, flat, near).reshape(x.shape), x.dtype)

    def samples(
        self, count: int, seed: int, temperature: float = 1.0, *, snap: bool = False
    ) -> Iterator[np.ndarray]:
        """Seeded samples, a chunk at a time."""
        if not 0 <= temperature <= _HOTTEST:
            raise InputError(f"The temperature must be from 0 to {_HOTTEST}, not {temperature}.")
        size = chunk_rows(self.frame.features + self.density.width)
        rng, dtype = np.random.default_rng(seed), np.dtype(working_dtype(self.frame.shape))
        for start in range(0, count, size):
            x = self.sample(rng, min(size, count - start), temperature, dtype)
            yield self.snapped(x) if snap else x
