"""Two-Spiral: Figure 2 of Li and Hooi (2022)."""

import argparse
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from tfnpca._components.metrics import log_probs
from tfnpca._core.rows import Rows
from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._evaluation.comparison import evaluate_models
from tfnpca._evaluation.experiments.runs import Run, finish_all
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.page import Picture, Section, Table, style
from tfnpca._evaluation.probes import svm_accuracy
from tfnpca._evaluation.subjects import Subject
from tfnpca._io.sources import open_named
from tfnpca._training.variants import VARIANTS

# As the paper reports them: SVM accuracy with both components, with the first, and information.
_PUBLISHED = {
    "baseline": (93.15, 52.55, 0.7947),
    "baseline-nig": (77.20, 81.85, 0.8058),
    "baseline-bn": (77.15, 57.80, 0.7299),
    "baseline-r": (88.05, 84.85, 0.7797),
    "baseline-bn-r": (77.10, 46.20, 0.7301),
    "neural-pca-ig": (85.70, 46.80, 0.6791),
    "neural-pca": (99.50, 95.55, 1.1146),
}
_MEASURES = {
    "svm_full": "Linear SVM accuracy with the full code, in percent.",
    "svm_first": "Linear SVM accuracy with the first component, in percent.",
    "information_first": "The information score of the first component, as published. Our critic "
    "is not the paper's, so compare within a column only.",
    "nats": "Negative log-likelihood of the test rows, with a solver checked against a finer one.",
    "seconds": "Seconds for the whole training command.",
}
_FRAMES = 5


def _measure(run: Run, material: EvaluationData) -> dict[str, float]:
    assert material.labels is not None
    subject = Subject.saved(run.folder, run.folder.name)
    codes = material.codes(subject)
    first = codes.columns(slice(1))
    return {
        "svm_full": 100 * svm_accuracy(codes, material.labels),
        "svm_first": 100 * svm_accuracy(first, material.labels),
        "information_first": mutual_information(material.rows, first, published=True),
        "nats": float(-log_probs(subject.coder, Rows.of(material.rows.test)).mean()),
        "seconds": run.seconds,
    }


def _tables(results: dict[str, list[dict[str, float]]], seeds: int) -> list[Table]:
    tables = []
    for i, (key, caption) in enumerate(_MEASURES.items()):
        rows = []
        for variant, found in results.items():
            values = [result[key] for result in found]
            shown = [*values, np.median(values), *_PUBLISHED[variant][i : i + 1]]
            rows.append(
                [variant, *(format(v, ".0f" if key == "seconds" else ".2f") for v in shown)]
            )
        header = ["Variant", *(f"seed {seed}" for seed in range(seeds)), "median", "paper"]
        tables.append(Table(caption, header[: len(rows[0])], rows))
    return tables


def unrolling(folders: dict[str, Path], material: EvaluationData) -> Figure:
    """The test points on their way through each flow, and then their codes."""
    assert material.labels is not None
    figure = Figure(figsize=(9.5, 1.55 * len(folders) + 0.3))
    grid = figure.subplots(len(folders), _FRAMES + 1, squeeze=False)
    colours = np.array(["C0", "C1"])[material.labels.test]
    for row, (name, folder) in zip(grid, folders.items(), strict=True):
        model = Subject.saved(folder, name).coder
        flow = replace(model.layers[0], steps=model.layers[0].steps // 4)
        weights = mapped(lambda w: TF.asarray(w, "float64"), model.weights["0"])
        states = [tf.constant(model.scaler.transform(material.rows.test))]
        for span in pairwise(np.linspace(1, 0, _FRAMES).tolist()):
            states.append(flow.forward(TF, weights, states[-1], span))
        states.append(model.encode(material.rows.test))
        for panel, points in zip(row, states, strict=True):
            panel.scatter(*np.transpose(points), s=1.5, c=colours, linewidths=0)
            panel.set(xticks=[], yticks=[])
            panel.set_aspect("equal", adjustable="datalim")
            panel.spines[:].set_visible(False)
        row[0].set_ylabel(name)
    titles = ["data", *(f"t = {t:g}" for t in np.linspace(0, 1, _FRAMES)[1:]), "code"]
    for panel, title in zip(grid[0], titles, strict=True):
        panel.set_title(title)
    return figure


def run(args: argparse.Namespace) -> tuple[str, list[Section], dict[str, Any]]:
    seeds = args.seeds or 5
    flags = ["--dataset=two_spirals", "--recipe=paper"]
    runs = {
        name: [Run.of(args, name, seed, [*flags, f"--variant={name}"]) for seed in range(seeds)]
        for name in reversed(VARIANTS)
    }
    finish_all([one for group in runs.values() for one in group], together=True)
    dataset = open_named("two_spirals")
    material = EvaluationData.of(dataset)
    results = {name: [_measure(one, material) for one in group] for name, group in runs.items()}
    first = {variant: group[0].folder for variant, group in runs.items()}
    with style():
        caption = "Seed 0 of each variant: the test points through the flow, and their codes."
        each = {f"seed {seed}": one.folder for seed, one in enumerate(runs["neural-pca"])}
        pictures = [
            Picture.of(unrolling(first, material), caption),
            Picture.of(unrolling(each, material), "The same for every seed of Neural-PCA."),
        ]
    text = (
        f"Every seed of every variant, on {len(dataset.test):,} test points, beside Figure 2 of Li "
        "and Hooi (2022). Labels select no run. The later sections show seed 0."
    )
    sections, metrics = evaluate_models(first, dataset)
    summary = Section("The seven variants", text, [*_tables(results, seeds), *pictures])
    return "Two-Spiral", [summary, *sections], {"runs": results, "datasets": [metrics]}
