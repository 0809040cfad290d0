"""The flags of `report`."""

import argparse
from pathlib import Path

from tfnpca._cli.flags.reading import (
    FILE_HELP,
    add_column_flags,
    add_reading_flags,
    check_exists,
    short_name,
)
from tfnpca._cli.flags.train import add_component_flags, add_seed_and_steps_flags
from tfnpca._core.errors import InputError
from tfnpca._core.files import check_replaceable


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="FILE", help=FILE_HELP)
    parser.add_argument(
        "--output",
        type=Path,
        metavar="PAGE",
        help="the .html file to write or replace (default: reports/<name>.html)",
    )
    add_column_flags(parser)
    add_reading_flags(parser)
    group = parser.add_argument_group("model")
    add_component_flags(group, "how many leading components to train for (default: 2)")
    add_seed_and_steps_flags(group)
    # The data is read as `train` reads it with these flags. A report needs no test rows.
    parser.set_defaults(dataset=None, test_share=0.0, model="neural-pca", recipe="default")


def resolve(args: argparse.Namespace) -> None:
    check_exists(args.data)
    args.output = args.output or Path("reports", f"{short_name(args.data)}.html")
    if args.output.suffix.lower() not in (".html", ".htm") or args.output.is_dir():
        raise InputError(f"--output must be a file ending in .html, got {args.output}.")
    check_replaceable(args.output)
