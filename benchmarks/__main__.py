"""Runs the suite that the command line names."""

import warnings
from importlib import import_module

from benchmarks.flags import SUITES, make_parser
from benchmarks.peers import require
from tfnpca._cli.console import start_tensorflow
from tfnpca._core.errors import InputError


def main() -> None:
    args = make_parser().parse_args()
    suite = SUITES[args.suite]
    require(args.suite, suite.peers)
    if "torch" in suite.peers:
        import_module("torch")  # after TensorFlow, it can crash on their two copies of LLVM
    if suite.starts_tensorflow:
        start_tensorflow()
    # Only now, so that `--help` is quick and a suite needs no package but its own.
    module = import_module(f"benchmarks.suites.{args.suite}")
    warnings.simplefilter("ignore")
    try:
        module.run(args)
    except (InputError, FileNotFoundError) as error:
        raise SystemExit(f"error: {error}") from error


if __name__ == "__main__":
    main()
