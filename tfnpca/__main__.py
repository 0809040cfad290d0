"""`python -m tfnpca encode|decode|score|sample`: applies a saved model to files."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tfnpca._console import (
    Parser,
    add_reading_flags,
    name_list,
    run,
    start_tensorflow,
    whole_number,
)
from tfnpca._errors import InputError
from tfnpca._manifest import read_manifest

_COMMANDS = {
    "encode": "rows to their leading components",
    "decode": "leading components back to rows",
    "score": "the log-density of each row, in nats",
    "sample": "new rows from the density",
}


def _parser() -> Parser:
    parser = Parser(prog="python -m tfnpca", description="Apply a saved model to a file.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, meaning in _COMMANDS.items():
        command = commands.add_parser(name, help=meaning, description=f"{name}: {meaning}.")
        add = command.add_argument
        add("model", type=Path, metavar="MODEL_DIR")
        add(
            "--output",
            type=Path,
            required=True,
            help="a .csv, .tsv, .txt, .parquet, .xlsx, .npy or .npz file, or a folder for images",
        )
        add("--overwrite", action="store_true", help="replace an existing output file")
        if name in ("encode", "decode"):
            add("--components", type=whole_number(1), help="how many leading components to use")
        if name == "sample":
            add("--count", type=whole_number(1), default=100, help="default: 100")
            add("--seed", type=whole_number(0), default=0)
            continue
        add("input", type=Path, metavar="INPUT", help="any file or folder that training reads")
        add(
            "--keep-columns", type=name_list, default=(), help="copied to the output, such as an ID"
        )
        add("--drop-columns", type=name_list, default=(), help="for a file without column names")
        add_reading_flags(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)

    def command() -> None:
        from tfnpca._data.writers import check_output

        manifest = read_manifest(args.model)
        if manifest["kind"] == "autoencoder" and args.command in ("score", "sample"):
            raise InputError(f"An autoencoder has no density, so it cannot {args.command}.")
        images = args.command in ("decode", "sample") and len(manifest["shape"]) == 3
        check_output(args.output, images=images, overwrite=args.overwrite)
        start_tensorflow()
        from tfnpca._apply import apply

        apply(args, manifest)

    return run(command)


if __name__ == "__main__":
    sys.exit(main())
