"""Compares tfnpca on images, at equal k, with PCA, KernelPCA, UMAP and a plain autoencoder.

Every method gets the same rows: at most 10,000 to fit, since KernelPCA's memory grows with their
square. Each cell is the test error over PCA's / MLP accuracy / SVM accuracy.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import baselines
from benchmarks.baseline_umap import umap
from benchmarks.baselines import Codec
from benchmarks.data import flat
from benchmarks.printing import MarkdownTable, write_json
from benchmarks.timing import Stopwatch
from tfnpca import NeuralPCA
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.probes import Splits, mlp_accuracy, svm_accuracy
from tfnpca._io.sources import open_named

_KS = (2, 16)
_METHODS = ("tfnpca", "PCA", "KernelPCA", "UMAP", "Autoencoder")


@dataclass(frozen=True)
class Scores:
    """A method's test error, its probes' accuracies, and the time of its fit."""

    error: float
    mlp: float
    svm: float
    seconds: float


@dataclass(frozen=True)
class Result:
    data: str
    k: int
    methods: dict[str, Scores]


def run(args: argparse.Namespace) -> None:
    table = MarkdownTable("Data", "k", *_METHODS)
    results = []
    for name in args.data:
        for result in _compare(name, args):
            results.append(result)
            write_json(args.output, results)
            linear_error = result.methods["PCA"].error
            cells = [_cell(result.methods[method], linear_error) for method in _METHODS]
            table.add(name, result.k, *cells)


def _cell(scores: Scores, linear_error: float) -> str:
    return f"{scores.error / linear_error:.2f} / {100 * scores.mlp:.1f} / {100 * scores.svm:.1f}"


def _compare(name: str, args: argparse.Namespace) -> Iterator[Result]:
    data = EvaluationData.of(open_named(name, args.mnist_dir if name == "mnist" else None))
    assert data.labels is not None
    images = _at_most(data.rows, args.rows)
    labels = _at_most(data.labels, args.rows)
    rows = Splits(*(flat(part).astype(np.float64) for part in images))

    # One model of images serves every k.
    model = NeuralPCA(max_steps=args.image_steps, random_state=0)
    with Stopwatch() as our_watch:
        model.fit(rows.train.reshape(images.train.shape))
    ours = Codec(model.transform, model.inverse_transform)

    baseline_fits = {
        "PCA": partial(baselines.pca, rows.train),
        "KernelPCA": partial(baselines.kernel_pca, rows.train),
        "UMAP": partial(umap, rows.train),
        "Autoencoder": partial(baselines.autoencoder, rows.train, seconds=our_watch.seconds),
    }
    for k in _KS:
        methods = {"tfnpca": _score(ours, k, rows, labels, our_watch.seconds)}
        for method, fit in baseline_fits.items():
            with Stopwatch() as watch:
                codec = fit(k)
            methods[method] = _score(codec, k, rows, labels, watch.seconds)
        yield Result(name, k, methods)


def _at_most(splits: Splits, count: int) -> Splits:
    """A sample of each split. It is the same for rows and for their labels."""

    def sample(part: np.ndarray) -> np.ndarray:
        return part[np.random.default_rng(0).permutation(len(part))[:count]]

    return Splits(*map(sample, splits))


def _score(codec: Codec, k: int, rows: Splits, labels: Splits, seconds: float) -> Scores:
    codes = Splits(*(codec.encode(part)[:, :k] for part in rows))
    return Scores(
        error=codec.mean_squared_error(rows.test, codes.test),
        mlp=mlp_accuracy(codes, labels),
        svm=svm_accuracy(codes, labels),
        seconds=seconds,
    )
