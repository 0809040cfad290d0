"""Puts `NeuralPCA(2, n_neighbors=10)` beside UMAP, on rows that neither has seen.

    python benchmarks/quality.py MNIST_DIR FASHION_DIR tables/*.csv.gz --picture=map.png

Needs the `benchmarks` extra. A folder holds idx files, of which the last 10,000 images are used. A
table is as in `tables.py`, and is left out unless it has classes. A quarter of the rows are held
out, and tables are standardised by the others. Labels only score the maps.
"""

import argparse
import json
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from quality_picture import draw
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from tables import load_table, split
from threadpoolctl import threadpool_limits

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow
from tfnpca._io.idx import read_idx

_IMAGES = 10_000
_COLUMNS = {"accuracy": 1, "trust": 3, "distances": 2, "error": 2, "fit_s": 1}
_COLUMNS |= {"first_ms": 1, "place_ms": 1}
Result = dict[str, Any]


def load(source: str, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The training and the held-out rows, and the labels of each."""
    if Path(source).is_dir():
        data = read_idx(Path(source))[0]
        assert data.labels is not None
        x, y = data.values[-_IMAGES:].astype("f4"), data.labels[-_IMAGES:]
    else:
        x, y = load_table(source)
    x, train, test = split(x, seed, raw=x.ndim == 4)
    return [x[train], x[test]], [y[train], y[test]]


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)


def _fitted(fit: Callable[[], rivals.Fitted]) -> tuple[rivals.Fitted, Result]:
    start, cpu_start = time.perf_counter(), time.process_time()
    fitted = fit()
    seconds = {"fit_s": time.perf_counter() - start, "fit_cpu_s": time.process_time() - cpu_start}
    return fitted, seconds


def _placing(calls: list[Callable[[], Any]]) -> list[Result]:
    """The methods take turns, so that a slow spell of the machine cannot fall on one alone.

    With a seed UMAP takes one thread. The first time, it also indexes the training rows.
    """
    with threadpool_limits(1):
        turns = [[timeit.repeat(call, repeat=3, number=1) for call in calls] for _ in range(10)]
    times = 1000 * np.swapaxes(turns, 0, 1)
    return [{"first_ms": own[0, 0], "place_ms": own.min()} for own in times]


def _judge(fitted: rivals.Fitted, rows: list[np.ndarray], labels: Any) -> Result:
    found: Result = {}
    (known, z), (train, test) = map(fitted.encode, rows), map(_flat, rows)
    found["accuracy"] = 100 * KNeighborsClassifier(5).fit(known, labels[0]).score(z, labels[1])
    found["trust"] = trustworthiness(test, z, n_neighbors=5)
    found["distances"] = np.corrcoef(pdist(test), pdist(z))[0, 1]
    linear = PCA(2, svd_solver="covariance_eigh").fit(train)
    misses = _flat(fitted.decode(z)) - test, linear.inverse_transform(linear.transform(test)) - test
    return found | {"error": np.mean(misses[0] ** 2) / np.mean(misses[1] ** 2)}


def compare(rows: list[np.ndarray], labels: list[np.ndarray]) -> tuple[Result, NeuralPCA]:
    model, flat = NeuralPCA(2, n_neighbors=10, random_state=0), [_flat(x) for x in rows]
    own, ours = _fitted(
        lambda: rivals.Fitted(model.fit(rows[0]).transform, model.inverse_transform)
    )
    umap, theirs = _fitted(lambda: rivals.umap(flat[0], 2, 0))
    placing = _placing([lambda: own.encode(rows[1]), lambda: umap.encode(flat[1])])
    ours |= placing[0] | _judge(own, rows, labels)
    theirs |= placing[1] | _judge(umap, flat, labels)
    back = model.inverse_transform(model.bijector_.inverse(rows[1]).numpy())
    ours["round_trip"] = np.abs(back - rows[1]).max() / rows[0].std()
    return {"tfnpca": ours, "UMAP": theirs}, model


def _line(name: str, result: Result) -> str:
    pairs = ((result["tfnpca"][k], result["UMAP"][k], d) for k, d in _COLUMNS.items())
    return f"{name:14}" + "".join(f"{f'{a:.{d}f} / {b:.{d}f}':>17}" for a, b, d in pairs)


def summarise(results: dict[str, Result]) -> None:
    ours, theirs = (
        {key: np.array([result[method][key] for result in results.values()]) for key in _COLUMNS}
        for method in ("tfnpca", "UMAP")
    )
    means = [{key: values.mean() for key, values in side.items()} for side in (ours, theirs)]
    print(_line("mean", {"tfnpca": means[0], "UMAP": means[1]}))
    lead, faster = ours["accuracy"] - theirs["accuracy"], theirs["place_ms"] / ours["place_ms"]
    print(f"accuracy less UMAP's: mean {lead.mean():+.1f}, worst {lead.min():+.1f}")
    above = np.sum(ours["distances"] > theirs["distances"])
    print(f"distances correlate better than UMAP's on {above} of {len(results)}")
    print("placing, times as fast:", ", ".join(f"{ratio:.0f}" for ratio in faster))
    worst = max(result["tfnpca"]["round_trip"] for result in results.values())
    print(f"worst round trip: {worst:.0e} standard deviations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="folders of idx files, and tables")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--output", type=Path, help="for every figure, as JSON")
    parser.add_argument("--picture", type=Path, help="of the first data set, which must be images")
    args = parser.parse_args()
    if args.picture and not Path(args.data[0]).is_dir():
        parser.error("--picture needs a folder of images as the first data set")
    start_tensorflow()
    warnings.simplefilter("ignore")
    rivals.warm_up_umap()
    print(f"{'tfnpca / UMAP':14}" + "".join(f"{name:>17}" for name in _COLUMNS))
    results: dict[str, Result] = {}
    for source in args.data:
        rows, labels = load(source, args.seed)
        if labels[0].dtype.kind == "f":
            continue
        name = Path(source).name.split(".")[0]
        results[name], model = compare(rows, labels)
        print(_line(name, results[name]), flush=True)
        if args.output:
            args.output.write_text(json.dumps(results, indent=1, default=float) + "\n")
        if args.picture and source == args.data[0]:
            draw(model, rows[1], labels[1], args.picture)
    summarise(results)


if __name__ == "__main__":
    main()
