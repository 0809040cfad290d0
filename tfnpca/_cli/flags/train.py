"""`train`: trains a model and exports it as a SavedModel."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from tfnpca._cli.console import Parser, positive, start_tensorflow, whole_number
from tfnpca._cli.flags.reading import (
    FILE_FLAGS,
    FILE_HELP,
    add_column_flags,
    add_reading_flags,
    short_name,
)
from tfnpca._components.settings import FLOWS, RECIPES, FitSettings
from tfnpca._core.errors import InputError
from tfnpca._training.variants import VARIANTS

_FLOW_ONLY = (
    "flow",
    "steps",
    "learning_rate",
    "post_pca",
    "replicas",
    "budget",
    "neighbors",
    "categorical",
)


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to below 1, got {text!r}")
    return float(text)


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="the same as --data")
    add("--dataset", help="fashion_mnist, mnist, digits, two_spirals, or a TFDS image data set")
    add("--data", type=Path, help=FILE_HELP)
    add = parser.add_argument_group("data").add_argument
    add("--data-dir", type=Path, help="a folder of idx files, or a TFDS folder, for --dataset")
    add_column_flags(add)
    add("--test-share", type=_share, default=0.2, help="held out, if the data has no test split")
    add("--halve-images", action="store_true", help="average 2×2 pixels of a --dataset")
    add_reading_flags(parser)
    add = parser.add_argument_group("model").add_argument
    add("--model", choices=("neural-pca", "autoencoder"), default="neural-pca")
    add("--recipe", choices=RECIPES, default="default")
    add("--variant", choices=VARIANTS, default="neural-pca", help="others need --recipe=paper")
    add("--flow", choices=FLOWS, help="default: auto, the recipe's own")
    add("--budget", choices=("small", "paper"), help="for the paper's images (default: paper)")
    add("--components", type=whole_number(1), help="the number of components that you will keep")
    add("--neighbors", type=whole_number(1), metavar="N", help="keep them together, for a map")
    add("--post-pca", action="store_true", help="finish a paper variant with PCA of its codes")
    add = parser.add_argument_group("training").add_argument
    add("--seed", type=whole_number(0), default=0)
    add("--steps", type=whole_number(0), help="0 gives linear PCA (default: by the data's size)")
    add("--batch-size", type=whole_number(1), help="over all replicas")
    add("--learning-rate", type=positive)
    add("--replicas", type=whole_number(1), help="logical CPU devices (default: every GPU, or 1)")
    add = parser.add_argument_group("output").add_argument
    add("--output", type=Path, help="the model's folder (default: saved_models/<name>)")
    add("--resume", action="store_true", help="go on from the last checkpoint, if there is one")
    add("--overwrite", action="store_true", help="replace an existing model")


def _check(args: argparse.Namespace) -> None:
    """What can be refused without waiting for TensorFlow."""
    if args.data and not args.data.exists():
        raise InputError(f"There is no file or folder at {args.data}.")
    for_files = ("label_column", "drop_columns", "use_columns", *FILE_FLAGS)
    rules = [
        (args.dataset, for_files, "--data"),
        (args.data, ("data_dir", "halve_images"), "--dataset"),
        (args.recipe != "paper", ("post_pca", "budget"), "--recipe=paper"),
        (args.model == "autoencoder", _FLOW_ONLY, "--model=neural-pca"),
    ]
    for applies, names, needed in rules:
        for name in names:
            value = getattr(args, name)
            if applies and value is not None and value is not False and value != ():
                raise InputError(f"--{name.replace('_', '-')} goes only with {needed}.")
    if args.model == "autoencoder" and args.recipe != "default":
        raise InputError("--recipe goes only with --model=neural-pca.")
    if args.model == "autoencoder" and args.missing == "impute":
        raise InputError("--missing=impute goes only with --model=neural-pca.")
    if args.model == "autoencoder" and not args.components:
        raise InputError("--model=autoencoder needs --components=K.")


def _request(args: argparse.Namespace) -> FitSettings:
    spirals = args.recipe == "paper" and args.dataset == "two_spirals"
    given = {name: value for name, value in vars(args).items() if name in vars(FitSettings())}
    given |= {"flow": args.flow or "auto", "spirals": spirals}
    if args.recipe == "paper" and given["flow"] == "auto":
        given["flow"] = "ffjord" if spirals else "spline"
    given["budget"] = args.budget or "paper"
    return FitSettings(**given)


def default_output(args: argparse.Namespace) -> Path:
    """The data's name, and whatever else is not the default."""
    name = re.sub("[/:]", "-", args.dataset) if args.dataset else short_name(args.data)
    parts = args.model, args.recipe, args.variant, f"seed{args.seed}"
    extras = [part for part in parts if part not in ("neural-pca", "default", "seed0")]
    return Path("saved_models", "-".join([name, *extras]))


def run(args: argparse.Namespace) -> int:
    from tfnpca._cli.jobs.run_folder import RunFolder

    args.data = args.data or args.file
    settings = _request(args)
    _check(args)
    output = args.output or default_output(args)
    with RunFolder(output, resume=args.resume, overwrite=args.overwrite) as folder:
        from tfnpca._cli.jobs.training_data import open_training_data, should_standardize

        begun = folder.begun()
        dataset = open_training_data(args, begun)
        args.standardize = should_standardize(args, dataset, begun)
        start_tensorflow()
        from tfnpca._cli.jobs.fit import train

        return train(args, replace(settings, standardize=args.standardize), folder, dataset)
