"""The saved format: a SavedModel, the same weights as plain arrays, and a manifest."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer
from tfnpca._compiled import FlowGraphs, graph, suits_xla, traced
from tfnpca._config import Config
from tfnpca._errors import InputError
from tfnpca._files import atomic_folder
from tfnpca._flows.build import build_flow
from tfnpca._frame import Frame
from tfnpca._manifest import Manifest, write_manifest
from tfnpca._model import Block, Model

WEIGHTS = "weights.npz"
_FRAME_ARRAYS = ("offset", "unit", "noise", "error_unit")

Arrays = dict[str, np.ndarray]


def dismantle(model: Model) -> tuple[Manifest, Arrays]:
    """The model as JSON and arrays."""
    frame = model.frame
    arrays = {f"frame.{name}": getattr(frame, name) for name in _FRAME_ARRAYS}
    arrays |= {f"block.{name}": value for name, value in vars(model.block).items()}
    arrays |= {f"flow.{i:04}": weight.numpy() for i, weight in enumerate(model.flow.weights)}
    description = {
        "kind": "neural_pca",
        "shape": list(frame.shape),
        "padded_shape": list(frame.padded),
        "config": asdict(model.config),
    }
    return description, arrays


def assemble(description: Manifest, arrays: Arrays, flow: Layer | None = None) -> Model:
    """The reverse of `dismantle`. A flow that tfnpca cannot build has to be given."""
    config = Config(**description["config"])
    shapes = tuple(description["shape"]), tuple(description["padded_shape"])
    frame = Frame(*shapes, *(arrays[f"frame.{name}"] for name in _FRAME_ARRAYS))
    block = Block(*(arrays[f"block.{field.name}"] for field in fields(Block)))
    if flow is None:
        flow = build_flow(config, frame.padded)
        stored = [arrays[name] for name in sorted(arrays) if name.startswith("flow.")]
        if [value.shape for value in stored] != [tuple(w.shape) for w in flow.weights]:
            raise InputError("The model is damaged: its weights do not fit its config.")
        for weight, value in zip(flow.weights, stored, strict=True):
            weight.assign(value)
    return Model(config, frame, flow, block)


def read_arrays(folder: Path) -> Arrays:
    with np.load(folder / WEIGHTS, allow_pickle=False) as file:
        return dict(file)


def _for_any_float(function: Callable[..., tf.Tensor], shape: Sequence[int | None]) -> Any:
    """Float32 and float64 each give their own dtype. Integers are taken as float32."""
    floats = {d: traced(function, tf.TensorSpec(shape, d)) for d in (tf.float32, tf.float64)}

    def dispatch(x: tf.Tensor) -> tf.Tensor:
        return (
            floats[x.dtype](x) if x.dtype in floats else floats[tf.float32](tf.cast(x, "float32"))
        )

    result = graph(dispatch)
    for dtype in (*floats, tf.uint8, tf.int32, tf.int64):
        result.get_concrete_function(tf.TensorSpec(shape, dtype))
    return result


def serving_module(direct: Any, served: Any, shape: tuple[int, ...]) -> tuple[tf.Module, Any]:
    """The module's methods and its serving signatures, for the operations that the model has.

    The methods run `direct`. The signatures run `served`, which must not need XLA: model servers
    leave it off by default.
    """
    rows, codes = [None, *shape], [None, None]
    module, signatures = tf.Module(), {}
    for name, spec, key in (
        ("encode", rows, "z"),
        ("decode", codes, "x"),
        ("log_prob", rows, None),
    ):
        if hasattr(direct, name):
            setattr(module, name, _for_any_float(getattr(direct, name), spec))
            given = tf.TensorSpec(spec, tf.float32, "z" if name == "decode" else "x")
            signatures[name] = _signature(getattr(served, name), key or name, given)
    if hasattr(direct, "sample"):
        specs = tf.TensorSpec([], tf.int32, "count"), tf.TensorSpec([2], tf.int32, "seed")
        sample = traced(direct.sample, *specs)
        module.sample = graph(lambda count, seed: sample(count, seed), *specs)
        signatures["sample"] = _signature(served.sample, "x", *specs)
    return module, signatures | {"serving_default": signatures["encode"]}


def _signature(function: Callable[..., tf.Tensor], key: str, *specs: tf.TensorSpec) -> Any:
    return traced(lambda *inputs: {key: function(*inputs)}, *specs)


def write_folder(
    folder: Path, module: tf.Module, signatures: Any, description: Manifest, arrays: Arrays
) -> None:
    """Replaces `folder` in one step, or not at all."""
    with atomic_folder(folder) as partial:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(partial), signatures, options)
        except tf.errors.OpError as error:  # how TensorFlow reports a full disk
            raise OSError(f"Could not write {folder}: {error.message}") from error
        np.savez(partial / WEIGHTS, allow_pickle=False, **arrays)
        write_manifest(partial, {"columns": None, "source": None, **description})


def export(model: Model, folder: Path, extras: Manifest) -> None:
    """Saves the model. `extras` join the manifest."""
    description, arrays = dismantle(model)
    flow = model.flow
    mirrored = any(isinstance(weight, tf.distribute.DistributedValues) for weight in flow.weights)
    if mirrored or model.config.architecture == "multiscale":
        flow = assemble(description, arrays).flow  # the same weights, in a plain flow
    features, xla = model.frame.features, suits_xla(model.config)
    graphs = FlowGraphs(flow, features)
    served = Model(
        model.config, model.frame, flow, model.block, graphs.blockwise(features, xla=False)
    )
    direct = served.running(graphs.blockwise(features, xla=True, fitted=True)) if xla else served
    module, signatures = serving_module(direct, served, model.frame.shape)
    module.flow, module.statistics = graphs, served.statistics
    write_folder(folder, module, signatures, description | extras, arrays)
