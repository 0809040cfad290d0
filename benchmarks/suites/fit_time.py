"""Times whole fits, each in a new process with its imports, in turns with the peers.

The rows are each table's training rows. A second fit follows in the same process, but for an
earlier release.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import load_table
from benchmarks.peers import require
from benchmarks.printing import MarkdownTable
from benchmarks.timing import CHECKOUT, run_script

_OUR_FITS = {
    "Plain": "from tfnpca import NeuralPCA; model = NeuralPCA(2, random_state=0)",
    "A map": "from tfnpca import NeuralPCA; model = NeuralPCA(2, n_neighbors=10, random_state=0)",
}
_UMAP_FIT = "from umap import UMAP; model = UMAP(random_state=0)"
_SCRIPT = """
start = time.perf_counter()
import numpy
{make_model}
x = numpy.load("rows.npy")
model.fit(x)
figures = dict(first_seconds=time.perf_counter() - start, peak_gb=peak_bytes() / 2**30)
if {fits_again}:
    start = time.perf_counter()
    model.fit(x)
    figures["second_seconds"] = time.perf_counter() - start
"""
_HEADINGS = ("First, with its imports", "Second", "Peak memory")


class Cost(NamedTuple):
    first_seconds: float
    peak_gb: float
    second_seconds: float = np.nan

    def cells(self) -> tuple[str, str, str]:
        second = "" if np.isnan(self.second_seconds) else f"{self.second_seconds:.1f} s"
        return f"{self.first_seconds:.1f} s", second, f"{self.peak_gb:.2f} GB"


class Contender(NamedTuple):
    """The code that makes a model, and the checkout that it imports tfnpca from."""

    make_model: str
    checkout: Path = CHECKOUT
    fits_again: bool = True

    def measure(self, folder: Path) -> Cost:
        script = _SCRIPT.format(make_model=self.make_model, fits_again=self.fits_again)
        return Cost(**run_script(script, folder, self.checkout))


def run(args: argparse.Namespace) -> None:
    contenders = _contenders(args)
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    log = MarkdownTable("Table", "Fit", *_HEADINGS)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for index, source in enumerate(args.tables):
            table = load_table(source)
            np.save(folder / "rows.npy", table.split(seed=0).train)
            if args.umap and index == 0:  # untimed, so that its compiled code is cached on disk
                contenders["UMAP"].measure(folder)
            for name, contender in contenders.items():
                cost = contender.measure(folder)
                costs[name].append(cost)
                log.add(table.name, name, *cost.cells())

    medians = MarkdownTable("Median", *_HEADINGS)
    for name, of_tables in costs.items():
        medians.add(name, *Cost(*np.median(of_tables, axis=0)).cells())
    if args.earlier:
        ratios = MarkdownTable("Median over the earlier release's", "First fit", "Peak memory")
        for name in _OUR_FITS:
            ratio = Cost(*np.median(np.divide(costs[name], costs[f"{name}, earlier"]), axis=0))
            ratios.add_numbers(name, [ratio.first_seconds, ratio.peak_gb], ".2f")


def _contenders(args: argparse.Namespace) -> dict[str, Contender]:
    contenders = {name: Contender(code) for name, code in _OUR_FITS.items()}
    if args.umap:
        require("--umap", ["umap"])
        contenders["UMAP"] = Contender(_UMAP_FIT)
    if args.earlier:
        if not (args.earlier / "tfnpca").is_dir():  # or the installed one would be timed again
            raise SystemExit(f"error: {args.earlier} is no checkout: it has no folder tfnpca.")
        for name, code in _OUR_FITS.items():
            contenders[f"{name}, earlier"] = Contender(code, args.earlier, fits_again=False)
    return contenders
