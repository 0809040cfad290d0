"""Puts `NeuralPCA(2, n_neighbors=10)` beside UMAP, on rows that neither has seen.

Each cell is ours / UMAP's.
"""

import argparse
import timeit
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from benchmarks.baseline_umap import umap, warm_up_umap
from benchmarks.baselines import Codec
from benchmarks.data import TrainTest, flat, load_images, load_table
from benchmarks.pictures import draw_map
from benchmarks.printing import MarkdownTable, paragraph, slashed, write_json
from benchmarks.timing import Stopwatch
from tfnpca import NeuralPCA

_IMAGES = 10_000
_NEIGHBORS = 5
_PLACING_TURNS = 10
_CALLS_PER_TURN = 3

# The headings and the formats of the fields of `Scores`.
_COLUMNS = {
    "5-neighbour accuracy": ".1f",
    "Trustworthiness": ".3f",
    "Distances": ".2f",
    "Error over PCA's": ".2f",
    "Fit, s": ".1f",
    "Placing, ms": ".1f",
}


@dataclass(frozen=True)
class Scores:
    """Of one method's map of the test rows.

    Attributes:
        distances: Pearson's correlation between distances in the map and in the data.
        placing_ms: The least time that it took to place all those rows in the map.
    """

    accuracy: float
    trustworthiness: float
    distances: float
    error: float
    fit_seconds: float
    placing_ms: float


@dataclass(frozen=True)
class Result:
    """`round_trip` is our largest error through all the components, in standard deviations."""

    ours: Scores
    umap: Scores
    round_trip: float


def run(args: argparse.Namespace) -> None:
    if args.picture and not Path(args.data[0]).is_dir():
        raise SystemExit("error: --picture needs a folder of images as the first data set.")
    warm_up_umap()
    table = MarkdownTable("Data", *_COLUMNS, "Placing, times as fast")
    results = {}
    for index, source in enumerate(args.data):
        is_images = Path(source).is_dir()
        loaded = load_images(Path(source), _IMAGES) if is_images else load_table(source)
        data = loaded.split(args.seed, standardise=not is_images)
        if not data.has_classes:
            continue
        model = NeuralPCA(2, n_neighbors=10, random_state=0)
        result = _compare(model, data)
        results[loaded.name] = result
        write_json(args.output, results)
        speedup = result.umap.placing_ms / result.ours.placing_ms
        table.add(loaded.name, *_cells([result]), f"{speedup:.0f}")
        if args.picture and index == 0:
            draw_map(args.picture, model, data.test, data.test_labels)

    if not results:
        raise SystemExit("error: None of the tables has classes.")
    table.add("Mean", *_cells(list(results.values())), "")
    round_trip = max(result.round_trip for result in results.values())
    paragraph(f"Our worst round trip is {round_trip:.0e} standard deviations.")


def _cells(results: list[Result]) -> list[str]:
    """The means over the results."""
    ours = np.mean([astuple(result.ours) for result in results], axis=0)
    theirs = np.mean([astuple(result.umap) for result in results], axis=0)
    pairs = zip(ours, theirs, strict=True)
    return [slashed(pair, form) for pair, form in zip(pairs, _COLUMNS.values(), strict=True)]


def _compare(model: NeuralPCA, data: TrainTest) -> Result:
    """Fits `model`, and UMAP."""
    flat_data = replace(data, train=flat(data.train), test=flat(data.test))
    with Stopwatch() as our_watch:
        model.fit(data.train)
    ours = Codec(model.transform, model.inverse_transform)
    with Stopwatch() as their_watch:
        theirs = umap(flat_data.train, k=2)

    our_ms, their_ms = _least_milliseconds(
        [lambda: ours.encode(data.test), lambda: theirs.encode(flat_data.test)]
    )
    decoded = model.inverse_transform(model.bijector_.inverse(data.test).numpy())
    return Result(
        ours=_score(ours, data, our_watch.seconds, our_ms),
        umap=_score(theirs, flat_data, their_watch.seconds, their_ms),
        round_trip=np.abs(decoded - data.test).max() / data.train.std(),
    )


def _least_milliseconds(calls: list[Callable[[], object]]) -> np.ndarray:
    """The calls take turns, so that a slow spell of the machine cannot fall on one alone.

    With a seed UMAP takes one thread, so both do. Its first call also indexes the training rows,
    which the least time leaves out.
    """
    turns = []
    with threadpool_limits(1):
        for _ in range(_PLACING_TURNS):
            turns.append([timeit.repeat(call, repeat=_CALLS_PER_TURN, number=1) for call in calls])
    return 1000 * np.min(turns, axis=(0, 2))


def _score(codec: Codec, data: TrainTest, fit_seconds: float, placing_ms: float) -> Scores:
    train_codes = codec.encode(data.train)
    codes = codec.encode(data.test)
    test = flat(data.test)
    classifier = KNeighborsClassifier(_NEIGHBORS).fit(train_codes, data.train_labels)
    pca = PCA(2, svd_solver="covariance_eigh").fit(flat(data.train))
    linear = Codec(pca.transform, pca.inverse_transform)
    linear_error = linear.mean_squared_error(test, linear.encode(test))
    return Scores(
        accuracy=100 * classifier.score(codes, data.test_labels),
        trustworthiness=trustworthiness(test, codes, n_neighbors=_NEIGHBORS),
        distances=np.corrcoef(pdist(test), pdist(codes))[0, 1],
        error=codec.mean_squared_error(test, codes) / linear_error,
        fit_seconds=fit_seconds,
        placing_ms=placing_ms,
    )
