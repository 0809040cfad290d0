"""Two-Spiral, which is Figure 2 of Li and Hooi (2022): Neural-PCA beside its six ablations."""

from dataclasses import asdict, dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from tfnpca._components.metrics import log_probs
from tfnpca._core.rows import Rows
from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._evaluation.comparison import compare_models
from tfnpca._evaluation.evaluated import EvaluatedModel
from tfnpca._evaluation.experiments.runs import ExperimentSettings, TrainingRun, finish_all
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.page import Item, PageTable, Picture, Report, Section, style
from tfnpca._evaluation.probes import svm_accuracy
from tfnpca._io.sources import open_named
from tfnpca._layers.external import ContinuousFlow
from tfnpca._model.model import Model
from tfnpca._training.variants import VARIANTS

_SEEDS = 5
_TIMES = np.linspace(0, 1, 5)  # at which the points are drawn, from the data to the flow's end


@dataclass(frozen=True)
class _Result:
    """Of one run. The fields' names are keys of `metrics.json`, and `_CAPTIONS` explains them."""

    svm_full: float
    svm_first: float
    information_first: float
    nats: float
    seconds: float


_CAPTIONS = {
    "svm_full": "Linear SVM accuracy with the full code, in percent.",
    "svm_first": "Linear SVM accuracy with the first component, in percent.",
    "information_first": "The information score of the first component, as published. Our critic "
    "is not the paper's, so compare within a column only.",
    "nats": "Negative log-likelihood of the test rows, with a solver checked against a finer one.",
    "seconds": "Seconds for the whole training command.",
}


class _Published(NamedTuple):
    """The part of a `_Result` that the paper reports."""

    svm_full: float
    svm_first: float
    information_first: float


_PUBLISHED = {
    "baseline": _Published(93.15, 52.55, 0.7947),
    "baseline-nig": _Published(77.20, 81.85, 0.8058),
    "baseline-bn": _Published(77.15, 57.80, 0.7299),
    "baseline-r": _Published(88.05, 84.85, 0.7797),
    "baseline-bn-r": _Published(77.10, 46.20, 0.7301),
    "neural-pca-ig": _Published(85.70, 46.80, 0.6791),
    "neural-pca": _Published(99.50, 95.55, 1.1146),
}


def run(settings: ExperimentSettings) -> Report:
    seeds = settings.seeds or _SEEDS
    runs = {}
    for variant in reversed(VARIANTS):
        flags = ["--dataset=two_spirals", "--recipe=paper", f"--variant={variant}"]
        runs[variant] = [TrainingRun.of(settings, variant, seed, flags) for seed in range(seeds)]
    finish_all(list(chain.from_iterable(runs.values())), parallel=True)

    dataset = open_named("two_spirals")
    data = EvaluationData.of(dataset)
    results = {}
    metrics = {}
    for variant, by_seed in runs.items():
        results[variant] = [_measure(training_run, data) for training_run in by_seed]
        metrics[variant] = [asdict(result) for result in results[variant]]

    first_seed = {variant: by_seed[0].folder for variant, by_seed in runs.items()}
    every_seed = {f"seed {seed}": runs["neural-pca"][seed].folder for seed in range(seeds)}
    items: list[Item] = [_table(measure, results, seeds) for measure in _CAPTIONS]
    with style():
        caption = "Seed 0 of each variant: the test points through the flow, and their codes."
        items.append(Picture.of(_through_the_flows(first_seed, data), caption))
        caption = "The same for every seed of Neural-PCA."
        items.append(Picture.of(_through_the_flows(every_seed, data), caption))
    text = (
        f"Every seed of every variant, on {len(dataset.test):,} test points, beside Figure 2 of Li "
        "and Hooi (2022). Labels select no run. The later sections show seed 0."
    )

    comparison = compare_models(first_seed, dataset)
    sections = [Section("The seven variants", text, items), *comparison.sections]
    return Report("Two-Spiral", sections, {"runs": metrics, "datasets": [comparison.metrics]})


def _measure(training_run: TrainingRun, data: EvaluationData) -> _Result:
    assert data.labels is not None
    model = EvaluatedModel.saved(training_run.folder, training_run.folder.name)
    codes = data.codes(model)
    first_component = codes.columns(0, 1)
    return _Result(
        svm_full=100 * svm_accuracy(codes, data.labels),
        svm_first=100 * svm_accuracy(first_component, data.labels),
        information_first=mutual_information(data.rows, first_component, published=True),
        nats=float(-log_probs(model.model, Rows.of(data.rows.test)).mean()),
        seconds=training_run.seconds,
    )


def _table(measure: str, results: dict[str, list[_Result]], seeds: int) -> PageTable:
    """Of one field of the results, with the paper's figure if it has one."""
    is_published = measure in _Published._fields
    number_format = ".0f" if measure == "seconds" else ".2f"
    header = ["Variant", *(f"seed {seed}" for seed in range(seeds)), "median"]
    if is_published:
        header.append("paper")
    rows = []
    for variant, by_seed in results.items():
        values = [getattr(result, measure) for result in by_seed]
        values.append(np.median(values))
        if is_published:
            values.append(getattr(_PUBLISHED[variant], measure))
        rows.append([variant, *(format(value, number_format) for value in values)])
    return PageTable(_CAPTIONS[measure], header, rows)


def _through_the_flows(folders: dict[str, Path], data: EvaluationData) -> Figure:
    """A row of panels for each model: the test points on their way through it, and their codes."""
    assert data.labels is not None
    colours = np.array(["C0", "C1"])[data.labels.test]
    titles = ["data", *(f"t = {time:g}" for time in _TIMES[1:]), "code"]
    figure = Figure(figsize=(9.5, 1.55 * len(folders) + 0.3))
    grid = figure.subplots(len(folders), len(titles), squeeze=False)
    for axes, (name, folder) in zip(grid, folders.items(), strict=True):
        model = EvaluatedModel.saved(folder, name).model
        for ax, points in zip(axes, _trajectory(model, data.rows.test), strict=True):
            ax.scatter(points[:, 0], points[:, 1], s=1.5, c=colours, linewidths=0)
            ax.set(xticks=[], yticks=[])
            ax.set_aspect("equal", adjustable="datalim")
            ax.spines[:].set_visible(False)
        axes[0].set_ylabel(name)
    for ax, title in zip(grid[0], titles, strict=True):
        ax.set_title(title)
    return figure


def _trajectory(model: Model, x: np.ndarray) -> list[np.ndarray]:
    """The rows at each of `_TIMES` in the model's continuous flow, and last their codes."""
    flow = model.layers[0]
    assert isinstance(flow, ContinuousFlow)
    flow = replace(flow, steps=flow.steps // (len(_TIMES) - 1))  # for each stretch of time
    weights = mapped(lambda weight: TF.asarray(weight, "float64"), model.weights["0"])
    states = [tf.constant(model.scaler.transform(x))]
    for span in pairwise((1 - _TIMES).tolist()):  # the flow's own time has the data at 1
        states.append(flow.forward(TF, weights, states[-1], span))
    return [*map(np.asarray, states), model.encode(x)]
