"""Times reading a large CSV file against `pandas.read_csv`, and measures the peak of memory.

The two take turns, and the least CPU time counts. Ours is all that `train` does with no flags,
while pandas is told the separator and the decimal mark. Memory is what a fresh process gains while
it reads, without the pages of mapped files.
"""

import argparse
import os
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.printing import MarkdownTable
from benchmarks.timing import Stopwatch, allocated_bytes, in_fresh_process, peak_allocated_bytes
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

_DISTINCT_CELLS = 100_000  # which a file repeats until it is large enough
_POLL_SECONDS = 0.005

Reader = Callable[[], object]


class Case(NamedTuple):
    """How a file is written."""

    columns: int = 20
    missing_share: float = 0.0
    missing_text: str = ""
    has_text_column: bool = False
    separator: str = ","
    decimal: str = "."


_CASES = {
    "Numbers only": Case(),
    "5% of the cells empty": Case(missing_share=0.05),
    "5% of the cells `NA`": Case(missing_share=0.05, missing_text="NA"),
    "784 columns": Case(columns=784),
    "A text column": Case(has_text_column=True),
    "Decimal commas": Case(separator=";", decimal=","),
    "Separated by spaces": Case(separator=" "),
}
_MEMORY_CASES = ("Numbers only", "5% of the cells empty")


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        _print_times(path, args.megabytes, args.repeats)
        _print_memory(path, sizes=(args.megabytes, 4 * args.megabytes))


def _print_times(path: Path, megabytes: int, repeats: int) -> None:
    table = MarkdownTable("File", "CPU seconds", "pandas'", "CPU time over pandas'")
    for name, case in _CASES.items():
        _write_table(path, case, megabytes)
        times = [[_cpu_seconds(read) for read in _readers(path, case)] for _ in range(repeats)]
        ours, theirs = np.min(times, axis=0)
        table.add_numbers(name, [ours, theirs, ours / theirs], ".2f")


def _print_memory(path: Path, sizes: tuple[int, ...]) -> None:
    table = MarkdownTable("File", "Size, MB", "Peak, MB", "pandas'")
    for name in _MEMORY_CASES:
        case = _CASES[name]
        for megabytes in sizes:
            _write_table(path, case, megabytes)
            readers = _readers(path, case)
            peaks = [in_fresh_process(partial(_peak_megabytes, read)) for read in readers]
            table.add_numbers(name, [megabytes, *peaks], ".0f")


def _write_table(path: Path, case: Case, megabytes: int) -> None:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(_DISTINCT_CELLS // case.columns, case.columns)).round(6)
    frame = pd.DataFrame(values).add_prefix("c")
    frame = frame.mask(rng.random(frame.shape) < case.missing_share)
    if case.has_text_column:
        frame["kind"] = rng.choice(["red", "green", "blue"], len(frame))
    text = frame.to_csv(
        index=False, na_rep=case.missing_text, sep=case.separator, decimal=case.decimal
    )
    header, rows = text.split("\n", 1)
    copies = round(megabytes * 1e6 / len(rows))
    path.write_text(f"{header}\n{rows * copies}")


def _readers(path: Path, case: Case) -> tuple[Reader, Reader]:
    """Ours, and pandas'."""
    ours = partial(read_data, path, ReadSettings(missing="impute"))
    theirs = partial(pd.read_csv, path, sep=case.separator, decimal=case.decimal)
    return ours, theirs


def _cpu_seconds(read: Reader) -> float:
    with Stopwatch() as watch:
        read()
    return watch.cpu_seconds


def _peak_megabytes(read: Reader) -> float:
    before = allocated_bytes(os.getpid())
    worker = threading.Thread(target=read)
    worker.start()
    peak = peak_allocated_bytes(os.getpid(), worker.is_alive, _POLL_SECONDS)
    return max(peak - before, 0) / 1e6
