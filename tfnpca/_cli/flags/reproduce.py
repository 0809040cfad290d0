"""`reproduce NAME`: reruns an experiment of the paper or of the article."""

import argparse
from importlib import import_module
from pathlib import Path

from tfnpca._cli.console import Parser, start_tensorflow, whole_number

_EXPERIMENTS = {"two_spirals": "spirals", "autoencoder": "autoencoder"}
_EXPERIMENTS |= dict.fromkeys(("fashion_mnist", "mnist"), "images")


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_argument
    add("experiment", choices=_EXPERIMENTS)
    add("--output", type=Path, help="for the models and the report (default: reports/<experiment>)")
    add("--data-dir", type=Path, help="a folder of idx files")
    add("--seeds", type=whole_number(1), help="runs of each model (default: 1 for images, else 5)")
    add("--budget", choices=("small", "paper"), default="small", help="for images (default: small)")
    add("--steps", type=whole_number(1), help="give every flow this many steps, for a quick look")


def run(args: argparse.Namespace) -> None:
    args.output = args.output or Path("reports", args.experiment)
    start_tensorflow()
    from tfnpca._evaluation.page import write_report

    experiment = import_module(f"tfnpca._evaluation.experiments.{_EXPERIMENTS[args.experiment]}")
    print(f"Wrote {write_report(args.output, *experiment.run(args))}")
