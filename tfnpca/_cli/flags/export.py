"""`export`: writes one method of a saved model as an ONNX file."""

import argparse
from pathlib import Path

from tfnpca._cli.console import Parser
from tfnpca._core.errors import InputError


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL_DIR")
    add("--output", type=Path, required=True, help="an .onnx file")
    methods = ("transform", "inverse_transform", "score_samples", "p_values")
    add("--method", choices=methods, default="transform", help="default: transform")
    add("--overwrite", action="store_true", help="replace an existing output file")


def run(args: argparse.Namespace) -> None:
    from tfnpca._estimators.loading import restore
    from tfnpca._saving.description import read_saved, runs_on_numpy

    manifest, arrays = read_saved(args.model)
    if args.output.suffix != ".onnx":
        raise InputError(f"--output must be a file ending in .onnx, got {args.output}.")
    if args.output.exists() and not args.overwrite:
        raise InputError(f"{args.output} exists. Use --overwrite to replace it.")
    if not runs_on_numpy(manifest):
        raise InputError(f"The flow of {args.model} runs only on TensorFlow. Serve its SavedModel.")
    restore(args.model, manifest, arrays).export_onnx(args.output, method=args.method)
    print(f"Wrote {args.method} to {args.output}")
