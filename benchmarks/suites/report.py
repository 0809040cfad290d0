"""Times `tfnpca report` on a large CSV file of generated rows, and gives the size of its page."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.printing import MarkdownTable
from benchmarks.timing import Stopwatch

_MEASUREMENTS = 10
_LATENT_QUANTITIES = 2


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary) / "rows.csv"
        page = Path(temporary) / "rows.html"
        _sensor_log(args.rows).to_csv(data, index=False, float_format="%.4f")
        command = [sys.executable, "-m", "tfnpca", "report", str(data), f"--output={page}"]
        with Stopwatch() as watch:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        megabytes = page.stat().st_size / 2**20
    table = MarkdownTable("Rows", "Seconds", "Page, MB")
    table.add(f"{args.rows:,}", f"{watch.seconds:.0f}", f"{megabytes:.1f}")


def _sensor_log(rows: int) -> pd.DataFrame:
    """Measurements on a curved surface, with a time, an identifier and two categorical columns."""
    rng = np.random.default_rng(0)
    latent = rng.uniform(-1, 1, (rows, _LATENT_QUANTITIES))
    angles = latent @ rng.normal(size=(_LATENT_QUANTITIES, _MEASUREMENTS))
    measurements = np.sin(2 * angles) + rng.normal(0, 0.1, angles.shape)

    table = pd.DataFrame(measurements).add_prefix("sensor_")
    table["time"] = pd.date_range("2024-01-01", periods=rows, freq="min")
    table["id"] = [f"R{row}" for row in range(rows)]
    table["load"] = np.where(latent[:, 0] > 0, "high", "low")
    table["line"] = rng.choice(["north", "south", "east"], rows)
    return table
