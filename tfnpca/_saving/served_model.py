"""A model rearranged for a SavedModel: a few graphs that read variables.

Each run of layers becomes one graph. If the model ends in the PCA block, that runs as our public
bijectors, and with its Gaussian as a `TransformedDistribution`.
"""

from dataclasses import replace
from itertools import pairwise
from typing import cast

import tensorflow_probability as tfp

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import TF_IN_BLOCKS, pad_components
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Density, Gaussian
from tfnpca._layers.graph import GraphDensity, GraphLayer
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._model.model import Model
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import from_leading, gaussian_behind
from tfnpca.bijectors._pca import PCABijector

_PCA_BLOCK = (BatchNorm(), Rotation())


def served_model(model: Model, variables: Weights, *, xla: bool) -> Model:
    """The same model on TensorFlow.

    Args:
        model: A fitted model.
        variables: Those of its weights that are served, and its `spread` under that name.
        xla: Whether to compile the graphs, if every layer is faster that way.
    """
    layers = model.layers
    cuts, ends_in_block = _cuts(model)
    xla = xla and all(layer.compiles for layer in layers)
    always_float32 = not all(layer.portable for layer in layers)

    layer_weights = [weights for _, weights in Stack(layers).parts(variables)]
    runs: list[Layer] = []
    weights = {name: tree for name, tree in variables.items() if not name.isdecimal()}
    spread = weights.pop("spread")
    for place, (start, stop) in enumerate(pairwise(cuts)):
        runs.append(GraphLayer(Stack(layers[start:stop]), xla, always_float32))
        weights[str(place)] = {str(i): tree for i, tree in enumerate(layer_weights[start:stop])}

    density = None
    if model.density:
        start = cuts.index(model.density.start)
        stop = cuts.index(model.density.stop)
        density = cast(Density, GraphDensity(replace(model.density, start=start, stop=stop)))

    if ends_in_block:
        last = len(runs) - 1
        runs[last] = _BijectorBlock(0, 0)
        weights[str(last)]["scale"] = spread
        if model.density == Gaussian(start=0, stop=len(layers)):  # the paper's model
            density = _BijectorBlock(0, last)
            weights["density"] = weights[str(last)]
    else:
        runs.append(_ZeroPadding(model.scaler.features))
    model = model.for_graphs()
    return replace(model, layers=tuple(runs), density=density, weights=weights, xp=TF_IN_BLOCKS)


def _cuts(model: Model) -> tuple[list[int], bool]:
    """Where the runs of layers start and end, and whether the last run is the PCA block.

    The density reads the output of some of the layers, which must be whole runs.
    """
    end = len(model.layers)
    cuts = {0, end}
    if model.density:
        cuts |= {model.density.start, model.density.stop}
    ends_in_block = model.layers[-2:] == _PCA_BLOCK and end - 1 not in cuts
    if ends_in_block:
        cuts.add(end - len(_PCA_BLOCK))
    return sorted(cuts), ends_in_block


class _BijectorBlock(Gaussian, Layer):
    """The PCA block as a layer, and the block with its Gaussian as a density."""

    def _distribution(self, w: Weights) -> tfp.distributions.TransformedDistribution:
        return gaussian_behind([BatchNormBijector(**w["0"]), PCABijector(**w["1"])], w["scale"])

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        bijector = self._distribution(w).bijector
        return bijector.inverse(x), bijector.inverse_log_det_jacobian(x, 1)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return from_leading(self._distribution(w), z)

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        return self._distribution(w).log_prob(h)

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return self.forward(xp, w, super().draw(xp, w, noise))


class _ZeroPadding(Layer):
    """Lets `decode` take any number of leading components. The rest count as zero."""

    features: int

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return x, 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return pad_components(z, self.features)
