"""Measures how memory and calibration time grow with the number of rows.

    python benchmarks/scale.py

Each size runs the real commands in processes of their own. Memory is the peak of what the process
has allocated (resident, less the pages of mapped files, which the system may drop). Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from tfnpca._cli.flags.values import name_list

_COLUMNS, _CHUNK = 256, 50_000


def write_rows(path: Path, count: int) -> None:
    """A curved surface in 256 columns, so that the flow has something to gain."""
    rng = np.random.default_rng(0)
    mixing = (rng.normal(size=(4, _COLUMNS)) * [[3], [1], [0.5], [0.3]]).astype("f4")
    array = np.lib.format.open_memmap(path.with_suffix(".npy"), "w+", "f4", (count, _COLUMNS))
    for part in np.array_split(array, max(1, count // _CHUNK)):
        noise = 0.5 * rng.standard_normal(part.shape, "f4")
        part[:] = np.abs(rng.standard_normal((len(part), 4), "f4") @ mixing) + noise
    if path.suffix == ".parquet":
        schema = pa.schema((f"c{i}", pa.float32()) for i in range(_COLUMNS))
        with pq.ParquetWriter(path, schema, use_dictionary=False, compression=None) as writer:
            for part in np.array_split(array, max(1, count // _CHUNK)):
                writer.write_table(pa.table(list(part.T.copy()), schema=schema))


class Watched(NamedTuple):
    """A command's peak memory, its output, and when each line's first word was printed."""

    megabytes: float
    lines: list[str]
    seen: dict[str, float]


def watch(*arguments: str) -> Watched:
    command = [sys.executable, "-u", "-m", *arguments]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    lines, seen = [], {}

    def listen() -> None:
        for line in child.stdout or ():
            lines.append(line)
            seen[line.split(" ")[0].strip()] = time.monotonic()

    listener = threading.Thread(target=listen)
    listener.start()
    peak, process = 0, psutil.Process(child.pid)
    while child.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    listener.join()
    if child.returncode or "The" in seen:  # "The model is linear PCA": no flow was calibrated
        raise SystemExit("".join(lines))
    return Watched(peak / 2**20, lines, seen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=name_list, default=("100000", "1000000"))
    parser.add_argument("--formats", type=name_list, default=("npy", "parquet"))
    args = parser.parse_args()
    print("format        rows  training MB  calibration s  encoding MB")
    for suffix in args.formats:
        for count in map(int, args.rows):
            with tempfile.TemporaryDirectory() as folder:
                data, model = Path(folder, f"rows.{suffix}"), f"{folder}/model"
                write_rows(data, count)
                flags = f"--data={data}", f"--output={model}", "--steps=300", "--components=1"
                training, _, seen = watch("training.train", *flags)
                encoding, *_ = watch(
                    "tfnpca", "encode", model, str(data), f"--output={folder}/z.npy"
                )
            seconds = seen["Exporting."] - seen["Calibrating."]
            print(
                f"{suffix:8} {count:9,} {training:12.0f} {seconds:14.1f} {encoding:12.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
