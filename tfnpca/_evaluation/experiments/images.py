"""MNIST and Fashion-MNIST, which are Figure 3 of Li and Hooi (2022), and the claims made of it."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfnpca._components.flows.paper import (
    BUDGETS,
    LEVELS,
    MultiscaleSize,
    PaperFitter,
    paper_fitter,
)
from tfnpca._components.settings import FitSettings
from tfnpca._core.errors import note
from tfnpca._core.tensorflow_arrays import graph
from tfnpca._evaluation.comparison import compare_models
from tfnpca._evaluation.experiments.runs import ExperimentSettings, TrainingRun, finish_all
from tfnpca._evaluation.metrics import PAPER_KEPT_SHARE
from tfnpca._evaluation.page import PageTable, Report, Section
from tfnpca._evaluation.results import DatasetMetrics
from tfnpca._io.sources import open_named
from tfnpca._layers.multiscale import level_shapes
from tfnpca._training.variants import VARIANTS

_NEURAL_PCA = "neural-pca"
_CLAIMED_MARGIN = 5  # points of accuracy; the paper says 5 to 10
_MAX_REMOVED = 16  # leading components, by which the accuracy should have fallen

# One convolution is timed so often, on so many images.
_TIMED_CALLS = 10
_TIMED_IMAGES = 64


def run(settings: ExperimentSettings, name: str, data_dir: Path | None, budget: str) -> Report:
    """Trains the paper's variants and the default recipe on one data set, and compares them.

    Args:
        settings: Those of every experiment.
        name: Of the data set.
        data_dir: Its folder of idx files, if it is not in the usual place.
        budget: "paper" for the paper's sizes, or "small" for a small flow on halved images.
    """
    is_small = budget == "small"
    seeds = settings.seeds or 1
    dataset = open_named(name, data_dir, halve=is_small)
    fit_settings = FitSettings(recipe="paper", budget=budget, steps=settings.steps)
    fitter = paper_fitter(fit_settings, dataset.train.shape, len(dataset.train))
    variants = list(reversed(VARIANTS))
    if is_small and name == "mnist":
        variants = [_NEURAL_PCA, "baseline"]
    if not is_small:
        _announce_duration(fitter, BUDGETS[budget], len(variants) * seeds)

    flags = _flags_by_model(name, data_dir, budget, variants)
    runs_by_seed = []
    for seed in range(seeds):
        runs = {model: TrainingRun.of(settings, model, seed, flags[model]) for model in flags}
        runs_by_seed.append(runs)
    finish_all([training_run for runs in runs_by_seed for training_run in runs.values()])

    comparisons = []
    seconds = []
    for runs in runs_by_seed:
        comparisons.append(compare_models({model: runs[model].folder for model in runs}, dataset))
        seconds.append({model: runs[model].seconds for model in runs})
    metrics = [comparison.metrics for comparison in comparisons]

    text = _about_the_training(fitter, BUDGETS[budget], seeds)
    sections = [Section("The paper's claims", text, [claims(metrics)]), *comparisons[0].sections]
    title = f"Neural-PCA's image experiments on {name}"
    return Report(title, sections, {"seconds": seconds, "datasets": metrics})


def _flags_by_model(
    name: str, data_dir: Path | None, budget: str, variants: list[str]
) -> dict[str, list[str]]:
    data_flags = [f"--dataset={name}"]
    if budget == "small":
        data_flags.append("--halve-images")
    if data_dir:
        data_flags.append(f"--data-dir={data_dir.resolve()}")
    paper_flags = [*data_flags, "--recipe=paper", f"--budget={budget}"]
    flags = {variant: [*paper_flags, f"--variant={variant}"] for variant in variants}
    return flags | {"default": data_flags}


def _about_the_training(fitter: PaperFitter, size: MultiscaleSize, seeds: int) -> str:
    schedule = fitter.schedule
    height, width, _ = fitter.padded
    return (
        f"Each variant had {schedule.steps:,} steps of {schedule.batch_size:,} images at "
        f"{height}×{width}, with {size.couplings} couplings of {size.hidden} channels on each of "
        f"{LEVELS} levels. The paper has 100,000 steps of 1,800 at 32×32, with 7 couplings of 96 "
        f"channels. Seeds: {seeds}. The later sections show seed 0."
    )


# How long it will take


def _announce_duration(fitter: PaperFitter, size: MultiscaleSize, runs: int) -> None:
    steps = fitter.schedule.steps
    hours = _seconds_per_step(fitter, size) * steps * runs / 3600
    note(
        f"{runs} runs of {steps:,} steps will take at least {hours:,.1f} hours "
        f"({hours / 24:,.1f} days) on one of this machine's devices."
    )


def _seconds_per_step(fitter: PaperFitter, size: MultiscaleSize) -> float:
    """Times one of the flow's 3×3 convolutions, which are nearly all of its work, and scales up."""
    levels = level_shapes(fitter.padded, LEVELS)
    height, width, _ = levels[0]
    images = tf.ones([_TIMED_IMAGES, height, width, size.hidden])
    kernel = tf.ones([3, 3, size.hidden, size.hidden])
    convolve = graph(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"))
    convolve(images)  # traces it
    start = time.perf_counter()
    for _ in range(_TIMED_CALLS):
        convolve(images).numpy()
    seconds = time.perf_counter() - start
    seconds_per_pixel = seconds / (_TIMED_CALLS * _TIMED_IMAGES * height * width)

    pixels = fitter.schedule.batch_size * sum(math.prod(shape[:2]) for shape in levels)
    convolutions = size.couplings * size.blocks * 2  # on each level; a residual block has two
    passes = 4 if fitter.chunk_size else 3  # forward, backward twice over, and any recomputation
    return seconds_per_pixel * pixels * convolutions * passes


# The paper's claims


def claims(by_seed: list[DatasetMetrics]) -> PageTable:
    """The paper's three claims for each classifier, tested on the mean over the seeds."""
    total = by_seed[0]["models"][_NEURAL_PCA]["components"]
    truncated = round(PAPER_KEPT_SHARE * total)
    rows = []
    for probe in ("mlp", "svm"):
        accuracies = _Accuracies(by_seed, probe)
        rows.append(_beats_every_variant(accuracies, total, "nothing"))
        rows.append(_beats_every_variant(accuracies, truncated, "the trailing 61%"))
        rows.append(_needs_its_leading_components(accuracies, total))
    caption = (
        "Accuracy in percent. The paper gives no number for a quick decline; we take "
        f"{_CLAIMED_MARGIN} points."
    )
    return PageTable(caption, ["Claim", "Neural-PCA", "Against", "Holds here"], rows)


@dataclass(frozen=True)
class _Accuracies:
    """One classifier's, in percent, as means over the seeds."""

    by_seed: list[DatasetMetrics]
    probe: str

    def with_leading(self, model: str, k: int) -> float:
        curves = [metrics["models"][model]["leading_kept"] for metrics in self.by_seed]
        return float(100 * np.mean([curve[str(k)][self.probe] for curve in curves]))

    def without_leading(self, model: str, k: int) -> float:
        curves = [metrics["models"][model]["leading_removed"] for metrics in self.by_seed]
        return float(100 * np.mean([curve[str(k)][self.probe] for curve in curves]))


def _beats_every_variant(accuracies: _Accuracies, k: int, removed: str) -> list[str]:
    models = accuracies.by_seed[0]["models"]
    baselines = [name for name in models if name in VARIANTS and name != _NEURAL_PCA]
    best, best_name = max((accuracies.with_leading(name, k), name) for name in baselines)
    accuracy = accuracies.with_leading(_NEURAL_PCA, k)
    claim = f"{_CLAIMED_MARGIN} points above every variant with {removed} removed"
    return [
        f"{accuracies.probe.upper()}: {claim}",
        f"{accuracy:.1f}",
        f"{best:.1f} ({best_name})",
        "yes" if accuracy - best >= _CLAIMED_MARGIN else "no",
    ]


def _needs_its_leading_components(accuracies: _Accuracies, total: int) -> list[str]:
    measured = map(int, accuracies.by_seed[0]["models"][_NEURAL_PCA]["leading_removed"])
    removed = max(k for k in measured if k <= _MAX_REMOVED)
    accuracy = accuracies.without_leading(_NEURAL_PCA, removed)
    with_all = accuracies.with_leading(_NEURAL_PCA, total)
    claim = f"falls by {_CLAIMED_MARGIN} points with {removed} leading components removed"
    return [
        f"{accuracies.probe.upper()}: {claim}",
        f"{accuracy:.1f}",
        f"{with_all:.1f} (none removed)",
        "yes" if with_all - accuracy >= _CLAIMED_MARGIN else "no",
    ]
