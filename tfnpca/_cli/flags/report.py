"""`report FILE`: reads a file, fits a model, and writes the page that explains it."""

import argparse
from pathlib import Path

from tfnpca._cli.console import Parser, whole_number
from tfnpca._cli.flags.reading import FILE_HELP, add_column_flags, add_reading_flags, short_name
from tfnpca._core.errors import InputError
from tfnpca._core.files import check_replaceable


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="FILE", help=FILE_HELP)
    add(
        "--output",
        type=Path,
        help="an .html file, which is replaced (default: reports/<name>.html)",
    )
    add_column_flags(parser.add_argument_group("data").add_argument)
    add_reading_flags(parser)
    add = parser.add_argument_group("model").add_argument
    add("--components", type=whole_number(1), help="how many to train for (default: 2)")
    add("--neighbors", type=whole_number(1), metavar="N", help="keep them together, for a map")
    add("--seed", type=whole_number(0), default=0)
    add("--steps", type=whole_number(0), help="0 gives linear PCA (default: by the data's size)")
    # As `train` would have these. All the rows are fitted, since no test needs any.
    parser.set_defaults(dataset=None, test_share=0.0, recipe="default")


def run(args: argparse.Namespace) -> None:
    if not args.data.exists():
        raise InputError(f"There is no file or folder at {args.data}.")
    output = args.output or Path("reports", f"{short_name(args.data)}.html")
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(f"--output must be a file ending in .html, got {output}.")
    check_replaceable(output)
    from tfnpca._cli.jobs.report import write_file_report  # --help must not wait for scikit-learn

    print(f"Wrote {write_file_report(args, output)}")
