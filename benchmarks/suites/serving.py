"""Applies a fitted table model, beside scikit-learn's PCA and beside the model's own SavedModel.

Every figure comes from a new process on one thread, and times are CPU times. The contenders take
turns, and each one's least figure counts.
"""

import argparse
import pickle
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA

from benchmarks.printing import MarkdownTable
from benchmarks.timing import run_script
from tfnpca import NeuralPCA

_COMPONENTS = {"digits": 8, "swiss_roll": 2}
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}

_OURS = "tfnpca"
_LOADERS = {
    "PCA": "import pickle; model = pickle.load(open('pca.pickle', 'rb'))",
    _OURS: "import tfnpca; model = tfnpca.load('model')",
    "SavedModel": "import tensorflow as tf; model = tf.saved_model.load('model')",
}
_SCRIPT = """
import timeit
import numpy as np
{load_model}
x = np.load("x.npy")
{task}
"""
_ONE_ROW = """
z = model.transform(x[:1])
figures = {"Start-up, s": time.process_time(), "Start-up, MB": peak_bytes() / 1e6}
for name, row in {"transform": x[:1], "inverse_transform": z, "score_samples": x[:1]}.items():
    method = getattr(model, name)
    times = timeit.repeat(lambda: method(row), timer=time.process_time, number=5, repeat=200)
    figures[f"One row's {name}, ms"] = 1000 * min(times) / 5
"""
_MANY_ROWS = """
many = np.empty(({rows}, x.shape[1]), "{dtype}")
for start in range(0, len(many), len(x)):
    many[start : start + len(x)] = x[: len(many) - start]
encode = getattr(model, "encode", None) or model.transform  # the SavedModel's takes float64 too
encode(many[:8192])  # compiles
bytes_before = peak_bytes()
start = time.process_time()
z = np.asarray(encode(many))
seconds = time.process_time() - start
extra_bytes = max(peak_bytes() - bytes_before - z.nbytes, 0)
figures = {{
    "{rows:,} rows of {dtype}, s": seconds,
    "{rows:,} rows of {dtype}, MB beyond input and output": extra_bytes / 1e6,
}}
"""

Figures = dict[str, dict[str, float]]  # for each figure's name, each contender's value


def run(args: argparse.Namespace) -> None:
    results = MarkdownTable("Table", "Figure", *_LOADERS, "Ours over the peer's")
    for table in args.tables:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            _save_models(folder, table, args.steps)
            figures = _least(folder, ["PCA", _OURS], _ONE_ROW, args.repeats)
            _add_rows(results, table, figures, peer="PCA")
            for dtype in ("float64", "float32"):
                task = _MANY_ROWS.format(rows=args.rows, dtype=dtype)
                figures = _least(folder, list(_LOADERS), task, args.repeats)
                _add_rows(results, table, figures, peer="SavedModel")


def _save_models(folder: Path, table: str, steps: int | None) -> None:
    """Writes the files that the scripts open."""
    if table == "digits":
        x = load_digits().data
    else:
        x, _ = make_swiss_roll(2000, noise=0.1, random_state=0)
    k = _COMPONENTS[table]
    model = NeuralPCA(k, max_steps=steps, random_state=0).fit(x)
    if not model.n_steps_:
        raise SystemExit(f"error: The model of {table} is linear, which would flatter its times.")
    model.save(folder / "model")
    (folder / "pca.pickle").write_bytes(pickle.dumps(PCA(k).fit(x)))
    np.save(folder / "x.npy", x)


def _least(folder: Path, contenders: list[str], task: str, repeats: int) -> Figures:
    figures: Figures = defaultdict(dict)
    for _ in range(repeats):
        for contender in contenders:
            script = _SCRIPT.format(load_model=_LOADERS[contender], task=task)
            for name, value in run_script(script, folder, env=_ONE_THREAD).items():
                figures[name][contender] = min(value, figures[name].get(contender, value))
    return figures


def _add_rows(results: MarkdownTable, table: str, figures: Figures, peer: str) -> None:
    for name, values in figures.items():
        cells = [f"{values[method]:.3g}" if method in values else "" for method in _LOADERS]
        ratio = f"{values[_OURS] / values[peer]:.2f} × {peer}" if values[peer] else ""
        results.add(table, name, *cells, ratio)
