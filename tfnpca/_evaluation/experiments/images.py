"""MNIST and Fashion-MNIST: Figure 3 of Li and Hooi (2022)."""

import argparse
import math
import time
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._components.flows.paper import BUDGETS, LEVELS, PaperFitter, paper_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._core.errors import note
from tfnpca._core.tensorflow_arrays import graph
from tfnpca._evaluation.comparison import evaluate_models
from tfnpca._evaluation.experiments.runs import Run, finish_all
from tfnpca._evaluation.metrics import PAPER_KEPT_SHARE
from tfnpca._evaluation.page import Section, Table
from tfnpca._io.sources import open_named
from tfnpca._layers.multiscale import level_shapes
from tfnpca._training.variants import VARIANTS

_CLAIMED_GAIN = 5.0  # points; the paper says 5 to 10


def _seconds_per_step(plan: PaperFitter, couplings: int, hidden: int, blocks: int) -> float:
    """Times one of the flow's 3×3 convolutions, which are nearly all of its work, and scales up."""
    levels = level_shapes(plan.padded, LEVELS)
    images = tf.ones([64, *levels[0][:2], hidden])
    kernel = tf.ones([3, 3, hidden, hidden])
    convolve = graph(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"))
    convolve(images)
    start = time.perf_counter()
    for _ in range(10):
        convolve(images).numpy()
    per_position = (time.perf_counter() - start) / (10 * math.prod(images.shape[:3]))
    passes = 4 if plan.chunk_size else 3  # forward, backward twice over, and any recomputation
    positions = plan.schedule.batch_size * sum(height * width for height, width, _ in levels)
    return per_position * positions * couplings * 2 * blocks * passes


def _claims(by_seed: list[dict[str, Any]]) -> Table:
    """The paper's three claims, judged on the mean over the seeds."""
    models, rows = by_seed[0]["models"], []
    n, rivals = models["neural-pca"]["components"], models.keys() & VARIANTS.keys() - {"neural-pca"}
    most = max(k for k in map(int, models["neural-pca"]["leading_removed"]) if k <= 16)

    def accuracy(name: str, k: int, curve: str = "leading_kept") -> float:
        return float(100 * np.mean([one["models"][name][curve][str(k)][probe] for one in by_seed]))

    def judge(claim: str, ours: float, other: str, margin: float) -> None:
        holds = "yes" if margin >= _CLAIMED_GAIN else "no"
        rows.append([f"{probe.upper()}: {claim} removed", f"{ours:.1f}", other, holds])

    for probe in ("mlp", "svm"):  # noqa: B007
        for k, cut in ((n, "nothing"), (round(PAPER_KEPT_SHARE * n), "the trailing 61%")):
            ours, (best, name) = accuracy("neural-pca", k), max((accuracy(r, k), r) for r in rivals)
            judge(
                f"5 points above every variant with {cut}",
                ours,
                f"{best:.1f} ({name})",
                ours - best,
            )
        left, whole = accuracy("neural-pca", most, "leading_removed"), accuracy("neural-pca", n)
        claim = f"falls by 5 points with {most} leading components"
        judge(claim, left, f"{whole:.1f} (none removed)", whole - left)
    caption = (
        "Accuracy in percent. The paper gives no number for a quick decline; we take 5 points."
    )
    return Table(caption, ["Claim", "Neural-PCA", "Against", "Holds here"], rows)


def run(args: argparse.Namespace) -> tuple[str, list[Section], dict[str, Any]]:
    small, seeds = args.budget == "small", args.seeds or 1
    dataset = open_named(args.experiment, args.data_dir, halve=small)
    settings = FitSettings(recipe="paper", budget=args.budget, steps=args.steps)
    plan, sizes = (
        paper_fitter(settings, dataset.train.shape, len(dataset.train)),
        BUDGETS[args.budget],
    )
    steps, batch = plan.schedule.steps, plan.schedule.batch_size
    few = small and args.experiment == "mnist"
    variants = ["neural-pca", "baseline"] if few else list(reversed(VARIANTS))
    if not small:
        hours = _seconds_per_step(plan, *sizes) * steps * len(variants) * seeds / 3600
        note(
            f"{len(variants) * seeds} runs of {steps:,} steps will take at least "
            f"{hours:,.1f} hours ({hours / 24:,.1f} days) on one of this machine's devices."
        )
    common = [f"--dataset={args.experiment}", *["--halve-images"] * small]
    common += [f"--data-dir={args.data_dir.resolve()}"] if args.data_dir else []
    flags = {v: ["--recipe=paper", f"--budget={args.budget}", f"--variant={v}"] for v in variants}
    flags["default"] = []
    runs = [{n: Run.of(args, n, i, common + own) for n, own in flags.items()} for i in range(seeds)]
    finish_all([one for group in runs for one in group.values()])
    reports = [evaluate_models({n: one.folder for n, one in g.items()}, dataset) for g in runs]
    metrics = [numbers for _, numbers in reports]
    size = "×".join(map(str, plan.padded[:2]))
    text = (
        f"Each variant had {steps:,} steps of {batch:,} images at {size}, with "
        f"{sizes.couplings} couplings of {sizes.hidden} channels on each of {LEVELS} levels. "
        "The paper has 100,000 steps of 1,800 at 32×32, with 7 couplings of 96 channels. "
        f"Seeds: {seeds}. The later sections show seed 0."
    )
    summary = Section("The paper's claims", text, [_claims(metrics)])
    seconds = [{name: one.seconds for name, one in group.items()} for group in runs]
    title = f"Neural-PCA's image experiments on {args.experiment}"
    return title, [summary, *reports[0][0]], {"seconds": seconds, "datasets": metrics}
