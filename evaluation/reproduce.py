"""`python -m evaluation.reproduce NAME`: reruns an experiment of the paper or of the article."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from tfnpca._console import Parser, run, start_tensorflow, whole_number

_EXPERIMENTS = {
    "two_spirals": "spirals",
    "fashion_mnist": "images",
    "mnist": "images",
    "autoencoder": "autoencoder",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="python -m evaluation.reproduce",
        description="Train an experiment's models and compare them. Finished runs are skipped.",
    )
    add = parser.add_argument
    add("experiment", choices=_EXPERIMENTS)
    add("--output", type=Path, help="for the models and the report (default: reports/<experiment>)")
    add("--data-dir", type=Path, help="a folder of idx files")
    add("--seeds", type=whole_number(1), help="runs of each model (default: 1 for images, else 5)")
    add("--budget", choices=("small", "paper"), default="small", help="for images (default: small)")
    add("--steps", type=whole_number(1), help="give every flow this many steps, for a quick look")
    args = parser.parse_args(argv)
    args.output = args.output or Path("reports", args.experiment)

    def command() -> None:
        start_tensorflow()
        from evaluation._page import write_report

        experiment = import_module(f"evaluation.experiments.{_EXPERIMENTS[args.experiment]}")
        print(f"Wrote {write_report(args.output, *experiment.run(args))}")

    return run(command)


if __name__ == "__main__":
    sys.exit(main())
