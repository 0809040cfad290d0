"""A change of units, a list of layers that has BatchNorm and a rotation, and a density."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfnpca._density import missing, sampling
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Layout, Mixture
from tfnpca._density.p_values import expected_log_probs, microaggregated, shares_below
from tfnpca._errors import InputError
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.density import Density, Gaussian
from tfnpca._model.columns import Columns
from tfnpca._model.frame import Frame
from tfnpca._model.indicators import IndicatorDensity
from tfnpca._model.packages import needing_packages
from tfnpca._rows import chunk_rows, in_chunks, working_dtype
from tfnpca._specs import Array, Weights, mapped

T = TypeVar("T")
_HOTTEST = 100
_MATCHED_DRAWS, _MATCHED_CELLS = 20_000, 2**20  # from which the draws' quantiles are read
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
        density: One that reads the layers' output, or None if the mixture is the density.
        weights: Each layer's under its place in the list, and others under "density", "mixture"
            and "margins". Under "facts" are the held-out `scores` and the loadings' `slopes`.
        spread: The components' standard deviations, with the training noise.
        xp: The array library.
        columns: Of a table that has labels or may have gaps. The frame is then that of its
            indicators.
        dof: That of the mixture. It is None in the middle of a fit, when there is none yet.
    """

    frame: Frame
    layers: tuple[Layer, ...]
    density: Density | None
    weights: Weights
    spread: np.ndarray
    xp: Any = np
    columns: Columns | None = None
    dof: float | None = None
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Without the array library, which cannot be pickled, and without any cache."""
        state = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "xp"}
        return state | {"derived": {}}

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
        return self._without_columns() if self.columns else self

    def _without_columns(self) -> "Model":
        assert self.columns
        if self.density or not self.columns.labelled:
            return replace(self, columns=None)
        density = IndicatorDensity.of(self.mixture, self.columns, self.frame)
        return replace(self, columns=None, density=density, dof=None)

    @cached_property
    def layout(self) -> Layout:
        return self.columns.layout if self.columns else Layout((None,) * math.prod(self.shape))

    @property
    def mixture(self) -> Mixture:
        """What imputes and explains the rows, as vectors, whichever density scores them."""
        assert self.dof is not None
        return Mixture(self.layout, self.dof, **self.cast("mixture", np.float64))

    @property
    def margins(self) -> Margins:
        return Margins(**self.cast("margins", np.float64))

    def for_graphs(self) -> "Model":
        """With anything changed that a graph would not run as it is."""
        return self

    def with_flow(self, flow: tuple[Layer, ...]) -> "Model":
        """With other settings for the layers before the block, such as a finer solver."""
        return replace(self, layers=(*flow, *self.layers[len(flow) :]))

    def with_mixture(self, mixture: Mixture) -> "Model":
        return replace(self, dof=mixture.dof, weights=self.weights | {"mixture": mixture.weights()})

    def with_margins(self, margins: Margins) -> "Model":
        return replace(self, weights=self.weights | {"margins": dict(vars(margins))})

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

    def contract(self, x: Array) -> Array:
        return self.columns.contract(self.xp, x) if self.columns else x

    def _may_lack(self, x: Array) -> bool:
        """Whether a value may be missing. A graph looks for one only if the fit was told to."""
        return bool(np.isnan(x).any() if self.xp is np else self.columns and self.columns.gaps)

    def _vectors(self, x: Array) -> Array:
        """The rows as the mixture takes them."""
        return self.xp.reshape(self.xp.asarray(x, np.float64), (-1, math.prod(self.shape)))

    def _in_batches(self, function: Callable[[Array], Array], x: Array) -> Array:
        """`function` of `_vectors`, in batches that bound the mixture's memory."""
        mixture = self.mixture
        if self.xp is np:
            return missing.in_batches(function, mixture, self._vectors(x))
        cost = mixture.row_cost(mixture.rank if self._may_lack(x) else 0)
        return self.xp.in_blocks(function, self._vectors(x), 1 + 8 * missing.BATCH_VALUES // cost)

    def complete(self, x: Array) -> Array:
        """The rows as the frame takes them, with the mean of each missing number or indicator."""
        if not self._may_lack(x):
            return self.expand(x)
        xp = self.xp

        def batch(rows: Array) -> Array:
            features = self.expand(rows)
            if not self._may_lack(rows):
                return features
            means, probabilities = missing.expected_cells(xp, self.mixture, self.margins, rows)
            if self.columns and self.columns.labelled:
                means = self.columns.expand_probabilities(xp, means, probabilities)
            return xp.where(xp.equal(features, features), features, means)

        return xp.asarray(xp.reshape(self._in_batches(batch, x), (-1, *self.frame.shape)), x.dtype)

    def _normalize(self, x: Array) -> tuple[Array, Array]:
        stack, w = self._path(x.dtype)
        return stack.normalize(
            self.xp, w, self.xp.asarray(self.frame.to_units(x, self.xp), x.dtype)
        )

    def encode(self, x: Array) -> Array:
        """All the components of `[rows, *shape]`."""
        return self._normalize(self.complete(x))[0]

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
        """Of the known cells. It is finite for any finite row."""
        if self.density:
            return self.xp.asarray(self._flow_log_prob(self.density, x), x.dtype)

        def batch(rows: Array) -> Array:
            return self.mixture.log_prob(self.xp, rows, missing=self._may_lack(rows))

        return self.xp.asarray(self._in_batches(batch, x), x.dtype)

    def _flow_log_prob(self, density: Density, x: Array) -> Array:
        """In float64. A row too far out is drawn in, and pays for that."""
        xp, dtype = self.xp, x.dtype if len(self.frame.shape) == 3 else np.float64
        units, price = self.frame.drawn_in(x, xp)
        stack, w = self._path(dtype, density.start, density.stop)
        h, log_det = stack.normalize(xp, w, xp.asarray(units, dtype))
        score = partial(density.log_prob, xp, self.cast("density", dtype))
        inside = in_chunks(score, h, density.width) if xp is np else score(h)
        return self.frame.priced(xp.asarray(inside + log_det, np.float64), price, xp)

    def impute(self, x: np.ndarray) -> np.ndarray:
        """Each missing number gets its mean, and each missing category its mode."""
        filled = missing.imputed(self.mixture, self.margins, self._vectors(x))
        return filled.reshape(x.shape).astype(x.dtype)

    @property
    def has_contributions(self) -> bool:
        return True

    def contributions(self, x: np.ndarray) -> Contributions:
        return contributions(self.mixture, self._vectors(x))

    @property
    def is_calibrated(self) -> bool:
        return len(self.weights.get("facts", {}).get("scores", [])) >= 2

    def p_values(self, x: Array) -> Array:
        """The share of held-out rows whose log-density is lower."""
        if not self.is_calibrated:
            raise InputError(
                "This model has no scores of held-out rows to compare with: it is from an earlier "
                "release, of the paper's recipe for images, or fitted on too few rows. Call its "
                "calibrate method with some normal rows."
            )
        return self._p_values(x)

    def _p_values(self, x: Array) -> Array:
        return shares_below(self.weights["facts"]["scores"], self.scores(x), self.xp)

    def scores(self, x: Array) -> Array:
        """The log-densities that p-values rank, in float64. A missing value lowers none."""
        if self.density and len(self.shape) == 3:
            return self.xp.asarray(self.log_prob(x), np.float64)
        if self.xp is np:
            return expected_log_probs(self.mixture, self._vectors(x))
        return self.mixture.log_prob(self.xp, self._vectors(x))  # a graph takes complete rows

    def calibrated(self, scores: np.ndarray) -> "Model":
        """The same model, whose p-values compare a row with the normal rows of these `scores`."""
        facts = self.weights.get("facts", {}) | {"scores": microaggregated(scores)}
        return replace(self, weights=self.weights | {"facts": facts})

    @property
    def snaps_by_default(self) -> bool:
        """A table's samples are valid rows, and an image's are the density's own draws."""
        return len(self.shape) == 1 and "margins" in self.weights

    def sample(self, random: Any, count: Any, temperature: Any, dtype: Any, *, snap: bool) -> Array:
        """`random` is like NumPy's `Generator`. With `snap`, the draws become valid rows."""
        xp = self.xp
        if self.density:
            w = self.cast("density", dtype)
            x = self._flow_sample(self.density, w, random, count, temperature, dtype)
        else:
            mixture = self._sampled_mixture(snap=snap)
            noise = sampling.draw_noise(xp, mixture, random, count, temperature)
            draw = partial(sampling.draw_rows, xp, mixture)
            x = draw(noise) if xp is np else xp.in_blocks(draw, noise, self._sample_rows)
        if snap:
            valid = partial(sampling.snap_rows, xp, self.layout, self.margins)
            x = self._vectors(x)
            x = valid(x) if xp is np else xp.in_blocks(valid, x, self._sample_rows)
        return xp.asarray(xp.reshape(x, (-1, *self.shape)), dtype)

    def _flow_sample(
        self, density: Density, w: Weights, random: Any, count: Any, temperature: Any, dtype: Any
    ) -> Array:
        noise = density.noise(self.xp, w, random, (count, self.frame.features), temperature)
        h = density.draw(self.xp, w, self.xp.asarray(noise, dtype))
        return self._generate(h, density.start, density.stop)

    def _sampled_mixture(self, *, snap: bool) -> Mixture:
        if not snap:
            return self.mixture
        return self.kept("sharp", lambda: sampling.without_noise(self.xp, self.mixture))

    @property
    def _sample_rows(self) -> int:
        """How many rows to draw at a time."""
        width = self.density.width if self.density else self.mixture.rank**2 // 4
        return chunk_rows(self.frame.features + width)

    def matched(self, margins: Margins) -> Margins:
        """With the map that takes this model's draws to the margins."""
        count = int(np.clip(_MATCHED_CELLS // math.prod(self.shape), 100, _MATCHED_DRAWS))
        model = self if self.density else self.with_mixture(self._sampled_mixture(snap=True))
        draws = np.concatenate(list(model.samples(count, seed=0, snap=False)))
        return margins.matched_to(self.layout.numbers(np, draws))

    def sample_given(
        self,
        given: Mapping[int, float],
        rng: np.random.Generator,
        count: int,
        temperature: float,
        *,
        snap: bool,
    ) -> np.ndarray:
        """Rows of a table from the mixture, with the `given` value in each of some columns."""
        x = np.full((count, *self.shape), np.nan)
        x[:, list(given)] = list(given.values())
        mixture = self._sampled_mixture(snap=snap)
        if not snap:
            return self._in_batches(partial(sampling.draw_missing, mixture, rng, temperature), x)
        margins = self.margins
        if self.density:  # the saved map is that of its own draws
            margins = self.kept(
                "margins", lambda: replace(self, density=None).matched(self.margins)
            )
        draw = partial(sampling.draw_valid_missing, mixture, margins, rng, temperature)
        return self._in_batches(draw, x)

    def samples(
        self,
        count: int,
        seed: int,
        temperature: float = 1.0,
        *,
        snap: bool | None = None,
        given: Mapping[int, float] | None = None,
    ) -> Iterator[np.ndarray]:
        """Seeded samples, a chunk at a time."""
        if not 0 <= temperature <= _HOTTEST:
            raise InputError(f"The temperature must be from 0 to {_HOTTEST}, not {temperature}.")
        snap = self.snaps_by_default if snap is None else snap
        rng = np.random.default_rng(seed)
        dtype = np.dtype(working_dtype(self.frame.shape))
        for start in range(0, count, self._sample_rows):
            size = min(self._sample_rows, count - start)
            if given:
                yield self.sample_given(given, rng, size, temperature, snap=snap)
            else:
                yield self.sample(rng, size, temperature, dtype, snap=snap)
