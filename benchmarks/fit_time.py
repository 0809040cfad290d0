"""Times whole fits, each in a new process with its imports, in turns with the peers.

    python benchmarks/fit_time.py tables/*.csv.gz --earlier=CHECKOUT --umap

`--earlier` is a checkout of another release, and `--umap` needs the `benchmarks` extra. The tables
and their training rows are those of `tables.py`. A second fit follows in the same process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tables import load_table, split

_HERE = Path(__file__).parent.parent
_FITS = {
    "table": "from tfnpca import NeuralPCA; model = NeuralPCA(2, random_state=0)",
    "map": "from tfnpca import NeuralPCA; model = NeuralPCA(2, n_neighbors=10, random_state=0)",
    "UMAP": "from umap import UMAP; model = UMAP(random_state=0)",
}
_SCRIPT = """
import time; start = time.perf_counter()
import pathlib, re, sys, numpy
{model}
x = numpy.load(sys.argv[1])
model.fit(x)
first = time.perf_counter()
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
if {again}:
    model.fit(x)
print([first - start, time.perf_counter() - first, int(peak) / 1024])
"""


class Cost(NamedTuple):
    first_seconds: float
    second_seconds: float
    peak_mb: float


def cost(fit: str, checkout: Path, rows: Path) -> Cost:
    """An earlier release fits only once."""
    script = _SCRIPT.format(model=_FITS[fit], again=checkout == _HERE)
    paths = os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-P", "-c", script, rows],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        check=True,
    )
    return Cost(*json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--umap", action="store_true")
    args = parser.parse_args()
    contenders = {name: (name, _HERE) for name in ("table", "map", *["UMAP"] * args.umap)}
    if args.earlier:
        contenders |= {f"earlier {name}": (name, args.earlier) for name in ("table", "map")}

    print("seconds for the first fit and the second, and peak MB")
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        for spec in args.tables:
            x, train, _ = split(load_table(spec)[0], seed=0)
            np.save(rows := Path(folder) / "rows.npy", x[train])
            for name, (fit, checkout) in contenders.items():
                costs[name].append(cost(fit, checkout, rows))
                print(f"{name:14}", np.round(costs[name][-1], 1).tolist(), spec, flush=True)

    for name, found in costs.items():
        print(f"median {name:14}", np.median(found, axis=0).round(1).tolist())
        if earlier := costs.get(f"earlier {name}"):
            first, _, peak = np.median(np.divide(found, earlier), axis=0)
            print(f"  over the earlier release's: time {first:.2f}, memory {peak:.2f}")


if __name__ == "__main__":
    main()
