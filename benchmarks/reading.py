"""Times reading a large CSV against `pandas.read_csv`, and measures the peak of memory.

    python benchmarks/reading.py

Both run on one thread, in turn, and the best of the repeats counts. Memory is what a fresh process
gains while it reads, less the pages of mapped files, which the system may drop. Linux only.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

# The columns, the share of empty cells, and how pandas writes and reads the file.
CASES: dict[str, tuple[int, float, dict[str, str]]] = {
    "20 columns": (20, 0, {}),
    "5% empty cells": (20, 0.05, {}),
    "784 columns": (784, 0, {}),
    "a text column": (20, 0, {}),
    "5% NA": (20, 0.05, {}),
    "decimal commas": (20, 0, {"sep": ";", "decimal": ","}),
    "spaces": (20, 0, {"sep": " "}),
}


def write_table(path: Path, case: str, megabytes: int) -> None:
    columns, empty, form = CASES[case]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100_000 // columns, columns)).round(6)).add_prefix("c")
    frame = frame.mask(rng.random(frame.shape) < empty)
    if case == "a text column":
        frame["kind"] = rng.choice(["red", "green", "blue"], len(frame))
    text = frame.to_csv(index=False, na_rep="NA" if "NA" in case else "", **form)
    header, rows = text.split("\n", 1)
    path.write_text(f"{header}\n" + rows * round(megabytes * 1e6 / len(rows)))


def readers(path: Path, case: str) -> list[Callable[[], object]]:
    """Ours is all that `train` does with no flags. pandas is told the file's form."""
    ours = partial(read_data, path, ReadSettings(missing="impute"))
    return [ours, partial(pd.read_csv, path, **CASES[case][2])]


def seconds(read: Callable[[], object]) -> float:
    start = time.process_time()
    read()
    return time.process_time() - start


def peak_megabytes(read: Callable[[], object]) -> float:
    def held() -> int:
        return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    seen, worker = [held()], threading.Thread(target=read)
    worker.start()
    while worker.is_alive():
        seen.append(held())
        time.sleep(0.005)
    return (max(seen) - seen[0]) / 1000


def in_a_fresh_process(read: Callable[[], object]) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(peak_megabytes, (read,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=80)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        print("| File | CPU seconds | pandas | Ratio |\n| --- | --- | --- | --- |")
        for case in CASES:
            write_table(path, case, args.megabytes)
            times = [list(map(seconds, readers(path, case))) for _ in range(args.repeats)]
            ours, theirs = np.min(times, axis=0)
            print(f"| {case} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
        print("\n| File | Size, MB | Peak, MB | pandas |\n| --- | --- | --- | --- |")
        for case in list(CASES)[:2]:
            for size in (args.megabytes, 4 * args.megabytes):
                write_table(path, case, size)
                ours, theirs = map(in_a_fresh_process, readers(path, case))
                print(f"| {case} | {size} | {ours:.0f} | {theirs:.0f} |", flush=True)


if __name__ == "__main__":
    main()
