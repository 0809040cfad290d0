"""Applying a fitted table model, beside scikit-learn's PCA and beside the model's own SavedModel.

    python benchmarks/serving.py

Every figure comes from a new process on one thread, and times are CPU times. The contestants take
turns, and each one's least time counts. It needs Linux, for a process's peak memory.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA

TABLES = {
    "digits": lambda: (load_digits().data, 8),
    "swiss_roll": lambda: (make_swiss_roll(2000, noise=0.1, random_state=0)[0], 2),
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
ONE_THREAD |= {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}

OPEN = {
    "PCA": "import pickle; model = pickle.load(open('pca.pickle', 'rb'))",
    "tfnpca": "import tfnpca; model = tfnpca.load('model')",
    "SavedModel": "import tensorflow as tf; model = tf.saved_model.load('model')",
}
SCRIPT = """
import json, re, sys, time, timeit
import numpy as np

def peak():  # ru_maxrss would count the parent's memory too
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6

{open}
x = np.load("x.npy")
{task}
print(json.dumps(found))
"""
FIRST_ROW = """
z = model.transform(x[:1])
found = {"start-up, s": time.process_time(), "start-up, MB": peak()}
for name, row in {"transform": x[:1], "inverse_transform": z, "score_samples": x[:1]}.items():
    method = getattr(model, name)
    times = timeit.repeat(lambda: method(row), timer=time.process_time, number=5, repeat=200)
    found[f"one row's {name}, ms"] = min(times) / 5 * 1e3
"""
MANY_ROWS = """
many = np.empty(({rows}, x.shape[1]), "{dtype}")
for start in range(0, len(many), len(x)):
    many[start : start + len(x)] = x[: len(many) - start]
method = getattr(model, "encode", None) or model.transform  # the SavedModel's takes float64 too
method(many[:8192])  # compiles
before, start = peak(), time.process_time()
z = np.asarray(method(many))
found = {{"{rows:,} rows of {dtype}, s": time.process_time() - start}}
found["{rows:,} rows of {dtype}, MB beyond input and output"] = peak() - before - z.nbytes / 1e6
"""


def least(folder: Path, names: list[str], task: str, repeats: int) -> dict[str, dict[str, float]]:
    """Each figure of `task`, for each contestant."""
    figures: dict[str, dict[str, float]] = {}
    for name in names * repeats:
        command = [sys.executable, "-c", SCRIPT.format(open=OPEN[name], task=task)]
        env = os.environ | ONE_THREAD
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        for figure, value in json.loads(done.stdout).items():
            row = figures.setdefault(figure, {})
            row[name] = max(0.0, min(value, row.get(name, value)))
    return figures


def show(table: str, figures: dict[str, dict[str, float]], peer: str) -> None:
    for figure, row in figures.items():
        cells = [f"{row[name]:.3g}" if name in row else "" for name in OPEN]
        ratio = f"{row['tfnpca'] / row[peer]:.2f} × {peer}" if row[peer] else ""
        print(f"| {table} | {figure} | {' | '.join(cells)} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, help="of the fit, which is not timed")
    args = parser.parse_args()
    print(f"| Table | Figure | {' | '.join(OPEN)} | Ratio |\n{'| --- ' * 6}|")
    for table in args.tables:
        x, k = TABLES[table]()
        model = NeuralPCA(k, max_steps=args.steps, random_state=0).fit(x)
        if not model.n_steps_:
            raise SystemExit(f"The model of {table} is linear, which would flatter its times.")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            model.save(folder / "model")
            (folder / "pca.pickle").write_bytes(pickle.dumps(PCA(k).fit(x)))
            np.save(folder / "x.npy", x)
            show(table, least(folder, ["PCA", "tfnpca"], FIRST_ROW, args.repeats), "PCA")
            for dtype in ("float64", "float32"):
                task = MANY_ROWS.format(rows=args.rows, dtype=dtype)
                show(table, least(folder, list(OPEN), task, args.repeats), "SavedModel")


if __name__ == "__main__":
    main()
