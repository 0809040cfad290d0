"""The table of commands, and the function that parses the flags and runs one of them."""

import argparse
import signal
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from tfnpca._cli.flags import apply, evaluate, export, report, reproduce, train
from tfnpca._core import deferred
from tfnpca._core.errors import InputError, TrainingError, note

# These are for the user to mend, so they get one line and no traceback.
_USER_ERRORS = (InputError, TrainingError, deferred.MissingPackage, OSError)


class Command(NamedTuple):
    """One command of `tfnpca`.

    Attributes:
        summary: A sentence for `--help`.
        job: The module in `jobs` that has a function of the command's name. That function takes
            the parsed flags, and returns the exit status or None.
        add_flags: Adds the command's flags to a parser.
        resolve: Sets the defaults that depend on other flags, and refuses flags that do not go
            together. It runs before the job is imported, so a mistake is reported at once.
    """

    summary: str
    job: str
    add_flags: Callable[[argparse.ArgumentParser], None]
    resolve: Callable[[argparse.Namespace], None] | None = None


COMMANDS = {
    "train": Command("Train a model, and save it.", "train", train.add_flags, train.resolve),
    "report": Command(
        "Fit a file, and write one page that explains it.",
        "report",
        report.add_flags,
        report.resolve,
    ),
    "evaluate": Command(
        "Compare saved models with linear PCA, and probe their components.",
        "evaluate",
        evaluate.add_flags,
        evaluate.resolve,
    ),
    "reproduce": Command(
        "Train and compare the models of a published experiment, skipping finished runs.",
        "reproduce",
        reproduce.add_flags,
        reproduce.resolve,
    ),
    "encode": Command("Turn rows into their leading components.", "apply", apply.add_encode_flags),
    "decode": Command("Turn leading components back into rows.", "apply", apply.add_decode_flags),
    "score": Command("Give the log-density of each row, in nats.", "apply", apply.add_score_flags),
    "impute": Command(
        "Impute the missing values of a table, and leave the others as they are.",
        "apply",
        apply.add_impute_flags,
    ),
    "sample": Command("Draw new rows from the density.", "apply", apply.add_sample_flags),
    "export": Command(
        "Write one method of a saved model as an ONNX file.", "export", export.add_flags
    ),
}


class _Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def build_parser(prog: str = "tfnpca", only: str = "") -> argparse.ArgumentParser:
    """The parser of all the commands, or of the one that `only` names.

    It takes no abbreviated flags, since a new flag could break them.
    """
    if only:
        parser = _Parser(prog=prog, description=COMMANDS[only].summary, allow_abbrev=False)
        parser.set_defaults(command=only)
        COMMANDS[only].add_flags(parser)
        return parser

    description = "Nonlinear PCA that inverts exactly."
    parser = _Parser(prog=prog, description=description, allow_abbrev=False)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.summary, description=command.summary, allow_abbrev=False
        )
        command.add_flags(subparser)
    return parser


def main(argv: Sequence[str] | None = None, *, only: str = "", prog: str = "tfnpca") -> int:
    """Runs a command, and returns the exit status.

    Args:
        argv: The command and its flags. None takes those of the process.
        only: The name of a command. `argv` then holds just its flags.
        prog: What `--help` calls the program.
    """
    args = build_parser(prog, only).parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(args)
    except _USER_ERRORS as error:
        one_line = " ".join(str(error).split())
        note(f"error: {one_line}")
        return 1
    except KeyboardInterrupt:
        note("Interrupted.")
        return 128 + signal.SIGINT


def _run(args: argparse.Namespace) -> int:
    command = COMMANDS[args.command]
    if command.resolve is not None:
        command.resolve(args)
    module = deferred.load(f"tfnpca._cli.jobs.{command.job}", task=f"The {args.command} command")
    job = getattr(module, args.command)
    return job(args) or 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    note(f"warning: {message}")
