"""A model as a `tf.Module` of graphs, which a SavedModel can hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, flatten
from tfnpca._core.tensorflow_arrays import TF, TF_IN_BLOCKS, StatelessGenerator, graph, traced
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.graph import GraphDensity, GraphLayer
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import as_variables, from_leading, gaussian_behind
from tfnpca.bijectors._pca import PCABijector

Signatures = dict[str, Any]

# An offset of so many standard deviations costs float32 about a thousandth of one.
_LARGE_OFFSET = 1e4


class _Block(Gaussian, Layer):
    """A model's last two layers and its Gaussian, as TFP's `TransformedDistribution`."""

    def _distribution(self, w: Weights) -> Any:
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


class _Leading(Layer):
    """Lets `decode` take any number of leading components. The rest count as zero."""

    features: int

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return x, 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        padded = tf.pad(z, [[0, 0], [0, self.features - tf.shape(z)[1]]])
        return tf.ensure_shape(padded, [None, self.features])


class SavedFlow:
    """A user's bijector as two graphs. They keep their names from format 1."""

    def __init__(self, module: tf.Module) -> None:
        self._module = module
        self.weights = module.weights
        self.inverse_and_log_det = module.normalize
        self.forward = module.generate

    @staticmethod
    def module_of(layer: UserFlow, features: int) -> tf.Module:
        rows = tf.TensorSpec([None, features])
        module = tf.Module()
        module.weights = list(layer.flow.weights)
        module.normalize = traced(partial(layer.inverse_and_log_det, TF, {}), rows)
        module.generate = traced(partial(layer.forward, TF, {}), rows)
        return module


def _served(model: Model, variables: Weights, *, xla: bool) -> Model:
    """The same model on TensorFlow: a graph for each run of layers, and then the block, if any."""
    layers, density, end = model.layers, model.density, len(model.layers)
    own = [w for _, w in Stack(layers).parts(variables)]
    span = {density.start, density.stop} if density else set()
    has_block = layers[-2:] == (BatchNorm(), Rotation()) and end - 1 not in span
    cuts = sorted({0, end - 2 * has_block, end} | span)  # the density reads whole runs
    single = not all(layer.portable for layer in layers)
    xla = xla and all(layer.compiles for layer in layers)
    runs: list[Layer] = [GraphLayer(Stack(layers[a:b]), xla, single) for a, b in pairwise(cuts)]
    weights = {str(i): _numbered(own[a:b]) for i, (a, b) in enumerate(pairwise(cuts))}
    weights |= {name: w for name, w in variables.items() if not name.isdecimal()}
    served: Any = None
    if density:
        start, stop = cuts.index(density.start), cuts.index(density.stop)
        served = GraphDensity(replace(density, start=start, stop=stop))
    if not has_block:
        runs.append(_Leading(model.scaler.features))
    else:
        last = len(runs) - 1
        runs[last], weights[str(last)]["scale"] = _Block(0, 0), variables["spread"]
        if density == Gaussian(0, end):
            served, weights["density"] = _Block(0, last), weights[str(last)]
    weights.pop("spread")
    model = model.for_graphs()
    return replace(model, layers=tuple(runs), density=served, weights=weights, xp=TF_IN_BLOCKS)


def _numbered(weights: list[Weights]) -> Weights:
    return {str(i): w for i, w in enumerate(weights)}


def _in_both_floats(function: Callable[..., tf.Tensor], shape: Sequence[int | None]) -> Any:
    """A graph for each dtype. Off the CPU, where products may be TF32, both compute in float64."""
    single, double = (traced(function, tf.TensorSpec(shape, d)) for d in (tf.float32, tf.float64))

    def exact(x: tf.Tensor) -> tf.Tensor:
        # As Keras's RNNs choose their kernel. `tf.switch_case` would instantiate both branches.
        return tf.__internal__.execute_fn_for_device(
            {"CPU": lambda: single(x)}, lambda: tf.cast(double(tf.cast(x, tf.float64)), x.dtype)
        )

    return {tf.float32: traced(exact, tf.TensorSpec(shape)), tf.float64: double}


def _with_one_argument(function: Callable[..., tf.Tensor], name: str) -> Any:
    """A traced function has no signature of Python's for an input signature to describe."""
    return (lambda x: function(x)) if name == "x" else (lambda z: function(z))


def _signature(function: Callable[..., tf.Tensor], key: str, *specs: tf.TensorSpec) -> Any:
    return traced(lambda *inputs: {key: function(*inputs)}, *specs)


def _sample(model: Model, count: tf.Tensor, seed: tf.Tensor, temperature: Any = 1.0) -> tf.Tensor:
    tf.debugging.assert_non_negative(count, message="The count of samples must not be negative")
    dtype = tf.float32 if isinstance(model.density, Gaussian) else tf.float64
    random = StatelessGenerator(seed, dtype)
    x = model.sample(random, count, tf.cast(temperature, dtype), dtype, snap=model.snaps_by_default)
    return tf.cast(x, tf.float32)


def _add_methods(
    module: tf.Module, direct: Any, served: Any, codes: Truncation, offsets: np.ndarray
) -> Signatures:
    """The methods run `direct`. Returns signatures that run `served`, which must not need XLA.

    A loaded method is traced again for each batch size unless it has one input signature, so each
    takes one dtype. That is float64 only if the `offsets`, in standard deviations, need it.
    """
    dtype = tf.float64 if np.abs(offsets).max() > _LARGE_OFFSET else tf.float32
    x, z = tf.TensorSpec([None, *direct.shape], name="x"), tf.TensorSpec([None, None], name="z")
    methods, plain, signatures = SimpleNamespace(xp=TF), SimpleNamespace(xp=TF), {}
    for name, spec, key in (("encode", x, "z"), ("decode", z, "x"), ("log_prob", x, "log_prob")):
        if hasattr(direct, name):
            floats = _in_both_floats(getattr(direct, name), spec.shape)
            for attribute, own in ((name, dtype), (f"{name}_float64", tf.float64)):
                typed = tf.TensorSpec(spec.shape, own, spec.name)
                setattr(module, attribute, graph(_with_one_argument(floats[own], spec.name), typed))
            setattr(methods, name, floats[tf.float32])
            setattr(plain, name, _in_both_floats(getattr(served, name), spec.shape)[tf.float32])
            signatures[name] = _signature(getattr(plain, name), key, spec)
    module.transform = graph(lambda x: codes.transform(methods, x), x)
    module.inverse_transform = graph(lambda z: codes.inverse_transform(methods, z), z)
    signatures["transform"] = _signature(partial(codes.transform, plain), "z", x)
    signatures["inverse_transform"] = _signature(partial(codes.inverse_transform, plain), "x", z)
    if hasattr(direct, "sample"):
        specs = tf.TensorSpec([], tf.int32, "count"), tf.TensorSpec([2], tf.int32, "seed")
        every = *specs, tf.TensorSpec([], name="temperature")
        sample = traced(partial(_sample, direct), *every)
        module.sample = graph(
            lambda count, seed, temperature=1.0: sample(count, seed, temperature), *every
        )
        signatures["sample"] = _signature(partial(_sample, served), "x", *specs)
    return signatures | {"serving_default": signatures["encode"]}


def serving_module(model: Model, codes: Truncation) -> tuple[tf.Module, Signatures]:
    """Its methods and signatures are those that `docs/saved-model.md` lists."""
    unserved = (
        ["facts"] if model.schema and model.schema.allows_missing else ["facts", "conditional"]
    )
    unserved += ["mixture"] if model.density else []
    unserved += [] if model.snaps_by_default else ["margins"]
    weights = {name: w for name, w in model.weights.items() if name not in unserved}
    variables = as_variables(weights | {"spread": model.spread})
    module = tf.Module()
    module.weights = list(flatten(variables).values())
    for layer in model.layers:
        if isinstance(layer, UserFlow):  # what `load` gives that layer to run
            module.flow = SavedFlow.module_of(layer, model.scaler.features)
    direct, served = (_served(model, variables, xla=xla) for xla in (True, False))
    return module, _add_methods(
        module, direct, served, codes, model.scaler.offset / model.scaler.unit
    )


def projection_module(model: Projection, spread: float) -> tuple[tf.Module, Signatures]:
    """`spread` is the standard deviation of the first component."""
    module = tf.Module()
    module.weights = encoder, decoder = [tf.Variable(w) for w in (model.encoder, model.decoder)]
    served = replace(model, encoder=encoder, decoder=decoder, xp=TF)
    offsets = model.mean / model.scale / (spread or 1.0)
    return module, _add_methods(module, served, served, Truncation(), offsets)


def save_module(module: tf.Module, signatures: Signatures, folder: Path) -> None:
    try:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(folder), signatures, options)
    except tf.errors.OpError as error:  # how TensorFlow reports a full disk
        raise OSError(error.message) from error


def export_flow(flow: FlowModel, folder: Path) -> None:
    """Writes the SavedModel of a `NeuralPCAFlow`, which has no manifest."""
    save_module(*serving_module(Model.around(flow), Truncation()), folder)
