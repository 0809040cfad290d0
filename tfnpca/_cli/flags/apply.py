"""`encode|decode|score|impute|sample`: applies a saved model to files."""

import argparse
from pathlib import Path

from tfnpca._cli.console import Parser, name_list, start_tensorflow, whole_number
from tfnpca._cli.flags.reading import add_reading_flags
from tfnpca._core.errors import InputError


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL_DIR")
    kinds = "a .csv, .tsv, .txt, .parquet, .xlsx, .npy or .npz file, or a folder for images"
    add("--output", type=Path, required=True, help=kinds)
    add("--overwrite", action="store_true", help="replace an existing output file")
    if command in ("encode", "decode"):
        add("--components", type=whole_number(1), help="how many leading components to use")
    if command == "score":
        add("--explain", action="store_true", help="add the p-value, and the columns most to blame")
    if command == "sample":
        add("--count", type=whole_number(1), default=100, help="default: 100")
        add("--seed", type=whole_number(0), default=0)
        add("--temperature", type=float, default=1.0, help="below 1 gives more typical rows")
        valid = "keep to each column's range, grid and share of zeros (the default for a table)"
        add("--snap", action=argparse.BooleanOptionalAction, help=valid)
        fixed = "fix a cell in every row; repeat it, or put commas between, for several"
        add("--given", action="append", default=[], metavar="COLUMN=VALUE", help=fixed)
        return
    add("input", type=Path, metavar="INPUT", help="any file or folder that training reads")
    if command != "impute":  # which keeps them all
        add(
            "--keep-columns", type=name_list, default=(), help="copied to the output, such as an ID"
        )
    add("--drop-columns", type=name_list, default=(), help="for a file without column names")
    add_reading_flags(parser)


def run(args: argparse.Namespace) -> None:
    from tfnpca._cli.jobs.apply import apply
    from tfnpca._estimators.loading import restore
    from tfnpca._io.writers import check_output
    from tfnpca._saving.description import read_saved, runs_on_numpy

    manifest, arrays = read_saved(args.model)
    if manifest["kind"] == "autoencoder" and args.command in ("score", "impute", "sample"):
        raise InputError(f"An autoencoder has no density, so it cannot {args.command}.")
    images = args.command in ("decode", "sample") and len(manifest["shape"]) == 3
    inputs = [args.model / name for name in manifest["files"]]
    if args.command != "sample":  # of the outputs, a table's folder reads only Parquet back
        parts = args.output.suffix.lower() == ".parquet" and len(manifest["shape"]) == 1
        inputs += [args.input] if parts or not args.input.is_dir() else []
    check_output(args.output, images=images, overwrite=args.overwrite, inputs=inputs)
    if not runs_on_numpy(manifest):
        start_tensorflow()
    apply(args, restore(args.model, manifest, arrays), manifest)
