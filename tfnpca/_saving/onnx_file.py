"""Writes one method of a model as an ONNX file, by running the model on symbols."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import spox

from tfnpca import __version__
from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core.arrays import Array
from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file, check_replaceable
from tfnpca._core.onnx_arrays import Onnx, Symbol, size_limit
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation


class _Names(NamedTuple):
    """Of a graph's input and output, as in the SavedModel's signatures."""

    input: str
    output: str


_METHODS = {
    "transform": _Names("x", "z"),
    "inverse_transform": _Names("z", "x"),
    "score_samples": _Names("x", "log_prob"),
    "p_values": _Names("x", "p_value"),
}
_DENSITY_METHODS = ("score_samples", "p_values")

# A protobuf message holds under 2 GiB. The rest of that is left for the graph's operators.
_MAX_BYTES = 2**31 - 2**24


def export_onnx(model: Model | Projection, truncation: Truncation, method: str, path: Path) -> None:
    """The graph takes and gives float32, and computes in float64."""
    _check(model, method, path)
    if isinstance(model, Model) and model.schema:  # ONNX has no solver to impute a value with
        model = replace(model, schema=replace(model.schema, allows_missing=False))

    names = _METHODS[method]
    row_shape = (truncation.count,) if method == "inverse_transform" else model.shape
    argument = Symbol(spox.argument(spox.Tensor(np.float32, ("rows", *row_shape))))
    xp = Onnx(argument)
    with size_limit(_MAX_BYTES):
        y = _apply(replace(model, xp=xp), truncation, method, xp.asarray(argument, np.float64))

    proto = spox.build({names.input: argument.var}, {names.output: xp.asarray(y, np.float32).var})
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    proto.graph.name = method
    proto.producer_name = "tfnpca"
    proto.producer_version = __version__
    with atomic_file(path) as partial:
        partial.write_bytes(proto.SerializeToString())


def _apply(model: Model | Projection, truncation: Truncation, method: str, x: Array) -> Array:
    if method == "transform":
        return truncation.transform(model, x)
    if method == "inverse_transform":
        return truncation.inverse_transform(model, x)
    assert isinstance(model, Model)
    if method == "score_samples":
        return model.log_prob(x)
    # A p-value is never 0, and must not become so in float32.
    return model.xp.maximum(model.p_values(x), float(np.finfo(np.float32).tiny))


def _check(model: Model | Projection, method: str, path: Path) -> None:
    if method not in _METHODS:
        raise InputError(f"method must be one of {', '.join(_METHODS)}; got {method!r}.")
    if isinstance(model, Model):
        for layer in model.layers:
            if not layer.portable:
                raise InputError(
                    f"This model's flow ({type(layer).__name__}) runs only on TensorFlow, so it "
                    "has no ONNX form. Serve its SavedModel."
                )
    elif method in _DENSITY_METHODS:
        raise InputError(f"An autoencoder has no density, so it has no {method} to export.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    check_replaceable(path)
