"""Puts `NeuralPCA`'s defaults beside PCA, KernelPCA and a plain autoencoder on real tables.

Each table is fitted at k = 2 and at a larger k. Errors are on the test rows, over PCA's. A probe
predicts the label from the codes, and its score is in points of accuracy or R² above PCA's.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import baselines
from benchmarks.baselines import Codec
from benchmarks.data import TrainTest, load_table
from benchmarks.pictures import draw_tables
from benchmarks.printing import MarkdownTable, slashed, write_json
from benchmarks.timing import Stopwatch
from tfnpca import NeuralPCA

_OURS = "tfnpca"
_PROBES = ("5 neighbours", "Linear model")
_MIN_COLUMNS = 4  # for a larger k, which is at least 3 and must leave some error


@dataclass(frozen=True)
class Result:
    """Of one split of one table, at one k.

    Attributes:
        errors: For each method.
        probes: For each method, the score of each of `_PROBES`.
        nats: Our gain in test log-likelihood over a Gaussian.
        seconds: Of our whole fit.
        labels: `[test rows]`.
        map: `[test rows, 2]`, our first components.
        linear_map: The same of PCA.
    """

    table: str
    k: int
    errors: dict[str, float]
    probes: dict[str, np.ndarray]
    nats: float
    seconds: float
    labels: np.ndarray
    map: np.ndarray
    linear_map: np.ndarray


def run(args: argparse.Namespace) -> None:
    methods = [_OURS, *args.baselines]
    log = MarkdownTable("Table", "Seed", "k", *methods, *_PROBES, "Nats", "Seconds")
    at_two = _measure_all(args, log, larger=False)
    at_larger = _measure_all(args, log, larger=True)
    write_json(args.output, [at_two, at_larger])
    _summarise([results for results in (at_two, at_larger) if results], methods)
    if args.picture:
        _draw(at_two, methods, args.picture)


def _measure_all(args: argparse.Namespace, log: MarkdownTable, *, larger: bool) -> list[Result]:
    results = []
    for source in args.tables:
        table = load_table(source)
        if larger and table.x.shape[1] < _MIN_COLUMNS:
            continue
        for seed in args.seeds:
            data = table.split(seed, standardise=not args.raw)
            k = _larger_k(data.train.shape[1], args.larger_k) if larger else 2
            result = _measure(table.name, data, k, args.baselines)
            results.append(result)
            errors = [f"{error:.3f}" for error in result.errors.values()]
            probes = [f"{points:+.1f}" for points in result.probes[_OURS]]
            nats = f"{result.nats:.1f}"
            log.add(table.name, seed, k, *errors, *probes, nats, f"{result.seconds:.1f}")
    return results


def _larger_k(columns: int, requested: int | None) -> int:
    """By default a third of the columns, from 3 to 8."""
    k = requested or int(np.clip(columns // 3, 3, 8))
    return min(k, columns - 1)


def _measure(name: str, data: TrainTest, k: int, baseline_names: tuple[str, ...]) -> Result:
    linear = PCA(svd_solver="full").fit(data.train)
    linear_codes = linear.transform(data.test)
    linear_error = np.square(linear_codes[:, k:]).sum() / data.test.size
    linear_probes = _probe(data, linear.transform(data.train)[:, :k], linear_codes[:, :k])

    with Stopwatch() as watch:
        model = NeuralPCA(k, random_state=0).fit(data.train)
    gaussian = NeuralPCA(max_steps=0).fit(data.train)

    codecs = {_OURS: Codec(model.transform, model.inverse_transform)}
    for baseline in baseline_names:
        if baseline == "KernelPCA":
            codecs[baseline] = baselines.kernel_pca(data.train, k)
        else:
            codecs[baseline] = baselines.autoencoder(data.train, k, watch.seconds)

    errors = {}
    probes = {}
    for method, codec in codecs.items():
        test_codes = codec.encode(data.test)
        errors[method] = codec.mean_squared_error(data.test, test_codes) / linear_error
        probes[method] = _probe(data, codec.encode(data.train), test_codes) - linear_probes
    return Result(
        table=name,
        k=k,
        errors=errors,
        probes=probes,
        nats=model.score(data.test) - gaussian.score(data.test),
        seconds=watch.seconds,
        labels=data.test_labels,
        map=model.transform(data.test)[:, :2],
        linear_map=linear_codes[:, :2],
    )


def _probe(data: TrainTest, train_codes: np.ndarray, test_codes: np.ndarray) -> np.ndarray:
    """Accuracy or R² in points: of 5 neighbours, and of a linear model on standardised codes."""
    if data.has_classes:
        neighbors = KNeighborsClassifier(5)
        linear = LogisticRegression(max_iter=1000)
    else:
        neighbors = KNeighborsRegressor(5)
        linear = Ridge()
    scores = []
    for probe in (neighbors, make_pipeline(StandardScaler(), linear)):
        probe.fit(train_codes, data.train_labels)
        scores.append(probe.score(test_codes, data.test_labels))
    return 100 * np.array(scores)


def _summarise(by_k: list[list[Result]], methods: list[str]) -> None:
    """Each cell is at k = 2 / at the larger k. Means of errors are geometric, also over seeds."""
    summary = MarkdownTable("Table (larger k)", *methods, "Nats", "Median seconds")

    def add_errors(name: str, groups: list[list[Result]], nats: str) -> None:
        cells = []
        for method in methods:
            means = [gmean([result.errors[method] for result in group]) for group in groups]
            cells.append(slashed(means, ".3f"))
        seconds = [np.median([result.seconds for result in group]) for group in groups]
        summary.add(name, *cells, nats, slashed(seconds, ".0f"))

    for table in dict.fromkeys(result.table for result in by_k[0]):
        groups = [[result for result in results if result.table == table] for results in by_k]
        groups = [group for group in groups if group]
        nats = np.mean([result.nats for result in groups[0]])
        add_errors(f"{table} ({groups[-1][0].k})", groups, f"{nats:.1f}")
    add_errors("**Geometric mean**", by_k, nats="")

    for index, probe in enumerate(_PROBES):
        cells = []
        for method in methods:
            means = [np.mean([result.probes[method][index] for result in group]) for group in by_k]
            cells.append(slashed(means, "+.1f"))
        summary.add(f"{probe}, points over PCA's", *cells, "", "")


def _draw(results: list[Result], methods: list[str], path: Path) -> None:
    """The maps are of `digits`, or else of the first table."""
    shown = next((result for result in results if result.table == "digits"), results[0])
    ordered = sorted(results, key=lambda result: -result.errors[_OURS])
    draw_tables(
        path,
        tables=[result.table for result in ordered],
        errors={method: [result.errors[method] for result in ordered] for method in methods},
        maps={
            f"PCA: test rows of {shown.table}, by class": shown.linear_map,
            f"{_OURS}: test rows of {shown.table}, by class": shown.map,
        },
        labels=shown.labels,
    )
