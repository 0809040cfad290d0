"""Streams a file through a saved model."""

import argparse
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._cli.reading import reading_options
from tfnpca._errors import InputError, note
from tfnpca._format.manifest import Manifest
from tfnpca._io.dataset import Data
from tfnpca._io.files import read_data
from tfnpca._io.table import Reading, unnamed
from tfnpca._io.writers import Result, write
from tfnpca._rows import Rows, working_dtype


def _read(args: argparse.Namespace, **more: Any) -> Data:
    data = read_data(args.input, Reading(**reading_options(args), **more))
    for line in data.notes:
        note(line)
    return data


def _read_rows(args: argparse.Namespace, manifest: Manifest, means: list[float]) -> Data:
    shape = tuple(manifest["shape"])
    wanted = manifest["columns"] or unnamed(math.prod(shape))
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


def apply(args: argparse.Namespace, model: Any, manifest: Manifest) -> None:
    shape, most = tuple(manifest["shape"]), model._width
    columns = manifest["columns"] or unnamed(math.prod(shape))
    if (getattr(args, "components", None) or 0) > most:
        raise InputError(f"The model has only {most} components.")
    if args.command == "sample":
        chunks = model._model.samples(args.count, args.seed, args.temperature)
        result = Result(chunks, args.count, shape, columns)
    else:
        decoding, means = args.command == "decode", model.mean_.tolist()
        data = _read_codes(args, most) if decoding else _read_rows(args, manifest, means)
        dtype = working_dtype(shape)
        inputs = (x.astype(dtype) for x in Rows.of(data.values).chunks())
        if args.command == "encode":
            count = args.components or model.n_components_
            chunks = (model._encode(x, count) for x in inputs)
            shape, columns = (count,), [f"z{i + 1}" for i in range(count)]
        elif args.command == "score":
            chunks = (model._model.log_prob(x)[:, np.newaxis] for x in inputs)
            shape, columns = (1,), ["log_prob"]
        else:
            chunks = (model._decode(z) for z in inputs)
        carried = dict(data.carried)
        if data.row_numbers is not None:  # or nobody could tell which rows are left
            carried = {"row": [str(number) for number in data.row_numbers], **carried}
        result = Result(chunks, len(data.values), shape, columns, carried)
    result = replace(result, levels=(manifest["source"] or {}).get("range"))
    for line in write(args.output, result):
        note(line)
    print(f"Wrote {result.count:,} rows to {args.output}")
