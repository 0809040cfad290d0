"""Measures the saved models of one data set beside linear PCA, and makes the sections on that."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfnpca._core.errors import note
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.builder import build_sections
from tfnpca._evaluation.comparison_sections.probe_results import probe_results, rotations
from tfnpca._evaluation.comparison_sections.reconstruction import reconstruction_and_likelihood
from tfnpca._evaluation.comparison_sections.views import Encoded, views
from tfnpca._evaluation.evaluated import EvaluatedModel
from tfnpca._evaluation.from_file import content_of
from tfnpca._evaluation.metrics import (
    EvaluationData,
    kept_counts,
    measure,
    measure_raw_inputs,
    sample_distances,
)
from tfnpca._evaluation.page import Section, style
from tfnpca._evaluation.results import DatasetMetrics
from tfnpca._io.dataset import Dataset
from tfnpca._io.recoding import for_model
from tfnpca._model.explain import indicator_rows

_MAX_UNFOLDED_MODELS = 2  # with more, each one's own section starts folded


class Comparison(NamedTuple):
    """The sections of a page, and the figures behind them."""

    sections: list[Section]
    metrics: DatasetMetrics


class _Measurements(NamedTuple):
    """The metrics and, for the pictures, some codes of each model and of the baseline."""

    metrics: DatasetMetrics
    models: list[Encoded]
    baseline: Encoded


def compare_models(folders: Mapping[str, Path], dataset: Dataset) -> Comparison:
    """Compares the models in these named folders, which share `dataset`."""
    models = [EvaluatedModel.saved(folder, name) for name, folder in folders.items()]
    data = EvaluationData.of(_as_features(dataset, models[0]))
    measured = _measure_all(models, _baseline(models, data), data)

    estimator = models[0].estimator
    if len(models) == 1 and isinstance(estimator, NeuralPCA):
        report = build_sections(content_of(estimator, dataset))
        return Comparison(report + _sections_after_report(models, data, measured), measured.metrics)
    return Comparison(_sections(models, data, measured), measured.metrics)


def _sections(
    models: list[EvaluatedModel], data: EvaluationData, measured: _Measurements
) -> list[Section]:
    """The charts that all the models share, and then a section of pictures for each."""
    with style():
        sections = [
            reconstruction_and_likelihood(models, data, measured.metrics),
            probe_results(data, measured.metrics),
            *rotations(measured.metrics),
        ]
        folded = len(models) > _MAX_UNFOLDED_MODELS
        for model in measured.models:
            pictures = views(model, measured.baseline, data, with_map=True)
            sections.append(Section(model.name, items=pictures, folded=folded))
    return sections


def _sections_after_report(
    models: list[EvaluatedModel], data: EvaluationData, measured: _Measurements
) -> list[Section]:
    """The same for a single model, whose report comes first and has the map. Most start folded."""
    with style():
        reconstruction = reconstruction_and_likelihood(models, data, measured.metrics)
        details = [probe_results(data, measured.metrics), *rotations(measured.metrics)]
        pictures = views(measured.models[0], measured.baseline, data, with_map=False)
    is_table = len(data.test.shape) == 1
    return [
        replace(reconstruction, folded=is_table),
        *(replace(section, folded=True) for section in details),
        Section("Beside linear PCA", items=pictures, folded=is_table),
    ]


def _as_features(dataset: Dataset, evaluated: EvaluatedModel) -> Dataset:
    """As the components take it: with indicators for categories, and missing values imputed."""
    if not isinstance(evaluated.estimator, NeuralPCA):
        return dataset
    model = evaluated.estimator._model
    dataset = for_model(dataset, model.schema)
    data = dataset.data
    rows = indicator_rows(model, Rows.of(data.values))
    if model.schema is not None:
        data = replace(data, columns=model.schema.feature_names(data.columns))
    train = rows.subset(dataset.train.index)
    test = rows.subset(dataset.test.index)
    return replace(dataset, data=data, train=train, test=test)


def _baseline(models: list[EvaluatedModel], data: EvaluationData) -> EvaluatedModel:
    """A single linear model is its own: a new fit could differ by an outlier or imputed value."""
    first = models[0]
    if len(models) == 1 and first.has_density and first.model.linear:
        return first.as_baseline()
    return EvaluatedModel.linear(data.dataset.train, standardize=first.is_standardized)


def _measure_all(
    models: list[EvaluatedModel], baseline: EvaluatedModel, data: EvaluationData
) -> _Measurements:
    """Every model is measured at every number of components that suits any of them."""
    everything = [*models, baseline]
    all_ks = sorted({k for model in everything for k in kept_counts(model)})
    by_model = {}
    encoded = []
    for model in everything:
        note(f"Evaluating {model.name}.")
        codes = data.codes(model)
        ks = [k for k in all_ks if k <= model.components]
        by_model[model.name] = measure(model, data, codes, ks, baseline.model.error_unit)
        encoded.append(Encoded.of(model, codes))

    metrics = DatasetMetrics(
        data=data.dataset.name,
        rows={name: len(rows) for name, rows in data.rows._asdict().items()},
        models=by_model,
        raw_inputs=measure_raw_inputs(data),
        frechet_distances=sample_distances(everything, data),
    )
    return _Measurements(metrics, encoded[:-1], encoded[-1])
