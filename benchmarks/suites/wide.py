"""Times fits of wide and sparse tables. Each runs in a process of its own.

The tables are generated: three latent quantities that act on every column through a curve, or, for
the sparse one, counts of words from overlapping topics.
"""

import argparse
import pickle
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

from benchmarks.printing import MarkdownTable
from benchmarks.timing import Stopwatch, in_fresh_process, peak_bytes
from tfnpca import NeuralPCA

_TEST_ROWS = 200
_LATENT_QUANTITIES = 3

_TOPICS = 40
_WORDS_PER_COLUMN = 0.0118  # some words repeat, which leaves 1% of the cells not zero
_TOPIC_WIDTH = 150  # columns, on average, from a topic's first word to one that is drawn


class Case(NamedTuple):
    rows: int
    columns: int
    n_components: int | None = None
    max_steps: int | None = None
    is_sparse: bool = False


_CASES = {
    "linear": Case(200, 4096, max_steps=0),
    "5,000": Case(200, 5000, n_components=3),
    "default": Case(200, 20_000),
    "100,000": Case(200, 100_000, n_components=3),
    "sparse": Case(20_000, 30_000, n_components=10, is_sparse=True),
}


def run(args: argparse.Namespace) -> None:
    table = MarkdownTable(
        "Rows × columns",
        "Model",
        "Seconds",
        "Peak GB",
        "Pickle over the data's size",
        "Error over PCA's, on new rows",
    )
    for name in args.cases:
        table.add(*in_fresh_process(partial(_measure, _CASES[name])))


def _measure(case: Case) -> list[str]:
    """The cells of the case's row."""
    warnings.simplefilter("ignore")
    generate = _word_counts if case.is_sparse else _curved_table
    x = generate(case.rows + _TEST_ROWS, case.columns, np.random.default_rng(0))
    train = x[: case.rows]
    test = csr_array(x[case.rows :]).toarray()

    model = NeuralPCA(case.n_components, max_steps=case.max_steps, random_state=0)
    with Stopwatch() as watch:
        model.fit(train)
    peak_gb = peak_bytes() / 2**30

    k = case.n_components or _LATENT_QUANTITIES
    linear = PCA(k, svd_solver="arpack" if case.is_sparse else "full").fit(train)
    ratio = _error(model, test, k) / _error(linear, test, k)

    shape = f"{case.rows:,} × {case.columns:,}"
    if isinstance(train, np.ndarray):
        data_bytes = train.nbytes
    else:
        data_bytes = train.data.nbytes + train.indices.nbytes
        shape += f", {train.nnz / case.rows / case.columns:.2%} full"
    return [
        shape,
        f"`{model!r}`",
        f"{watch.seconds:.1f}",
        f"{peak_gb:.2f}",
        f"{len(pickle.dumps(model)) / data_bytes:.2f}",
        f"{ratio:.3f} at k = {k}",
    ]


def _error(model: NeuralPCA | PCA, x: np.ndarray, k: int) -> float:
    return float(np.mean(np.square(model.inverse_transform(model.transform(x)[:, :k]) - x)))


def _curved_table(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    latent = rng.uniform(-1, 1, (rows, _LATENT_QUANTITIES))
    angles = latent @ rng.normal(size=(_LATENT_QUANTITIES, columns))
    phases = rng.uniform(0, 6, columns)
    return np.sin(2 * angles + phases) + rng.normal(0, 0.3, angles.shape)


def _word_counts(rows: int, columns: int, rng: np.random.Generator) -> csr_array:
    """The topics lie on a ring, and each row draws its words from those near one place on it."""
    words_per_row = int(_WORDS_PER_COLUMN * columns)
    places = rng.random((rows, 1)) * _TOPICS
    topics = (places + rng.normal(0, 1, (rows, words_per_row))).astype(int) % _TOPICS
    first_words = rng.integers(columns, size=_TOPICS)
    words = (first_words[topics] + rng.geometric(1 / _TOPIC_WIDTH, topics.shape)) % columns
    positions = (np.repeat(np.arange(rows), words_per_row), words.ravel())
    return csr_array((np.ones(words.size), positions), shape=(rows, columns))
