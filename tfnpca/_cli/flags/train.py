"""The flags of `train`, and the settings of the fit that they ask for."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from tfnpca._cli.flags.reading import (
    FILE_FLAGS,
    FILE_HELP,
    add_column_flags,
    add_reading_flags,
    check_exists,
    short_name,
)
from tfnpca._cli.flags.values import positive, share, whole_number
from tfnpca._components.settings import FLOWS, RECIPES, FitSettings
from tfnpca._core.errors import InputError
from tfnpca._training.variants import VARIANTS

_DATASET_FLAGS = ("data_dir", "halve_images")
_PAPER_FLAGS = ("post_pca", "budget")
_NEURAL_PCA_FLAGS = (
    "flow",
    "steps",
    "learning_rate",
    "post_pca",
    "replicas",
    "budget",
    "neighbors",
    "categorical",
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    _add_data_flags(parser)
    add_column_flags(parser)
    add_reading_flags(parser)
    _add_model_flags(parser)
    _add_training_flags(parser)
    _add_output_flags(parser)


def _add_data_flags(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", type=Path, metavar="FILE", help=FILE_HELP)
    source.add_argument(
        "--dataset",
        metavar="NAME",
        help="a named data set: fashion_mnist, mnist, digits, two_spirals, or a TFDS data set of "
        "images",
    )
    source.add_argument("--data", type=Path, metavar="FILE", help="the same as FILE")

    group = parser.add_argument_group("data")
    group.add_argument(
        "--data-dir",
        type=Path,
        metavar="FOLDER",
        help="where the --dataset is: a folder of idx files, or a TFDS folder",
    )
    group.add_argument(
        "--test-share",
        type=share,
        default=0.2,
        metavar="SHARE",
        help="the share of the rows to hold out for testing, if the data has no test split "
        "(default: 0.2)",
    )
    group.add_argument(
        "--halve-images",
        action="store_true",
        help="halve the height and width of a --dataset, by averaging 2×2 pixels",
    )


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model",
        choices=("neural-pca", "autoencoder"),
        default="neural-pca",
        help="nonlinear PCA, or the linear autoencoder that learns PCA (default: neural-pca)",
    )
    group.add_argument(
        "--recipe",
        choices=RECIPES,
        default="default",
        help="default trains for the reconstruction error of the leading components; paper trains "
        "for likelihood alone, as Li and Hooi (2022) do",
    )
    group.add_argument(
        "--variant",
        choices=VARIANTS,
        default="neural-pca",
        help="the paper's model, or with --recipe=paper one of its ablations (default: neural-pca)",
    )
    group.add_argument(
        "--flow",
        choices=FLOWS,
        help="the invertible network; ffjord is for tables only (default: auto, the recipe's own)",
    )
    group.add_argument(
        "--budget",
        choices=("small", "paper"),
        help="with --recipe=paper, the size of an image model and of its training (default: paper)",
    )
    add_component_flags(group, "how many leading components you will keep")
    group.add_argument(
        "--post-pca",
        action="store_true",
        help="with --recipe=paper, rotate the trained model's codes by their own PCA",
    )


def add_component_flags(group: argparse._ArgumentGroup, components_help: str) -> None:
    group.add_argument("--components", type=whole_number(1), metavar="K", help=components_help)
    group.add_argument(
        "--neighbors",
        type=whole_number(1),
        metavar="N",
        help="keep each row's N nearest neighbours near it in the leading components, for a map",
    )


def add_seed_and_steps_flags(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="seeds the fit (default: 0)"
    )
    group.add_argument(
        "--steps",
        type=whole_number(0),
        metavar="N",
        help="the number of training steps; 0 gives linear PCA (default: by the data's size)",
    )


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("training")
    add_seed_and_steps_flags(group)
    group.add_argument(
        "--batch-size",
        type=whole_number(1),
        metavar="N",
        help="the rows in each step, over all replicas (default: the recipe's own)",
    )
    group.add_argument(
        "--learning-rate",
        type=positive,
        metavar="RATE",
        help="the peak learning rate (default: the recipe's own)",
    )
    group.add_argument(
        "--replicas",
        type=whole_number(1),
        metavar="N",
        help="train on N logical CPU devices (default: on every GPU, or else on the CPU as one)",
    )


def _add_output_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--output",
        type=Path,
        metavar="MODEL_DIR",
        help="the folder to save the model in (default: saved_models/<name>)",
    )
    group.add_argument(
        "--resume", action="store_true", help="go on from the last checkpoint, if there is one"
    )
    group.add_argument(
        "--overwrite", action="store_true", help="replace an existing model or unfinished run"
    )


def resolve(args: argparse.Namespace) -> None:
    args.data = args.data or args.file
    if args.data:
        check_exists(args.data)
        _refuse(args, _DATASET_FLAGS, needed="--dataset")
    else:
        _refuse(args, FILE_FLAGS, needed="--data")
    if args.recipe != "paper":
        _refuse(args, _PAPER_FLAGS, needed="--recipe=paper")
    if args.model == "autoencoder":
        _check_autoencoder(args)
    args.output = args.output or _default_output(args)


def _refuse(args: argparse.Namespace, flags: Sequence[str], needed: str) -> None:
    """Raises if any of the `flags` was given. They go only with the flag that is `needed`."""
    for name in flags:
        value = getattr(args, name)
        is_given = value is not None and value is not False and value != ()  # 0 counts as given
        if is_given:
            raise InputError(f"--{name.replace('_', '-')} goes only with {needed}.")


def _check_autoencoder(args: argparse.Namespace) -> None:
    _refuse(args, _NEURAL_PCA_FLAGS, needed="--model=neural-pca")
    if args.recipe != "default":
        raise InputError("--recipe goes only with --model=neural-pca.")
    if args.missing == "impute":
        raise InputError("--missing=impute goes only with --model=neural-pca.")
    if not args.components:
        raise InputError("--model=autoencoder needs --components=K.")


def _default_output(args: argparse.Namespace) -> Path:
    """The data's name, and whatever else is not the default."""
    name = re.sub("[/:]", "-", args.dataset) if args.dataset else short_name(args.data)
    choices = (args.model, args.recipe, args.variant, f"seed{args.seed}")
    unusual = [choice for choice in choices if choice not in ("neural-pca", "default", "seed0")]
    return Path("saved_models", "-".join([name, *unusual]))


def fit_settings(args: argparse.Namespace) -> FitSettings:
    """What the flags ask for. Whether to standardise is settled later, when the data is read."""
    is_paper = args.recipe == "paper"
    spirals = is_paper and args.dataset == "two_spirals"
    flow = args.flow or "auto"
    if is_paper and flow == "auto":
        flow = "ffjord" if spirals else "spline"
    return FitSettings(
        recipe=args.recipe,
        variant=args.variant,
        flow=flow,
        budget=args.budget or "paper",
        spirals=spirals,
        seed=args.seed,
        components=args.components,
        steps=args.steps,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        post_pca=args.post_pca,
        neighbors=args.neighbors,
    )
