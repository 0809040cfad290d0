"""Reads the data for `train`, and says how it was read. It does not import TensorFlow."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

from tfnpca._cli.flags.reading import reading_options
from tfnpca._columns.roles import Profile, in_different_units
from tfnpca._core.errors import InputError, note
from tfnpca._io.dataset import Dataset
from tfnpca._io.settings import ReadSettings
from tfnpca._io.sources import open_file, open_named
from tfnpca._saving.legacy.reading import open_as_released
from tfnpca._saving.legacy.splits import OLD_SPLITS, with_old_split

_SCREENFUL = 30  # lines, one for each column
_NAME_WIDTH = 28
_EXTENT_WIDTH = 40


def _open(args: argparse.Namespace) -> Dataset:
    if args.dataset:
        share = args.test_share
        return open_named(args.dataset, args.data_dir, share=share, halve=args.halve_images)
    can_impute = getattr(args, "model", None) != "autoencoder"
    options = reading_options(args)
    options.setdefault("missing", "impute" if can_impute else "error")
    return open_file(args.data, ReadSettings(**options), share=args.test_share)


def _readings(args: argparse.Namespace) -> Iterator[Dataset]:
    """The data as this release, and then each earlier one, reads and splits it."""
    if args.dataset:
        yield (dataset := _open(args))
        yield from (with_old_split(dataset, kind) for kind in OLD_SPLITS)
        return
    with suppress(InputError):
        yield _open(args)
    for summaries in (False, True):  # formats 1 and 2 kept summary rows
        with suppress(InputError):
            options = reading_options(args) | {"summaries": summaries}
            yield (dataset := open_as_released(args.data, options, args.test_share))
            yield from (with_old_split(dataset, kind) for kind in OLD_SPLITS)


def open_training_data(args: argparse.Namespace, begun: Mapping[str, Any]) -> Dataset:
    """`begun` is the identity of the run to resume, if any, whose own rows are looked for."""
    fingerprint = begun.get("the data's fingerprint")
    same = (one for one in _readings(args) if one.train.fingerprint == fingerprint)
    dataset = (next(same, None) if begun else None) or _open(args)
    for line in (*dataset.data.notes, *column_lines(dataset.data.profiles)):
        note(line)
    shape = dataset.train.shape
    size = f"{shape[0]:,} features" if len(shape) == 1 else "×".join(map(str, shape)) + " pixels"
    label = f", {len(dataset.data.classes):,} classes" if dataset.data.classes else ""
    note(
        f"{dataset.name}: {dataset.data.values.shape[0]:,} rows of {size}{label}; "
        f"{len(dataset.train):,} to fit and {len(dataset.test):,} to test."
    )
    return dataset


def column_lines(profiles: list[Profile]) -> list[str]:
    """A table of the columns. Of more than a screenful, those that need a look are shown."""
    if not profiles:
        return []
    by_interest = sorted(enumerate(profiles), key=lambda x: (x[1].is_used, not x[1].missing))
    rows = [("Column", "Role", "Used", "Range", "Missing")]
    for _, one in sorted(by_interest[:_SCREENFUL], key=lambda x: x[0]):
        name = _shortened(one.name, _NAME_WIDTH)
        extent = _shortened(one.extent, _EXTENT_WIDTH)
        rows.append((name, one.role, "yes" if one.is_used else "no", extent, f"{one.missing:,}"))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(profiles) > _SCREENFUL:
        lines.append(f"  and {len(profiles) - _SCREENFUL:,} more columns")
    return lines


def _shortened(text: str, width: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in text[:200])
    return text if len(text) <= width else text[: width - 3] + "..."


def has_missing_cells(dataset: Dataset) -> bool:
    values = dataset.data.values
    if scipy.sparse.issparse(values):
        return bool(np.isnan(values.data).any())
    is_left = dataset.source.get("reading", {}).get("missing") == "impute"
    return is_left and any(one.missing for one in dataset.data.profiles if one.is_used)


def should_standardize(
    args: argparse.Namespace, dataset: Dataset, begun: Mapping[str, Any]
) -> bool:
    """As the user says or, failing that, as the run to resume did or the columns need."""
    if args.standardize is not None:
        return bool(args.standardize)
    if begun.get("the data's fingerprint") == dataset.train.fingerprint and "standardize" in begun:
        return bool(begun["standardize"])
    data = dataset.data
    if not data.profiles or data.categories or args.recipe == "paper":  # these have their own rule
        return False
    if in_different_units(data.columns or [], dataset.train):
        note("The columns are in different units, so they are standardised (see --no-standardize).")
        return True
    return False
