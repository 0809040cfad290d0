"""Times fits of wide and sparse tables. Each runs in a process of its own, imports included.

    python benchmarks/wide.py

The tables are generated: three hidden quantities that act on every column through a curve, or, for
the sparse one, counts of words from overlapping topics.
"""

import argparse
import multiprocessing
import pickle
import resource
import time
import warnings
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA

_NEW = 200
# Rows, columns, and the estimator's arguments.
_CASES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "linear": (200, 4096, {"max_steps": 0}),
    "default": (200, 20_000, {}),
    "5,000": (200, 5000, {"n_components": 3}),
    "20,000": (200, 20_000, {"n_components": 3}),
    "100,000": (200, 100_000, {"n_components": 3}),
    "sparse": (20_000, 30_000, {"n_components": 10}),
}


def _dense(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    hidden = rng.uniform(-1, 1, (rows, 3)) @ rng.normal(size=(3, columns))
    return np.sin(2 * hidden + rng.uniform(0, 6, columns)) + rng.normal(0, 0.3, hidden.shape)


def _sparse(rows: int, columns: int, rng: np.random.Generator) -> Any:
    """1% of the cells are not zero."""
    words, topics = int(0.0118 * columns), rng.random((rows, 1)) * 40
    topic = (topics + rng.normal(0, 1, (rows, words))).astype(int) % 40
    word = (rng.integers(columns, size=40)[topic] + rng.geometric(1 / 150, topic.shape)) % columns
    cells = np.ones(word.size), (np.repeat(np.arange(rows), words), word.ravel())
    return scipy.sparse.csr_array(cells, shape=(rows, columns))


def _run(name: str) -> str:
    warnings.simplefilter("ignore")
    rows, columns, options = _CASES[name]
    table = (_sparse if name == "sparse" else _dense)(
        rows + _NEW, columns, np.random.default_rng(0)
    )
    x: Any = table[:rows]
    new = scipy.sparse.csr_array(table[rows:]).toarray()
    start = time.perf_counter()
    model = NeuralPCA(random_state=0, **options).fit(x)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    k = options.get("n_components", 3)
    pair = model, PCA(k, svd_solver="arpack" if name == "sparse" else "full").fit(x)
    codes = [m.transform(new)[:, :k] for m in pair]
    ours, theirs = np.square(
        [model.inverse_transform(codes[0]) - new, pair[1].inverse_transform(codes[1]) - new]
    ).mean(axis=(1, 2))
    size = x.data.nbytes + x.indices.nbytes if name == "sparse" else x.nbytes
    filled = f"; {x.nnz / rows / columns:.2%} full" if name == "sparse" else ""
    return (
        f"{rows:,} × {columns:,} {options}{filled}: {seconds:.1f} s, {peak / 2**20:.2f} GB, "
        f"a pickle of {len(pickle.dumps(model)) / size:.2f} times the data, "
        f"{ours / theirs:.3f} of PCA's error at k = {k}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(_CASES), help="; ".join(_CASES))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for line in pool.imap(_run, parser.parse_args().cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
