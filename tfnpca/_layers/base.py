"""The contract of a layer: a bijection of rows, with its weights held outside it.

A layer is a frozen value of settings. Its methods take the array namespace `xp` and the weights
`w`, a dictionary of arrays in the dtype of the input. As in TFP, `forward` leads from latent values
to data, and the inverse encodes.

To add a layer, write a subclass with a new tag:

    class Shift(Layer, tag="shift"):
        features: int

        def init(self, start):
            return {"shift": np.zeros(self.features, "f4")}

        def inverse_and_log_det(self, xp, w, x):
            return x - w["shift"], 0.0

        def forward(self, xp, w, z):
            return z + w["shift"]

If it calls only what `ArrayNamespace` lists, it then trains, saves, applies on NumPy and exports to
ONNX. A new file also goes into `__init__.py`. Add the layer to
`tests/layers/test_layer_contract.py`, which checks its inverse and log-det.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights


@dataclass(frozen=True)
class Initializer:
    """What a layer makes its first weights from.

    Attributes:
        rng: For the random weights.
        spread: The standard deviations of the input's coordinates, for a layer that needs them.
    """

    rng: np.random.Generator
    spread: np.ndarray | None = None


class Layer(Spec):
    """A bijection of rows.

    Attributes:
        portable: Whether it runs on NumPy and ONNX. If not, it may use `as_tensorflow(xp)`.
        compiles: Whether it is faster under XLA.
    """

    portable: ClassVar[bool] = True
    compiles: ClassVar[bool] = True

    def init(self, start: Initializer) -> Weights:
        """The first weights. Those in float32 are trained, and the others are constants.

        A fitter adds any constants that it computes from the data.
        """
        return {}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """The latent values of the rows `x`, and a log-det that broadcasts to `[rows]`."""
        raise NotImplementedError

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        """The rows whose latent values are `z`."""
        raise NotImplementedError

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """Sets in `w` any weight that starts from a first batch, then encodes that batch."""
        return self.inverse_and_log_det(xp, w, x)


class Stack(Layer, tag="stack"):
    """Layers in order from data to latent. Each one's weights are named by its place: "0", "1".

    Its log-det always has the shape `[rows]`.
    """

    layers: tuple[Layer, ...] = ()

    def init(self, start: Initializer) -> Weights:
        return by_place([layer.init(start) for layer in self.layers])

    def parts(self, w: Weights) -> list[tuple[Layer, Weights]]:
        """Each layer with its weights."""
        return [(layer, w.get(str(place), {})) for place, layer in enumerate(self.layers)]

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return self._through_layers(xp, w, x, initializes=False)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        for layer, weights in reversed(self.parts(w)):
            z = layer.forward(xp, weights, z)
        return z

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return self._through_layers(xp, w, x, initializes=True)

    def _through_layers(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, initializes: bool
    ) -> tuple[Array, Array]:
        total = xp.zeros(xp.shape(x)[:1], x.dtype)
        for layer, weights in self.parts(w):
            encode = layer.init_from_batch if initializes else layer.inverse_and_log_det
            x, log_det = encode(xp, weights, x)
            total = total + log_det
        return x, total


def by_place(layer_weights: Sequence[Weights]) -> Weights:
    """The weights of a `Stack` or a model, from those of each of its layers in order."""
    return {str(place): weights for place, weights in enumerate(layer_weights)}


def bounded(xp: ArrayNamespace, raw: Array, limit: float) -> Array:
    """A soft clip to (-limit, limit), which is the identity near zero."""
    return limit * xp.tanh(raw / limit)


def split(xp: ArrayNamespace, x: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Cuts `x` into parts of these sizes."""
    starts = list(accumulate(sizes[:-1]))
    if xp is not NUMPY:  # under TensorFlow, slices have a slower gradient
        return list(xp.split(x, starts, axis))
    # `np.split` would be a tenth of the time that one row takes.
    earlier_axes = (slice(None),) * (axis % x.ndim)
    return [x[*earlier_axes, start:stop] for start, stop in pairwise([0, *starts, None])]
