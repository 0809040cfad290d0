"""`report`: reads a file, fits a model to all its rows, and writes the page that explains it."""

import argparse
import math
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.jobs.training_data import (
    has_missing_values,
    open_training_data,
    should_standardize,
)
from tfnpca._core.errors import DataWarning, EmptyRowsWarning, LinearFallbackWarning, note
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.builder import build_sections, check_row_count
from tfnpca._evaluation.from_file import content_of, shown_columns
from tfnpca._evaluation.page import write_page
from tfnpca._io.dataset import Data, Dataset
from tfnpca._io.sources import open_source

_MAP_COMPONENTS = 2


def report(args: argparse.Namespace) -> None:
    dataset = _read(args)
    model = _unfitted_model(args, dataset)
    args.output.parent.mkdir(parents=True, exist_ok=True)  # so that this fails before the fit
    start_tensorflow()
    fit_warnings = _fit(model, dataset.data)

    note("Drawing.")
    content = content_of(model, dataset)
    content = replace(content, notes=[*content.notes, *fit_warnings])
    write_page(args.output, args.data.resolve().name, build_sections(content))
    print(f"Wrote {args.output}")


def _read(args: argparse.Namespace) -> Dataset:
    """A first pass finds the columns' roles, and a second keeps the text of those to be shown."""
    dataset = open_training_data(args, resumed={})
    check_row_count(len(dataset.train))
    if not dataset.data.profiles:
        return dataset
    shown = shown_columns(dataset.source.get("roles", {}))
    reading = dataset.source["reading"] | {"shown_columns": shown}
    return open_source(dataset.source | {"reading": reading}, args.data, None)


def _unfitted_model(args: argparse.Namespace, dataset: Dataset) -> NeuralPCA:
    features = math.prod(dataset.train.shape)
    return NeuralPCA(
        args.components or min(_MAP_COMPONENTS, features),
        standardize=should_standardize(args, dataset, resumed={}),
        missing="impute" if has_missing_values(dataset) else None,
        categorical=list(dataset.data.categories) or None,
        n_neighbors=args.neighbors,
        max_steps=args.steps,
        random_state=args.seed,
        verbose=1,
    )


def _fit(model: NeuralPCA, data: Data) -> list[str]:
    """Fits the model, and returns the warnings that belong on the page."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", EmptyRowsWarning)  # the reader has named those rows
        model.fit(_as_input(data))
    if model._data_info.columns is None:  # a sparse matrix, whose names skip dropped columns
        model._data_info = replace(model._data_info, columns=data.columns)

    for_page = []
    for warning in caught:
        note(f"warning: {warning.message}")
        if issubclass(warning.category, (DataWarning, LinearFallbackWarning)):
            for_page.append(str(warning.message))
    return for_page


def _as_input(data: Data) -> pd.DataFrame | np.ndarray | scipy.sparse.csr_array:
    """A dense table as a DataFrame, with its categories. Anything else stays as it is."""
    if not isinstance(data.values, np.ndarray) or data.values.ndim != 2 or not data.columns:
        return data.values
    table = pd.DataFrame(data.values, columns=data.columns, copy=False)
    for name, categories in data.categories.items():
        codes = table[name].fillna(-1).astype(int)
        table[name] = pd.Categorical.from_codes(codes, categories)
    return table
