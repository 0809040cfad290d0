"""Measures how memory and the time of calibration grow with the number of rows.

Each size runs the real commands in processes of their own. Memory is the peak of what the process
has allocated, without the pages of mapped files.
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
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.printing import MarkdownTable
from benchmarks.timing import peak_allocated_bytes

_COLUMNS = 256
_LATENT_SCALES = (3, 1, 0.5, 0.3)
_CHUNK_ROWS = 50_000
_TRAINING_FLAGS = ("--steps=300", "--components=1")
_POLL_SECONDS = 0.05


class Command(NamedTuple):
    """A finished command: its peak memory, and each line of its output with the time it came."""

    megabytes: float
    lines: list[tuple[float, str]]

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)

    def time_of(self, start: str) -> float:
        """When the last line that starts so was printed."""
        times = [moment for moment, line in self.lines if line.startswith(start)]
        if not times:
            raise SystemExit(f"{self.output}\nerror: No line starts with {start!r}.")
        return times[-1]


def run(args: argparse.Namespace) -> None:
    table = MarkdownTable(
        "Format", "Rows", "Training, MB", "Encoding, MB", "Calibration and density, s"
    )
    for suffix in args.formats:
        for rows in args.rows:
            with tempfile.TemporaryDirectory() as temporary:
                table.add(suffix, f"{rows:,}", *_measure(Path(temporary), suffix, rows))


def _measure(folder: Path, suffix: str, rows: int) -> tuple[str, str, str]:
    data = folder / f"rows.{suffix}"
    model = folder / "model"
    _write_rows(data, rows)
    training = _watch("training.train", f"--data={data}", f"--output={model}", *_TRAINING_FLAGS)
    if "The model is linear" in training.output:
        raise SystemExit(f"{training.output}\nerror: A linear model would flatter the figures.")
    seconds = training.time_of("Exporting") - training.time_of("Calibrating")
    encoding = _watch("tfnpca", "encode", str(model), str(data), f"--output={folder / 'z.npy'}")
    return f"{training.megabytes:.0f}", f"{encoding.megabytes:.0f}", f"{seconds:.1f}"


def _write_rows(path: Path, count: int) -> None:
    """A curved surface, so that the flow has something to gain."""
    rng = np.random.default_rng(0)
    scales = np.array(_LATENT_SCALES)[:, None]
    mixing = (rng.normal(size=(len(scales), _COLUMNS)) * scales).astype(np.float32)
    array = np.lib.format.open_memmap(path.with_suffix(".npy"), "w+", np.float32, (count, _COLUMNS))
    chunks = np.array_split(array, max(1, count // _CHUNK_ROWS))
    for chunk in chunks:
        noise = 0.5 * rng.standard_normal(chunk.shape, np.float32)
        latent = rng.standard_normal((len(chunk), len(scales)), np.float32)
        chunk[:] = np.abs(latent @ mixing) + noise

    if path.suffix == ".parquet":
        schema = pa.schema((f"c{i}", pa.float32()) for i in range(_COLUMNS))
        with pq.ParquetWriter(path, schema, use_dictionary=False, compression=None) as writer:
            for chunk in chunks:
                writer.write_table(pa.table(list(chunk.T.copy()), schema=schema))


def _watch(module: str, *arguments: str) -> Command:
    """Runs `python -m module arguments`."""
    child = subprocess.Popen(
        [sys.executable, "-u", "-m", module, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = []

    def listen() -> None:
        for line in child.stdout or ():
            lines.append((time.monotonic(), line))

    listener = threading.Thread(target=listen)
    listener.start()
    peak = peak_allocated_bytes(child.pid, lambda: child.poll() is None, _POLL_SECONDS)
    listener.join()
    command = Command(peak / 2**20, lines)
    if child.returncode:
        raise SystemExit(command.output)
    return command
