"""Writes one method of a model as an ONNX file, by running the model on symbols."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import spox

from tfnpca import __version__
from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file, check_replaceable
from tfnpca._core.onnx_arrays import Onnx, Symbol, size_limit
from tfnpca._model.truncation import Truncation

# The names of the input and the output, as in the SavedModel's signatures.
_METHODS = {
    "transform": ("x", "z"),
    "inverse_transform": ("z", "x"),
    "score_samples": ("x", "log_prob"),
    "p_values": ("x", "p_value"),
}
# A protobuf message holds under 2 GiB. The rest of that is left for the graph's operators.
_MAX_BYTES = 2**31 - 2**24


def _check(model: Any, method: str, path: Path) -> None:
    if method not in _METHODS:
        raise InputError(f"method must be one of {', '.join(_METHODS)}; got {method!r}.")
    if method in ("score_samples", "p_values") and not hasattr(model, "log_prob"):
        raise InputError(f"An autoencoder has no density, so it has no {method} to export.")
    for layer in getattr(model, "layers", ()):
        if not layer.portable:
            raise InputError(
                f"This model's flow ({type(layer).__name__}) runs only on TensorFlow, so it has "
                "no ONNX form. Serve its SavedModel."
            )
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    check_replaceable(path)


def _apply(model: Any, codes: Truncation, method: str, x: Symbol) -> Any:
    if method == "score_samples":
        return model.log_prob(x)
    if method == "p_values":  # which are never 0, and so not in float32 either
        return model.xp.maximum(model.p_values(x), np.finfo(np.float32).tiny)
    return getattr(codes, method)(model, x)


def export_onnx(model: Any, codes: Truncation, method: str, path: Path) -> None:
    """`model` is a `Model` or a `Projection`. The graph takes float32, and computes in float64."""
    _check(model, method, path)
    given, result = _METHODS[method]
    row = (codes.count,) if given == "z" else model.shape
    argument = Symbol(spox.argument(spox.Tensor(np.float32, ("rows", *row))))
    xp = Onnx(argument)
    if getattr(model, "schema", None):  # ONNX has no solver, so it cannot fill a gap
        model = replace(model, schema=replace(model.schema, gaps=False))
    with size_limit(_MAX_BYTES):
        y = _apply(replace(model, xp=xp), codes, method, xp.asarray(argument, np.float64))
    proto = spox.build({given: argument.var}, {result: xp.asarray(y, np.float32).var})
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    proto.producer_name, proto.producer_version, proto.graph.name = "tfnpca", __version__, method
    with atomic_file(path) as partial:
        partial.write_bytes(proto.SerializeToString())
