"""Streams a file through a saved model."""

import argparse
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._cli.flags.reading import reading_options
from tfnpca._cli.jobs.model_reading import defaults_of, wanted_by
from tfnpca._columns.categories import recoded
from tfnpca._core.errors import InputError, note
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import Rows, dense, working_dtype
from tfnpca._io.dataset import Data
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.output import Result
from tfnpca._io.recoding import categories_of
from tfnpca._io.settings import ReadSettings
from tfnpca._io.writers import write
from tfnpca._model.given import given_cells
from tfnpca._saving.manifest import Manifest

_BLAMED = 3  # columns that `--explain` names


def _read(args: argparse.Namespace, reading: ReadSettings) -> Data:
    data = read_data(args.input, reading)
    for line in data.notes:
        note(line)
    return data


def _reading(args: argparse.Namespace, model: Any, manifest: Manifest) -> ReadSettings:
    options = defaults_of(manifest) | reading_options(args) | wanted_by(manifest)
    options["wanted"] = options["wanted"] or unnamed(model.n_features_in_)
    if args.command == "impute":
        if options["missing"] != "impute":
            raise InputError("impute fills the missing cells itself, so it takes no --missing.")
    elif options.get("missing") == "impute" and manifest["kind"] == "autoencoder":
        raise InputError("An autoencoder cannot fill a gap. Use --missing=drop or --missing=mean.")
    summaries = args.command != "impute" and not args.transpose  # turned, they would be features
    empty_rows = options["missing"] in ("impute", "mean") and not args.transpose
    return ReadSettings(
        **options, means=model.mean_.tolist(), summaries=summaries, empty_rows=empty_rows
    )


def _read_rows(args: argparse.Namespace, reading: ReadSettings, model: Any) -> Data:
    data, shape = _read(args, reading), model._shape
    found = data.values.shape[1:]
    if found != shape and (len(found) > 1 < len(shape) or math.prod(found) != math.prod(shape)):
        raise InputError(f"The model takes rows of shape {shape}, and {args.input} has {found}.")
    values = data.values if found == shape else dense(data.values).reshape(-1, *shape)
    columns = getattr(model._model, "schema", None)
    return replace(data, values=recoded(values, categories_of(data), columns, data.columns))


def _read_codes(args: argparse.Namespace, most: int) -> Data:
    if args.missing in ("mean", "impute"):
        raise InputError("Missing components cannot be filled in. Use --missing=drop.")
    reading = ReadSettings(**reading_options(args), prefix="z", summaries=not args.transpose)
    data = _read(args, replace(reading, categorical=None))
    if data.values.ndim != 2 or data.values.shape[1] > most:
        raise InputError(f"Expected up to {most} components a row, got {data.values.shape[1:]}.")
    if (args.components or 0) > data.values.shape[1]:
        raise InputError(f"{args.input} has only {data.values.shape[1]} components.")
    return replace(data, values=data.values[:, : args.components])


def _chunks(data: Data, model: Any) -> Iterator[np.ndarray]:
    return (x.astype(working_dtype(model._shape)) for x in Rows.of(data.values).chunks())


def _scores(inputs: Iterator[np.ndarray], model: Any, names: list[str], blamed: int) -> Result:
    """With the p-value and the `blamed` worst columns, each beside its contribution."""

    def rows(x: np.ndarray) -> np.ndarray:
        found = [model.log_prob(x)]
        if blamed:
            blame = model.contributions(x).surprise
            worst = np.argsort(-blame, axis=1, kind="stable")[:, :blamed]
            found.append(model.p_values(x))
            for columns, sizes in zip(worst.T, np.take_along_axis(blame, worst, 1).T, strict=True):
                found += [np.where(sizes > 0, columns, np.nan), sizes]
        return np.column_stack(found)

    ranks = range(1, blamed + 1)
    columns = ["log_prob", *["p_value"] * bool(blamed)]
    columns += [name for i in ranks for name in (f"blamed_{i}", f"contribution_{i}")]
    categories = {f"blamed_{i}": names for i in ranks}
    return Result(map(rows, inputs), 0, (len(columns),), columns, categories=categories)


def _given(flags: list[str], names: Sequence[str]) -> dict[str, str]:
    """The values of `--given`. A comma or an equals sign counts only beside a column's name."""
    name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    given: dict[str, str] = {}
    for flag in flags:
        before, *cells = re.split(rf"(?:^|,)\s*({name})\s*=", flag)
        if before or not cells:
            raise InputError(
                f"--given takes COLUMN=VALUE, got {flag!r}. The columns: {listed(names)}."
            )
        given |= dict(zip(cells[::2], cells[1::2], strict=True))
    return given


def _result(args: argparse.Namespace, model: Any, manifest: Manifest, rows: Result) -> Result:
    """`rows` describes a result that has the model's own columns."""
    if args.command == "sample":
        given = given_cells(model._model, _given(args.given, rows.columns), rows.columns)
        options = {"snap": args.snap, "given": given}
        chunks = model._model.samples(args.count, args.seed, args.temperature, **options)
        return replace(rows, chunks=chunks, count=args.count)
    if args.command == "decode":
        data = _read_codes(args, model._width)
        result = replace(rows, chunks=map(model._decode, _chunks(data, model)))
    else:
        data = _read_rows(args, _reading(args, model, manifest), model)
        if args.command == "score":
            blamed = min(_BLAMED, len(rows.columns)) * args.explain
            result = _scores(_chunks(data, model), model._model, list(rows.columns), blamed)
        else:
            count = args.components or model.n_components_
            codes = (model._encode(x, count) for x in _chunks(data, model))
            result = Result(codes, 0, (count,), [f"z{i + 1}" for i in range(count)])
    carried = dict(data.carried)
    if data.row_numbers is not None:  # or nobody could tell which rows are left
        carried = {"row": [str(number) for number in data.row_numbers], **carried}
    return replace(result, count=data.values.shape[0], carried=carried)


def apply(args: argparse.Namespace, model: Any, manifest: Manifest) -> None:
    if (getattr(args, "components", None) or 0) > model._width:
        raise InputError(f"The model has only {model._width} components.")
    names = manifest["columns"] or unnamed(model.n_features_in_)
    labelled = (manifest.get("table") or {}).get("labelled", [])
    categories = {names[one["column"]]: list(map(plain, one["labels"])) for one in labelled}
    if args.command == "impute":
        data = _read_rows(args, reading := _reading(args, model, manifest), model)
        filled = (model._model.impute(x) for x in _chunks(data, model))
        notes = write_imputed(args.input, reading, data, filled, categories, args.output)
        count = data.values.shape[0]
    else:
        levels = (manifest["source"] or {}).get("range")
        rows = Result((), 0, model._shape, names, levels=levels, categories=categories)
        result = _result(args, model, manifest, rows)
        notes, count = write(args.output, result), result.count
    for line in notes:
        note(line)
    print(f"Wrote {count:,} rows to {args.output}")
