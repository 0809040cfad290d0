"""Reads the data for `train` and `report`, and says how it was read. It needs no TensorFlow."""

import argparse
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import scipy.sparse

from tfnpca._cli.flags.reading import reading_options
from tfnpca._cli.jobs.run_folder import FINGERPRINT, RunIdentity
from tfnpca._columns.roles import Profile, in_different_units
from tfnpca._core.errors import InputError, note
from tfnpca._io.dataset import Dataset
from tfnpca._io.settings import ReadSettings
from tfnpca._io.sources import open_file, open_named
from tfnpca._saving.legacy.reading import as_each_release_read
from tfnpca._saving.legacy.splits import with_each_split

# The table of columns, which should fit on a screen.
_MAX_LISTED_COLUMNS = 30
_NAME_WIDTH = 28
_RANGE_WIDTH = 40


def open_training_data(args: argparse.Namespace, resumed: RunIdentity) -> Dataset:
    """The data that the flags name.

    Args:
        args: The parsed flags.
        resumed: The identity of the run to resume, or an empty one. An earlier release may have
            read or split the data in another way, and its run then gets the same rows again.
    """
    dataset = _with_fingerprint(args, resumed.get(FINGERPRINT)) if resumed else None
    if dataset is None:
        dataset = _open(args)
    for line in [*dataset.data.notes, *column_lines(dataset.data.profiles), _sizes(dataset)]:
        note(line)
    return dataset


def has_missing_values(dataset: Dataset) -> bool:
    """Whether the reader has left any for the model to impute."""
    values = dataset.data.values
    if scipy.sparse.issparse(values):
        return bool(np.isnan(values.data).any())
    if dataset.source.get("reading", {}).get("missing") != "impute":
        return False
    return any(profile.missing for profile in dataset.data.profiles if profile.is_used)


def should_standardize(args: argparse.Namespace, dataset: Dataset, resumed: RunIdentity) -> bool:
    """As the user says or, failing that, as the run to resume did or the columns need."""
    if args.standardize is False and dataset.data.categories:
        note("--no-standardize is ignored: beside categories, numbers are always standardised.")
    if args.standardize is not None:
        return bool(args.standardize)
    if resumed.get(FINGERPRINT) == dataset.train.fingerprint and "standardize" in resumed:
        return bool(resumed["standardize"])
    data = dataset.data
    if not data.profiles or data.categories or args.recipe == "paper":  # these have their own rule
        return False
    if in_different_units(data.columns or [], dataset.train):
        note("The columns are in different units, so they are standardised (see --no-standardize).")
        return True
    return False


def _open(args: argparse.Namespace) -> Dataset:
    share = args.test_share
    if args.dataset:
        return open_named(args.dataset, args.data_dir, share=share, halve=args.halve_images)
    options = reading_options(args)
    options.setdefault("missing", "error" if args.model == "autoencoder" else "impute")
    return open_file(args.data, ReadSettings(**options), share=share)


def _with_fingerprint(args: argparse.Namespace, fingerprint: str | None) -> Dataset | None:
    for dataset in _as_each_release_reads(args):
        if dataset.train.fingerprint == fingerprint:
            return dataset
    return None


def _as_each_release_reads(args: argparse.Namespace) -> Iterator[Dataset]:
    """The data as this release, and then each earlier one, reads and splits it."""
    if args.dataset:
        yield from with_each_split(_open(args))
        return
    with suppress(InputError):
        yield _open(args)
    yield from as_each_release_read(args.data, reading_options(args), args.test_share)


def _sizes(dataset: Dataset) -> str:
    shape = dataset.train.shape
    size = f"{shape[0]:,} features" if len(shape) == 1 else "×".join(map(str, shape)) + " pixels"
    if dataset.data.classes:
        size += f", {len(dataset.data.classes):,} classes"
    return (
        f"{dataset.name}: {dataset.data.values.shape[0]:,} rows of {size}; "
        f"{len(dataset.train):,} to fit and {len(dataset.test):,} to test."
    )


def column_lines(profiles: list[Profile]) -> list[str]:
    """A table of the columns. Of too many, it has the unused and then the incomplete ones."""
    if not profiles:
        return []
    by_interest = sorted(
        range(len(profiles)), key=lambda j: (profiles[j].is_used, not profiles[j].missing)
    )
    listed = sorted(by_interest[:_MAX_LISTED_COLUMNS])
    rows = [("Column", "Role", "Used", "Range", "Missing")]
    rows += [_column_row(profiles[j]) for j in listed]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]

    lines = []
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  " + "  ".join(padded).rstrip())
    if len(profiles) > len(listed):
        lines.append(f"  and {len(profiles) - len(listed):,} more columns")
    return lines


def _column_row(profile: Profile) -> tuple[str, str, str, str, str]:
    return (
        _shortened(profile.name, _NAME_WIDTH),
        profile.role,
        "yes" if profile.is_used else "no",
        _shortened(profile.extent, _RANGE_WIDTH),
        f"{profile.missing:,}",
    )


def _shortened(text: str, width: int) -> str:
    """On one line, and without anything that a terminal would take as a command."""
    if len(text) > width:
        text = text[: width - 3] + "..."
    return "".join(character if character.isprintable() else " " for character in text)
