"""The table of commands. Each module has `add_flags(parser, command)` and `run(args)`."""

import warnings
from collections.abc import Sequence

from tfnpca._cli.console import Parser
from tfnpca._cli.flags import apply, evaluate, export, report, reproduce, train
from tfnpca._core.deferred import MissingPackage
from tfnpca._core.errors import InputError, TrainingError, note

_COMMANDS = {
    "train": (train, "Train and export a model."),
    "report": (report, "Fit a file, and write one page that explains it."),
    "evaluate": (evaluate, "Report on saved models, with probes of their components."),
    "reproduce": (reproduce, "Train and compare an experiment's models, skipping finished runs."),
    "encode": (apply, "Turn rows into their leading components."),
    "decode": (apply, "Turn leading components back into rows."),
    "score": (apply, "Give the log-density of each row, in nats."),
    "impute": (apply, "Fill the missing cells of a table, and leave the others as they are."),
    "sample": (apply, "Draw new rows from the density."),
    "export": (export, "Write one method of a saved model as an ONNX file."),
}


def main(argv: Sequence[str] | None = None, *, only: str = "", prog: str = "tfnpca") -> int:
    """The exit status. With `only`, `argv` holds the flags of that one command."""
    if only:
        parser = Parser(prog=prog, description=_COMMANDS[only][1])
        parser.set_defaults(command=only)
        _COMMANDS[only][0].add_flags(parser, only)
    else:
        parser = Parser(prog=prog, description="Nonlinear PCA that inverts exactly.")
        commands = parser.add_subparsers(dest="command", required=True)
        for name, (module, meaning) in _COMMANDS.items():
            module.add_flags(commands.add_parser(name, help=meaning, description=meaning), name)
    args = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            return _COMMANDS[args.command][0].run(args) or 0
    except (InputError, TrainingError, MissingPackage, OSError) as error:  # the user can mend these
        note(f"error: {' '.join(str(error).split())}")
        return 1
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
