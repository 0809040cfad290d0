"""Times the neighbour search, and checks it against an exact one for 500 of the rows.

    python benchmarks/neighbours.py 10000 100000 1000000

The rows have 50 columns. They lie near a curved sheet of 10 dimensions.
"""

import argparse
import time

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tfnpca._recipes.nearest import nearest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+")
    print("     rows  seconds  CPU seconds  found")
    for rows in parser.parse_args().rows:
        rng = np.random.default_rng(0)
        x = np.tanh(
            rng.standard_normal((10, 50), "f4").T @ rng.standard_normal((10, rows), "f4") / 3
        )
        x = np.ascontiguousarray(x.T) + 0.02 * rng.standard_normal((rows, 50), "f4")
        start, cpu_start = time.perf_counter(), time.process_time()
        found = nearest(x, 10)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        true = NearestNeighbors(n_neighbors=11).fit(x).kneighbors(x[:500])[1][:, 1:]
        share = (true[:, :, None] == found[:500, None]).any(axis=2).mean()
        print(f"{rows:9,} {seconds:8.1f} {cpu:12.1f} {share:6.1%}", flush=True)


if __name__ == "__main__":
    main()
