"""The methods and signatures of a SavedModel, which `docs/saved-model.md` lists.

A method is what Python calls on the loaded model, and may be compiled by XLA. A signature is what
TensorFlow Serving and other languages call: it takes float32, and never needs XLA.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._components.summary import MEASUREMENTS
from tfnpca._core.arrays import ArrayNamespace
from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_folder
from tfnpca._core.specs import Weights, flatten
from tfnpca._core.tensorflow_arrays import TF, StatelessGenerator, graph, traced
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation
from tfnpca._saving.manifest import is_taken
from tfnpca._saving.served_model import served_model
from tfnpca._saving.user_flow import flow_module
from tfnpca.bijectors._from_layers import as_variables

Function = Callable[..., tf.Tensor]

# An offset of so many standard deviations costs float32 about a thousandth of one.
_LARGE_OFFSET = 1e4

_SAVED_MODEL_FILES = ("saved_model.pb", "fingerprint.pb", "variables/variables.*", ".DS_Store")

_COMPONENTS = tf.TensorSpec([None, None], name="z")
_COUNT = tf.TensorSpec([], tf.int32, "count")
_SEED = tf.TensorSpec([2], tf.int32, "seed")
_TEMPERATURE = tf.TensorSpec([], name="temperature")


class _Graphs(NamedTuple):
    """One function, traced for each dtype."""

    float32: Function
    float64: Function


class _GraphModel(NamedTuple):
    """Float32 graphs, for a `Truncation` to call."""

    encode: Function
    decode: Function
    xp: ArrayNamespace = TF


@dataclass
class Servable:
    """What `tf.saved_model.save` takes.

    Attributes:
        dtype: What the plain methods take. A loaded method is traced again for each batch size
            unless it has one input signature, so it cannot take both.
        module: Holds the variables and the methods.
        signatures: By name.
    """

    dtype: tf.DType
    module: tf.Module = field(default_factory=tf.Module)
    signatures: dict[str, tf.types.experimental.ConcreteFunction] = field(default_factory=dict)

    def add_components(
        self, compiled: Model | Projection, plain: Model | Projection, truncation: Truncation
    ) -> None:
        """Adds `encode`, `decode`, `transform` and `inverse_transform`.

        The methods run `compiled`, and the signatures run `plain`.
        """
        rows = tf.TensorSpec([None, *compiled.shape], name="x")
        for_methods = _GraphModel(
            self._add_method("encode", compiled.encode, rows),
            self._add_method("decode", compiled.decode, _COMPONENTS),
        )
        self.module.transform = graph(lambda x: truncation.transform(for_methods, x), rows)
        self.module.inverse_transform = graph(
            lambda z: truncation.inverse_transform(for_methods, z), _COMPONENTS
        )

        for_signatures = _GraphModel(
            _graphs(plain.encode, rows).float32, _graphs(plain.decode, _COMPONENTS).float32
        )
        transform = partial(truncation.transform, for_signatures)
        inverse_transform = partial(truncation.inverse_transform, for_signatures)
        self._add_signature("encode", for_signatures.encode, [rows], output="z")
        self._add_signature("decode", for_signatures.decode, [_COMPONENTS], output="x")
        self._add_signature("transform", transform, [rows], output="z")
        self._add_signature("inverse_transform", inverse_transform, [_COMPONENTS], output="x")
        self.signatures["serving_default"] = self.signatures["encode"]

    def add_density(self, compiled: Model, plain: Model) -> None:
        """Adds `log_prob` and `sample`, likewise."""
        rows = tf.TensorSpec([None, *compiled.shape], name="x")
        self._add_method("log_prob", compiled.log_prob, rows)
        log_prob = _graphs(plain.log_prob, rows).float32
        self._add_signature("log_prob", log_prob, [rows], output="log_prob")

        inputs = (_COUNT, _SEED, _TEMPERATURE)
        sample = traced(partial(_sample, compiled), *inputs)
        self.module.sample = graph(
            lambda count, seed, temperature=1.0: sample(count, seed, temperature), *inputs
        )
        self._add_signature("sample", partial(_sample, plain), [_COUNT, _SEED], output="x")

    def save(self, folder: Path) -> None:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(self.module, str(folder), self.signatures, options)
        except tf.errors.OpError as error:  # how TensorFlow reports a full disk
            raise OSError(error.message) from error

    def _add_method(self, name: str, function: Function, spec: tf.TensorSpec) -> Function:
        """Adds the methods `name` and `name_float64`. Returns the function's float32 graph."""
        graphs = _graphs(function, spec)
        for attribute, dtype in ((name, self.dtype), (f"{name}_float64", tf.float64)):
            chosen = graphs.float64 if dtype == tf.float64 else graphs.float32
            typed_spec = tf.TensorSpec(spec.shape, dtype, spec.name)
            setattr(self.module, attribute, graph(_with_argument(spec.name, chosen), typed_spec))
        return graphs.float32

    def _add_signature(
        self, name: str, function: Function, inputs: list[tf.TensorSpec], *, output: str
    ) -> None:
        self.signatures[name] = traced(lambda *values: {output: function(*values)}, *inputs)


def model_servable(model: Model, truncation: Truncation) -> Servable:
    """Of a `NeuralPCA` or a `NeuralPCAFlow`."""
    servable = Servable(_method_dtype(model.scaler.offset / model.scaler.unit))
    variables = as_variables(_served_weights(model) | {"spread": model.spread})
    servable.module.weights = list(flatten(variables).values())
    for layer in model.layers:
        if isinstance(layer, UserFlow):  # what `load` gives that layer to run
            servable.module.flow = flow_module(layer, model.scaler.features)
    compiled = served_model(model, variables, xla=True)
    plain = served_model(model, variables, xla=False)
    servable.add_components(compiled, plain, truncation)
    servable.add_density(compiled, plain)
    return servable


def projection_servable(model: Projection, spread: float) -> Servable:
    """Of a `PCAAutoencoder`. `spread` is the standard deviation of its first component."""
    servable = Servable(_method_dtype(model.mean / model.scale / (spread or 1.0)))
    encoder = tf.Variable(model.encoder)
    decoder = tf.Variable(model.decoder)
    servable.module.weights = [encoder, decoder]
    served = replace(model, encoder=encoder, decoder=decoder, xp=TF)
    servable.add_components(served, served, Truncation())
    return servable


def export_flow(flow: FlowModel, folder: Path) -> None:
    """Writes the SavedModel of a `NeuralPCAFlow`, which has no manifest. It may replace another."""
    if is_taken(folder) and not _is_plain_saved_model(folder):
        raise InputError(
            f"{folder} holds something other than an exported model, so it will not be replaced. "
            "Choose another place."
        )
    servable = model_servable(Model.from_flow(flow), Truncation())
    with atomic_folder(folder) as unfinished:
        servable.save(unfinished)


def _is_plain_saved_model(folder: Path) -> bool:
    """Whether it has a SavedModel's files and no others."""
    files = {path for path in folder.rglob("*") if path.is_file()}
    expected = {path for pattern in _SAVED_MODEL_FILES for path in folder.glob(pattern)}
    return folder / "saved_model.pb" in files and files <= expected


def _served_weights(model: Model) -> Weights:
    """Without those that no graph reads."""
    unread = {MEASUREMENTS}
    if not (model.schema and model.schema.allows_missing):
        unread.add("conditional")  # which only a model of format 3 has
    if model.density:
        unread.add("mixture")
    if not model.snaps_by_default:
        unread.add("margins")
    return {name: tree for name, tree in model.weights.items() if name not in unread}


def _method_dtype(offsets: np.ndarray) -> tf.DType:
    """float64 only if the columns' `offsets`, in standard deviations, need it."""
    return tf.float64 if np.abs(offsets).max() > _LARGE_OFFSET else tf.float32


def _graphs(function: Function, spec: tf.TensorSpec) -> _Graphs:
    """Off the CPU, where a float32 product may be rounded to TF32, both compute in float64."""
    single = traced(function, tf.TensorSpec(spec.shape, tf.float32))
    double = traced(function, tf.TensorSpec(spec.shape, tf.float64))

    def exact_single(x: tf.Tensor) -> tf.Tensor:
        # As Keras's RNNs choose their kernel. `tf.switch_case` would instantiate both branches.
        return tf.__internal__.execute_fn_for_device(
            {"CPU": lambda: single(x)}, lambda: tf.cast(double(tf.cast(x, tf.float64)), x.dtype)
        )

    return _Graphs(traced(exact_single, tf.TensorSpec(spec.shape)), double)


def _with_argument(name: str, function: Function) -> Function:
    """A traced function has no signature of Python's, so this gives it the argument x or z."""
    return (lambda x: function(x)) if name == "x" else (lambda z: function(z))


def _sample(
    model: Model, count: tf.Tensor, seed: tf.Tensor, temperature: tf.Tensor | float = 1.0
) -> tf.Tensor:
    tf.debugging.assert_non_negative(count, message="The count of samples must not be negative")
    dtype = tf.float32 if isinstance(model.density, Gaussian) else tf.float64
    random = StatelessGenerator(seed, dtype)
    x = model.sample(random, count, tf.cast(temperature, dtype), dtype, snap=model.snaps_by_default)
    return tf.cast(x, tf.float32)
