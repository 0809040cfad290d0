"""What the `report` command does once its flags are checked."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.jobs.training_data import has_missing_cells, open_training_data, should_standardize
from tfnpca._core.errors import DataWarning, InputError, LinearFallbackWarning, note
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.builder import FEWEST_ROWS, build_sections
from tfnpca._evaluation.from_file import content_of, shown_columns
from tfnpca._evaluation.page import write_page
from tfnpca._io.dataset import Data, Dataset
from tfnpca._io.sources import open_source

_COMPONENTS = 2  # those of the map


def write_file_report(args: argparse.Namespace, output: Path) -> Path:
    dataset = _read(args)
    standardize = should_standardize(args, dataset, {})
    output.parent.mkdir(parents=True, exist_ok=True)  # so that this fails before the fit
    start_tensorflow()
    model, warned = _fit(args, dataset, standardize=standardize)
    note("Drawing.")
    content = content_of(model, dataset)
    content = replace(content, notes=[*content.notes, *warned])
    return write_page(output, args.data.resolve().name, build_sections(content))


def _read(args: argparse.Namespace) -> Dataset:
    """A first pass tells the columns' roles, and a second keeps the text of those to be shown."""
    dataset = open_training_data(args, {})
    if len(dataset.train) < FEWEST_ROWS:
        raise InputError(f"A report needs at least {FEWEST_ROWS} rows, got {len(dataset.train)}.")
    if not dataset.data.profiles:
        return dataset
    shown = shown_columns(dataset.source.get("roles", {}))
    reading = dataset.source["reading"] | {"shown_columns": shown}
    return open_source(dataset.source | {"reading": reading}, args.data, None)


def _fit(
    args: argparse.Namespace, dataset: Dataset, *, standardize: bool
) -> tuple[NeuralPCA, list[str]]:
    """The model, and what its fit warned of."""
    data = dataset.data
    model = NeuralPCA(
        args.components or min(_COMPONENTS, int(np.prod(dataset.train.shape))),
        standardize=standardize,
        missing="impute" if has_missing_cells(dataset) else None,
        categorical=list(data.categories) or None,
        n_neighbors=args.neighbors,
        max_steps=args.steps,
        random_state=args.seed,
        verbose=1,
    )
    with warnings.catch_warnings(record=True) as caught:
        model.fit(_as_input(data))
    for warning in caught:
        note(f"warning: {warning.message}")
    if model._data_info.columns is None:  # a sparse matrix, whose names skip dropped columns
        model._data_info = replace(model._data_info, columns=data.columns)
    ours = (DataWarning, LinearFallbackWarning)
    return model, [str(one.message) for one in caught if issubclass(one.category, ours)]


def _as_input(data: Data) -> Any:
    """A dense table as a DataFrame, with its categories. Anything else as it is."""
    if not isinstance(data.values, np.ndarray) or data.values.ndim != 2 or not data.columns:
        return data.values
    frame = pd.DataFrame(data.values, columns=data.columns, copy=False)
    for name, labels in data.categories.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), labels)
    return frame
