"""The flags of `reproduce`."""

import argparse
from pathlib import Path

from tfnpca._cli.flags.values import whole_number


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiment",
        choices=("two_spirals", "autoencoder", "fashion_mnist", "mnist"),
        help="two_spirals is Figure 2 of Li and Hooi (2022), and fashion_mnist and mnist are their "
        "Figure 3; autoencoder compares the linear autoencoder's constraints with exact PCA",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FOLDER",
        help="where to write the models and the report (default: reports/<experiment>)",
    )
    parser.add_argument(
        "--data-dir", type=Path, metavar="FOLDER", help="a folder with the images as idx files"
    )
    parser.add_argument(
        "--seeds",
        type=whole_number(1),
        metavar="N",
        help="how many times to train each model (default: 1 for images, and otherwise 5)",
    )
    parser.add_argument(
        "--budget",
        choices=("small", "paper"),
        default="small",
        help="for images: a small flow on halved images, or the paper's sizes (default: small)",
    )
    parser.add_argument(
        "--steps",
        type=whole_number(1),
        metavar="N",
        help="train every flow for N steps, for a quick look",
    )


def resolve(args: argparse.Namespace) -> None:
    args.output = args.output or Path("reports", args.experiment)
