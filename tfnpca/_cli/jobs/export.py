"""`export`: writes one method of a saved model as an ONNX file."""

import argparse

from tfnpca._core.errors import InputError
from tfnpca._estimators.loading import restore
from tfnpca._saving.description import read_saved, runs_on_numpy


def export(args: argparse.Namespace) -> None:
    manifest, arrays = read_saved(args.model)
    if args.output.suffix != ".onnx":
        raise InputError(f"--output must be a file ending in .onnx, got {args.output}.")
    if args.output.exists() and not args.overwrite:
        raise InputError(f"{args.output} exists. Use --overwrite to replace it.")
    if not runs_on_numpy(manifest):
        raise InputError(f"The flow of {args.model} runs only on TensorFlow. Serve its SavedModel.")
    estimator = restore(args.model, manifest, arrays)
    estimator.export_onnx(args.output, method=args.method)
    print(f"Wrote {args.method} to {args.output}")
