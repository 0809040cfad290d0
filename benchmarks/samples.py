"""How like a table its samples are, with the sieve and without it, as when a model takes gaps.

    python benchmarks/samples.py tables/*.csv.gz

"Spread" is the geometric mean, over the columns, of the samples' standard deviation over the rows'.
"Moved" is the share of samples that would have to change among 8 k-means clusters to fill them as
the rows do. "Near" is a sample's median distance to the nearest fitted row, over a test row's.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from tables import load_table, split

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow

_COUNT, _CLUSTERS = 10_000, 8


def measure(model: NeuralPCA, train: np.ndarray, test: np.ndarray) -> list[float]:
    start = time.perf_counter()
    drawn, seconds = model.sample(_COUNT), time.perf_counter() - start
    clusters, search = KMeans(_CLUSTERS, random_state=0).fit(train), NearestNeighbors().fit(train)
    shares = [
        np.bincount(clusters.predict(x), minlength=_CLUSTERS) / len(x) for x in (drawn, train)
    ]
    ours, theirs = (np.median(search.kneighbors(x, 1)[0]) for x in (drawn, test))
    spread, moved = gmean(drawn.std(axis=0) / train.std(axis=0)), np.abs(np.subtract(*shares)).sum()
    return [spread, moved / 2, ours / theirs, model.score(test), seconds]


def _show(name: str, values: np.ndarray) -> None:
    print(f"{name:12}" + "".join(f"{a:9.2f} /{b:7.2f}" for a, b in values.T), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    tables, found = parser.parse_args().tables, []
    start_tensorflow()
    warnings.simplefilter("ignore")
    headings = "spread", "moved", "near", "log-likelihood", "seconds"
    print(" " * 12 + "".join(f"{heading:>18}" for heading in headings))
    for spec in tables:
        x, train, test = split(load_table(spec)[0], 0)
        # Up to 100 columns the density does not depend on the components, so one step is enough.
        models = (NeuralPCA(max_steps=1, missing=m, random_state=0) for m in (None, "impute"))
        found.append(np.array([measure(one.fit(x[train]), x[train], x[test]) for one in models]))
        _show(Path(spec).name.split(".")[0], found[-1])
    _show("mean", np.mean(found, axis=0))


if __name__ == "__main__":
    main()
