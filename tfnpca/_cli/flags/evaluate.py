"""The flags of `evaluate`."""

import argparse
from pathlib import Path

from tfnpca._cli.flags.reading import add_reading_flags, add_unnamed_columns_flag


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", type=Path, nargs="+", metavar="MODEL_DIR", help="the folders of saved models"
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FOLDER",
        help="where to write report.html and metrics.json (default: reports/<first model>)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help="the file or folder of data (default: the one that MODEL_DIR.run names)",
    )
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="FOLDER",
        help="the folder of a named data set, if it has moved since training",
    )
    parser.add_argument(
        "--label-column",
        metavar="COLUMN",
        help="the column of class labels for the probes, if training was not told of it",
    )
    add_unnamed_columns_flag(parser)
    add_reading_flags(parser)


def resolve(args: argparse.Namespace) -> None:
    args.output = args.output or Path("reports", args.models[0].resolve().name)
