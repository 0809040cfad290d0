"""The suites and their flags. It imports no suite, so `--help` needs none of their packages."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tfnpca._cli.flags.values import name_list, whole_number

TABLE_BASELINES = ("KernelPCA", "autoencoder")
IMAGE_SETS = ("fashion_mnist", "mnist")
SERVING_TABLES = ("digits", "swiss_roll")
SCALE_FORMATS = ("npy", "parquet")
WIDE_CASES = ("linear", "5,000", "default", "100,000", "sparse")
SPEED_CASES = (
    "tabular_step",
    "image_step",
    "ffjord_step",
    "sample",
    "encode",
    "encode_257",
    "encode_33",
    "encode_1",
)

_count = whole_number(1)


def _integers(text: str) -> tuple[int, ...]:
    return tuple(int(item) for item in name_list(text))


def _one_of(choices: tuple[str, ...]) -> Callable[[str], str]:
    def parse(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"{name!r} is none of {' '.join(choices)}")
        return name

    return parse


def _some_of(choices: tuple[str, ...]) -> Callable[[str], tuple[str, ...]]:
    return lambda text: tuple(map(_one_of(choices), name_list(text)))


def _add_choices(parser: argparse.ArgumentParser, flag: str, choices: tuple[str, ...]) -> None:
    """A flag that takes some of `choices`, separated by commas. The default is all of them."""
    parser.add_argument(
        flag, type=_some_of(choices), default=choices, help=f"some of {','.join(choices)}"
    )


def _add_tables(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables",
        nargs="+",
        help="a name from scikit-learn, such as digits or swiss_roll, or a file whose last column "
        "is a label. A file may have --label-column and --drop-columns, all in one quoted "
        "argument. Rows with a missing value are dropped",
    )


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="of the split")


def _add_seed_count(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=_count, default=1, help="how many, from 0")


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, help="a JSON file for every figure")


def _tables(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    parser.add_argument("--raw", action="store_true", help="do not standardise the columns")
    parser.add_argument("--seeds", type=_integers, default=(0,), help="of the splits, as in 0,1,2")
    parser.add_argument("--larger-k", type=_count, help="default: a third of the columns, 3 to 8")
    _add_choices(parser, "--baselines", TABLE_BASELINES)
    _add_output(parser)
    parser.add_argument("--picture", type=Path, help="an image file for the results at k = 2")


def _every_k(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    _add_seed(parser)


def _fit_time(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    parser.add_argument("--earlier", type=Path, help="a checkout of another release, to time too")
    parser.add_argument("--umap", action="store_true", help="time UMAP too")


def _samples(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    _add_seed_count(parser)


def _anomalies(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        type=Path,
        nargs="+",
        help="npz files with the arrays train (of normal rows only), test and is_anomaly",
    )
    _add_seed_count(parser)
    parser.add_argument("--steps", type=int, help="1 gives the same density, sooner")


def _alarms(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plant",
        type=Path,
        help="a folder of runs of the Tennessee Eastman process: d00.dat.gz to fit on, the later "
        "normal run d00_te.dat.gz, and others in which a fault starts at row 160",
    )
    parser.add_argument("--seeds", type=_count, help="how many (default: 2 to 20, by the case)")
    parser.add_argument(
        "--rows",
        type=_integers,
        default=(500, 5000, 50_000, 500_000),
        help="the sizes of the tables of independent rows",
    )


def _cells(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task",
        choices=("impute", "contributions"),
        help="impute hidden cells, or find a biased cell by its contribution",
    )
    _add_tables(parser)
    _add_seed(parser)


def _wide(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases",
        nargs="*",
        type=_one_of(WIDE_CASES),
        default=WIDE_CASES,
        help=f"some of {' '.join(WIDE_CASES)}",
    )


def _serving(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tables", nargs="+", choices=SERVING_TABLES, default=SERVING_TABLES)
    parser.add_argument("--rows", type=_count, default=1_000_000, help="of the large input")
    parser.add_argument("--repeats", type=_count, default=3, help="the best one counts")
    parser.add_argument("--steps", type=int, help="of the fit, which is not timed")


def _exported(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="the folder of a model of Fashion-MNIST")
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="a folder of idx files (default: where Debian's dataset-fashion-mnist puts them)",
    )
    parser.add_argument("--picture", type=Path, help="an image file for the first 60 samples")


def _speed(parser: argparse.ArgumentParser) -> None:
    _add_output(parser)
    _add_choices(parser, "--cases", SPEED_CASES)
    parser.add_argument("--rounds", type=_count, default=7, help="the median counts")
    parser.add_argument("--threads", type=_count, default=os.cpu_count() or 1)
    parser.add_argument(
        "--torch-compile",
        type=_some_of(SPEED_CASES),
        default=("tabular_step", "encode", "sample"),
        help="the cases whose peers also run under torch.compile, which takes minutes for each "
        "(default: tabular_step,encode,sample)",
    )


def _scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=_integers, default=(100_000, 1_000_000), help="the sizes")
    _add_choices(parser, "--formats", SCALE_FORMATS)


def _components(parser: argparse.ArgumentParser) -> None:
    _add_output(parser)
    _add_choices(parser, "--data", IMAGE_SETS)
    parser.add_argument("--mnist-dir", type=Path, help="a folder of idx files (default: TFDS)")
    parser.add_argument("--rows", type=_count, default=10_000, help="the most to fit, and to test")
    parser.add_argument("--image-steps", type=int, help="default: by the number of images")


def _quality(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        help="folders of idx files, of which the last 10,000 images are used, and tables as for "
        "the suite of that name. A table is left out unless it has classes",
    )
    _add_seed(parser)
    _add_output(parser)
    parser.add_argument(
        "--picture", type=Path, help="an image file for the first data set, which must be images"
    )


def _reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=_count, default=80, help="of each file")
    parser.add_argument("--repeats", type=_count, default=3, help="the best one counts")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=_count, default=500_000, help="of the file")


class Suite(NamedTuple):
    """What the command needs to know of a suite before it imports it.

    Attributes:
        summary: What it measures.
        add_flags: Adds its flags to its parser.
        peers: The modules that it needs beyond tfnpca's dependencies.
        starts_tensorflow: Whether TensorFlow starts first, as in tfnpca's commands. It need not for
            a suite that measures other processes.
    """

    summary: str
    add_flags: Callable[[argparse.ArgumentParser], None]
    peers: tuple[str, ...] = ()
    starts_tensorflow: bool = True


SUITES = {
    "tables": Suite("error and probes on tables, beside KernelPCA and an autoencoder", _tables),
    "every_k": Suite("error over PCA's at every number of components", _every_k),
    "fit_time": Suite("time and memory of a whole fit", _fit_time, starts_tensorflow=False),
    "samples": Suite("how well a classifier tells samples from real rows", _samples, ("arfpy",)),
    "anomalies": Suite("AUROC of the density as an anomaly score", _anomalies),
    "alarms": Suite("the share of later, normal rows that p-values flag", _alarms),
    "cells": Suite("imputation and contributions, beside the usual methods", _cells),
    "wide": Suite("fits of wide and sparse tables", _wide, starts_tensorflow=False),
    "serving": Suite("time and memory to apply a fitted model", _serving, starts_tensorflow=False),
    "exported": Suite("a Fashion-MNIST SavedModel's error, density and samples", _exported),
    "speed": Suite(
        "time of the flows, beside PyTorch's libraries and plain TFP",
        _speed,
        ("torch", "nflows", "zuko", "torchdiffeq"),
    ),
    "scale": Suite("memory of the commands as the rows grow", _scale, starts_tensorflow=False),
    "components": Suite("error and probes on images, beside other methods", _components, ("umap",)),
    "quality": Suite("maps of new rows, beside UMAP's", _quality, ("umap",)),
    "reading": Suite("time and memory to read a CSV file", _reading, starts_tensorflow=False),
    "report": Suite("time to write the report on a large file", _report, starts_tensorflow=False),
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures the figures that the docs quote, and prints them as Markdown.",
    )
    subparsers = parser.add_subparsers(dest="suite", metavar="SUITE", required=True)
    for name, suite in SUITES.items():
        description = f"Measures {suite.summary}."
        suite.add_flags(subparsers.add_parser(name, help=suite.summary, description=description))
    return parser
