"""Puts `NeuralPCA`'s defaults beside PCA, KernelPCA and a plain autoencoder on real tables.

    python benchmarks/tables.py tables/*.csv.gz --picture=tables.png
    python benchmarks/tables.py --raw swiss_roll digits "wine.csv --label-column=quality"

A table is a name from scikit-learn, or a file and its reading flags as one quoted argument. A
file's label is its last column by default. Rows with a missing cell are dropped.
"""

import argparse
import json
import shlex
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from scipy.stats import gmean
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables_picture import draw

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.values import name_list
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

_RIVALS = {"KernelPCA": rivals.kernel_pca, "autoencoder": rivals.autoencoder}
Result = dict[str, Any]


def load_table(spec: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and their labels: integers for classes, floats for a quantity."""
    if spec == "swiss_roll":
        x, along = datasets.make_swiss_roll(2000, noise=0.05, random_state=0)
        return x, along
    if hasattr(datasets, f"load_{spec}"):
        x, y = getattr(datasets, f"load_{spec}")(return_X_y=True)
        return x, y
    parser = argparse.ArgumentParser()
    parser.add_argument("path", type=Path)
    parser.add_argument("--label-column", default="-1")
    parser.add_argument("--drop-columns", type=name_list, default=())
    args = parser.parse_args(shlex.split(spec))
    data = read_data(args.path, ReadSettings(args.label_column, args.drop_columns, "drop"))
    assert data.labels is not None
    quantity = len(data.classes) > 30
    return np.array(data.values), np.array(data.classes, float)[
        data.labels
    ] if quantity else data.labels


def _probes(codes: list[np.ndarray], labels: list[np.ndarray]) -> np.ndarray:
    """Accuracy or R² in points: of 5 neighbours, and of a linear model on standardised codes."""
    classes = labels[0].dtype.kind != "f"
    near = (KNeighborsClassifier if classes else KNeighborsRegressor)(5)
    linear = make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000) if classes else Ridge()
    )
    return 100 * np.array(
        [m.fit(codes[0], labels[0]).score(codes[1], labels[1]) for m in (near, linear)]
    )


def split(
    x: np.ndarray, seed: int, *, raw: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table, standardised by its training rows unless `raw`; those rows, and the test rows."""
    test, train = np.split(np.random.default_rng(seed).permutation(len(x)), [len(x) // 4])
    if not raw:
        x = x[:, x[train].std(axis=0) > 0]
        x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
    return x, train, test


def compare(x: np.ndarray, y: np.ndarray, larger: bool, seed: int, args: Any) -> Result:
    """A quarter of the rows are for testing. Errors and probes are relative to PCA's."""
    x, train, test = split(x, seed, raw=args.raw)
    n, rows, labels = x.shape[1], [x[train], x[test]], [y[train], y[test]]
    k = min(args.larger_k or max(3, min(8, n // 3)), n - 1) if larger else 2
    linear = [PCA(svd_solver="full").fit(rows[0]).transform(part) for part in rows]
    linear_errors = np.cumsum(np.square(linear[1]).mean(axis=0)[::-1])[::-1] / n
    linear_probes = _probes([z[:, :k] for z in linear], labels)

    def judge(fitted: rivals.Fitted) -> Result:
        codes = [fitted.encode(part) for part in rows]
        error = np.mean(np.square(fitted.decode(codes[1]) - rows[1])) / linear_errors[k]
        return {"error": error, "probes": (_probes(codes, labels) - linear_probes).tolist()}

    start = time.perf_counter()
    model = NeuralPCA(k, random_state=0).fit(rows[0])
    seconds, z = time.perf_counter() - start, model.bijector_.inverse(rows[1]).numpy()
    found = {"k": k, "seconds": seconds, "labels": labels[1].tolist()}
    found |= {"map": z[:, :2].tolist(), "linear_map": linear[1][:, :2].tolist()}
    found["nats"] = model.score(rows[1]) - NeuralPCA(max_steps=0).fit(rows[0]).score(rows[1])
    found["tfnpca"] = judge(rivals.Fitted(model.transform, model.inverse_transform))
    return found | {name: judge(_RIVALS[name](rows[0], k, seconds)) for name in args.rivals}


def summarise(results: list[Result], methods: list[str]) -> None:
    for name in methods:
        errors = [result[name]["error"] for result in results]
        near, linear = np.mean([result[name]["probes"] for result in results], axis=0)
        line = (
            f"mean {gmean(errors):.3f}, worst {max(errors):.3f}; probes {near:+.1f} {linear:+.1f}"
        )
        print(f"  {name:12} {line}")
    seconds = np.array([result["seconds"] for result in results])
    print(f"  seconds: median {np.median(seconds):.1f}, slowest {seconds.max():.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--raw", action="store_true", help="do not standardise the columns")
    parser.add_argument("--seeds", type=name_list, default=("0",), help="of the splits")
    parser.add_argument("--larger-k", type=int, help="default: a third of the columns, from 3 to 8")
    parser.add_argument("--rivals", type=name_list, default=tuple(_RIVALS))
    parser.add_argument("--output", type=Path, help="for every figure, as JSON")
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    start_tensorflow()
    warnings.simplefilter("ignore")
    methods, runs = ["tfnpca", *args.rivals], []
    print(f"{'table':26}  k {''.join(f'{m:>12}' for m in methods)}  5-NN linear   nats seconds")
    for larger in (False, True):
        results = []
        for spec, seed in ((spec, int(seed)) for spec in args.tables for seed in args.seeds):
            x, y = load_table(spec)
            if larger and x.shape[1] < 4:
                continue
            name = Path(shlex.split(spec)[0]).name.split(".")[0]
            r: Result = compare(x, y, larger, seed, args)
            results.append(r | {"table": name})
            errors = "".join(f"{r[m]['error']:12.3f}" for m in methods)
            probes = "{:+5.1f} {:+6.1f}".format(*r["tfnpca"]["probes"])
            print(
                f"{name:26} {r['k']:2} {errors} {probes} {r['nats']:6.1f} {r['seconds']:7.1f}",
                flush=True,
            )
        if results:
            summarise(results, methods)
        runs.append(results)
    if args.output:
        args.output.write_text(json.dumps(runs, default=float) + "\n")
    if args.picture:
        draw(runs[0], methods, args.picture)


if __name__ == "__main__":
    main()
