"""Streams a file through a SavedModel."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._cli.reading import reading_options
from tfnpca._errors import InputError, note
from tfnpca._io.dataset import Data
from tfnpca._io.files import read_data
from tfnpca._io.table import Reading, unnamed
from tfnpca._io.writers import Result, write
from tfnpca._manifest import Manifest, component_count
from tfnpca._rows import Rows, chunk_rows


def _component_names(count: int) -> list[str]:
    return [f"z{i + 1}" for i in range(count)]


def _read(args: argparse.Namespace, **more: Any) -> Data:
    data = read_data(args.input, Reading(**reading_options(args), **more))
    for line in data.notes:
        note(line)
    return data


def _read_rows(args: argparse.Namespace, manifest: Manifest) -> Data:
    shape = tuple(manifest["shape"])
    wanted = manifest["columns"] or unnamed(math.prod(shape))
    with np.load(args.model / "weights.npz") as arrays:
        means = manifest.get("record", {}).get("mean") or arrays["mean_"].tolist()
    data = _read(args, wanted=wanted, means=means)
    found = data.values.shape[1:]
    if found != shape and (len(found) > 1 < len(shape) or math.prod(found) != math.prod(shape)):
        raise InputError(f"The model takes rows of shape {shape}, and {args.input} has {found}.")
    return replace(data, values=data.values.reshape(-1, *shape))


def _read_codes(args: argparse.Namespace, most: int) -> Data:
    if args.missing == "mean":
        raise InputError("Missing components cannot be filled in. Use --missing=drop.")
    data = _read(args, prefix="z")
    if data.values.ndim != 2 or data.values.shape[1] > most:
        raise InputError(f"Expected up to {most} components a row, got {data.values.shape[1:]}.")
    if (args.components or 0) > data.values.shape[1]:
        raise InputError(f"{args.input} has only {data.values.shape[1]} components.")
    return replace(data, values=data.values[:, : args.components])


def _samples(
    model: Any, count: int, seed: int, manifest: Manifest, scale: np.ndarray
) -> Iterator[Any]:
    size, rng = chunk_rows(len(scale)), np.random.default_rng(seed)
    for start in range(0, count, size):
        codes = scale * rng.standard_normal((min(size, count - start), len(scale)))
        yield model.decode(codes.astype(_dtype(manifest))).numpy()


def _dtype(manifest: Manifest) -> type:
    """Tables go through in float64, which keeps a small spread on a large offset."""
    return np.float32 if len(manifest["shape"]) == 3 else np.float64


def apply(args: argparse.Namespace, manifest: Manifest) -> None:
    shape, most = tuple(manifest["shape"]), component_count(manifest)
    columns = manifest["columns"] or unnamed(math.prod(shape))
    if (getattr(args, "components", None) or 0) > most:
        raise InputError(f"The model has only {most} components.")
    if args.command == "sample":
        model = tf.saved_model.load(str(args.model))
        scale = model.statistics["base_scale"].numpy()
        chunks = _samples(model, args.count, args.seed, manifest, scale)
        result = Result(chunks, args.count, shape, columns)
    else:
        data = _read_codes(args, most) if args.command == "decode" else _read_rows(args, manifest)
        model = tf.saved_model.load(str(args.model))
        inputs: Iterator[np.ndarray] = (
            x.astype(_dtype(manifest)) for x in Rows.of(data.values).chunks()
        )
        if args.command == "encode":
            count = args.components or manifest.get("config", {}).get("components") or most
            chunks = (model.encode(x).numpy()[:, :count] for x in inputs)
            shape, columns = (count,), _component_names(count)
        elif args.command == "score":
            chunks = (model.log_prob(x).numpy()[:, np.newaxis] for x in inputs)
            shape, columns = (1,), ["log_prob"]
        else:
            chunks = (model.decode(z).numpy() for z in inputs)
        carried = dict(data.carried)
        if data.row_numbers is not None:  # or nobody could tell which rows are left
            carried = {"row": [str(number) for number in data.row_numbers], **carried}
        result = Result(chunks, len(data.values), shape, columns, carried)
    result = replace(result, levels=(manifest["source"] or {}).get("range"))
    for line in write(args.output, result):
        note(line)
    print(f"Wrote {result.count:,} rows to {args.output}")
