"""`encode`, `decode`, `score`, `impute` and `sample`: each streams a file through a saved model.

They start TensorFlow only for a model whose flow does not run on NumPy.
"""

import argparse
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.reading import reading_options
from tfnpca._cli.jobs.model_reading import defaults_of, wanted_by
from tfnpca._columns.categories import recoded
from tfnpca._columns.schema import Schema
from tfnpca._core.errors import InputError, note
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import Rows, dense, working_dtype
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._estimators.loading import restore
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._io.dataset import Data
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.output import ModelOutput
from tfnpca._io.recoding import categories_of
from tfnpca._io.settings import ReadSettings
from tfnpca._io.writers import check_output, write
from tfnpca._model.given import given_cells
from tfnpca._model.model import Model
from tfnpca._saving.description import read_saved, runs_on_numpy
from tfnpca._saving.manifest import Manifest

_EXPLAINING_COLUMNS = 3  # that `--explain` names for each row


@dataclass(frozen=True)
class _SavedModel:
    estimator: NeuralPCA | PCAAutoencoder
    manifest: Manifest

    @property
    def model(self) -> Model:
        """What has the density. An autoencoder has none."""
        assert isinstance(self.estimator, NeuralPCA)
        return self.estimator._model

    @property
    def schema(self) -> Schema | None:
        return self.model.schema if isinstance(self.estimator, NeuralPCA) else None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row."""
        return self.estimator._shape

    @property
    def columns(self) -> list[str]:
        return self.manifest["columns"] or unnamed(self.estimator.n_features_in_)

    @property
    def categories(self) -> dict[str, list[str]]:
        """Those of each categorical column, as text."""
        categories = {}
        for entry in self.schema.categorical if self.schema else ():
            categories[self.columns[entry.column]] = list(map(plain, entry.categories))
        return categories

    def chunks(self, data: Data) -> Iterator[np.ndarray]:
        """The data's rows, in the dtype that the model computes in."""
        dtype = working_dtype(self.shape)
        return (chunk.astype(dtype) for chunk in Rows.of(data.values).chunks())

    def rows(self, chunks: Iterable[np.ndarray], count: int) -> ModelOutput:
        """A result that has the model's own columns."""
        levels = (self.manifest["source"] or {}).get("range")
        return ModelOutput(
            chunks, count, self.shape, self.columns, levels=levels, categories=self.categories
        )


# The commands


def encode(args: argparse.Namespace) -> None:
    saved = _open_model(args)
    _check_components(args, saved)
    data = _read_rows(args.input, _read_settings(args, saved), saved)
    count = args.components or saved.estimator.n_components_
    codes = (saved.estimator._encode(x, count) for x in saved.chunks(data))
    columns = [f"z{number}" for number in range(1, count + 1)]
    result = ModelOutput(codes, data.values.shape[0], (count,), columns)
    _write(args.output, _with_kept_columns(result, data))


def decode(args: argparse.Namespace) -> None:
    saved = _open_model(args)
    _check_components(args, saved)
    data = _read_codes(args, saved.estimator._width)
    rows = map(saved.estimator._decode, saved.chunks(data))
    result = saved.rows(rows, data.values.shape[0])
    _write(args.output, _with_kept_columns(result, data))


def score(args: argparse.Namespace) -> None:
    saved = _open_model(args)
    data = _read_rows(args.input, _read_settings(args, saved), saved)
    if args.explain:
        result = _explained_scores(saved, data)
    else:
        scores = (saved.model.log_prob(x)[:, np.newaxis] for x in saved.chunks(data))
        result = ModelOutput(scores, data.values.shape[0], (1,), ["log_prob"])
    _write(args.output, _with_kept_columns(result, data))


def impute(args: argparse.Namespace) -> None:
    saved = _open_model(args)
    if args.missing not in (None, "impute"):
        raise InputError("impute replaces the missing values itself, so it takes no --missing.")
    settings = replace(_read_settings(args, saved), summaries=False)
    data = _read_rows(args.input, settings, saved)
    imputed = map(saved.model.impute, saved.chunks(data))
    notes = write_imputed(args.input, settings, data, imputed, saved.categories, args.output)
    _announce(args.output, data.values.shape[0], notes)


def sample(args: argparse.Namespace) -> None:
    saved = _open_model(args)
    given = given_cells(saved.model, _parse_given(args.given, saved.columns), saved.columns)
    rows = saved.model.samples(args.count, args.seed, args.temperature, snap=args.snap, given=given)
    _write(args.output, saved.rows(rows, args.count))


# Opening the model


def _open_model(args: argparse.Namespace) -> _SavedModel:
    """It first checks that the model can do the command, and that the output may be written."""
    manifest, arrays = read_saved(args.model)
    if manifest["kind"] == "autoencoder" and args.command in ("score", "impute", "sample"):
        raise InputError(f"An autoencoder has no density, so it cannot {args.command}.")
    writes_images = args.command in ("decode", "sample") and len(manifest["shape"]) == 3
    inputs = _protected_inputs(args, manifest)
    check_output(args.output, images=writes_images, overwrite=args.overwrite, inputs=inputs)
    if not runs_on_numpy(manifest):
        start_tensorflow()
    return _SavedModel(restore(args.model, manifest, arrays), manifest)


def _protected_inputs(args: argparse.Namespace, manifest: Manifest) -> list[Path]:
    """The files and folders in which the output must replace nothing."""
    inputs = [args.model / name for name in manifest["files"]]
    if args.command == "sample":
        return inputs
    # A table's folder is read for its Parquet files only, so any other output may stand in it.
    could_be_a_part = args.output.suffix.lower() == ".parquet" and len(manifest["shape"]) == 1
    if could_be_a_part or not args.input.is_dir():
        inputs.append(args.input)
    return inputs


def _check_components(args: argparse.Namespace, saved: _SavedModel) -> None:
    available = saved.estimator._width
    if args.components and args.components > available:
        raise InputError(f"The model has only {available} components.")


# Reading the input


def _read_settings(args: argparse.Namespace, saved: _SavedModel) -> ReadSettings:
    options = defaults_of(saved.manifest) | reading_options(args) | wanted_by(saved.manifest)
    options["wanted"] = saved.columns
    if options["missing"] == "impute" and isinstance(saved.estimator, PCAAutoencoder):
        raise InputError(
            "An autoencoder cannot impute a missing value. Use --missing=drop or --missing=mean."
        )
    # Every row gets a result, even a summary or an empty one. Transposed, those would be features.
    keeps_empty_rows = options["missing"] in ("impute", "mean")
    return ReadSettings(
        **options,
        means=saved.estimator.mean_.tolist(),
        summaries=not args.transpose,
        empty_rows=keeps_empty_rows and not args.transpose,
    )


def _read(path: Path, settings: ReadSettings) -> Data:
    data = read_data(path, settings)
    for line in data.notes:
        note(line)
    return data


def _read_rows(path: Path, settings: ReadSettings, saved: _SavedModel) -> Data:
    """In the model's shape, and with the categories numbered as it has them."""
    data = _read(path, settings)
    values = data.values
    shape = values.shape[1:]
    if shape != saved.shape:  # a table of pixels may stand for images, and the reverse
        both_are_images = len(shape) > 1 and len(saved.shape) > 1
        if both_are_images or math.prod(shape) != math.prod(saved.shape):
            raise InputError(
                f"The model takes rows of shape {saved.shape}, and {path} has {shape}."
            )
        values = dense(values).reshape(-1, *saved.shape)
    return replace(data, values=recoded(values, categories_of(data), saved.schema, data.columns))


def _read_codes(args: argparse.Namespace, most: int) -> Data:
    if args.missing in ("mean", "impute"):
        raise InputError("Missing components cannot be imputed. Use --missing=drop.")
    options = reading_options(args)
    options["categorical"] = None
    data = _read(args.input, ReadSettings(**options, prefix="z", summaries=not args.transpose))
    if data.values.ndim != 2 or data.values.shape[1] > most:
        raise InputError(f"Expected up to {most} components a row, got {data.values.shape[1:]}.")
    if args.components and args.components > data.values.shape[1]:
        raise InputError(f"{args.input} has only {data.values.shape[1]} components.")
    return replace(data, values=data.values[:, : args.components])


def _parse_given(flags: list[str], columns: Sequence[str]) -> dict[str, str]:
    """The values of `--given`. A comma or an equals sign counts only beside a column's name."""
    longest_first = sorted(columns, key=len, reverse=True)
    any_column = "|".join(map(re.escape, longest_first))
    given: dict[str, str] = {}
    for flag in flags:
        before, *names_and_values = re.split(rf"(?:^|,)\s*({any_column})\s*=", flag)
        if before or not names_and_values:
            raise InputError(
                f"--given takes COLUMN=VALUE, got {flag!r}. The columns: {listed(columns)}."
            )
        names = names_and_values[::2]
        values = names_and_values[1::2]
        given.update(zip(names, values, strict=True))
    return given


# Writing the output


def _explained_scores(saved: _SavedModel, data: Data) -> ModelOutput:
    """Each row's log-density and p-value, and its largest contributions beside their columns."""
    count = min(_EXPLAINING_COLUMNS, len(saved.columns))
    columns = ["log_prob", "p_value"]
    categories = {}
    for rank in range(1, count + 1):
        columns += [f"blamed_{rank}", f"contribution_{rank}"]
        categories[f"blamed_{rank}"] = saved.columns
    chunks = (_explain(saved.model, x, count) for x in saved.chunks(data))
    return ModelOutput(
        chunks, data.values.shape[0], (len(columns),), columns, categories=categories
    )


def _explain(model: Model, x: np.ndarray, count: int) -> np.ndarray:
    contributions = model.contributions(x).surprise
    largest_first = np.argsort(-contributions, axis=1, kind="stable")[:, :count]
    sizes = np.take_along_axis(contributions, largest_first, axis=1)
    named = np.where(sizes > 0, largest_first, np.nan)  # a missing value contributes nothing

    results = [model.log_prob(x), model.p_values(x)]
    for rank in range(count):
        results += [named[:, rank], sizes[:, rank]]
    return np.column_stack(results)


def _with_kept_columns(result: ModelOutput, data: Data) -> ModelOutput:
    """With those of `--keep-columns` and, if any row was dropped, the others' row numbers."""
    carried = dict(data.carried)
    if data.row_numbers is not None:
        carried = {"row": [str(number) for number in data.row_numbers], **carried}
    return replace(result, carried=carried)


def _write(path: Path, result: ModelOutput) -> None:
    notes = write(path, result)
    _announce(path, result.count, notes)


def _announce(path: Path, rows: int, notes: list[str]) -> None:
    for line in notes:
        note(line)
    print(f"Wrote {rows:,} rows to {path}")
