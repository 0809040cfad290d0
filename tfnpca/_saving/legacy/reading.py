"""How earlier releases read a file, which their models and checkpoints are bound to.

They asked nothing, took a dash for a missing cell in any column, and used every numeric column.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._columns.roles import names_the_rows
from tfnpca._core.errors import InputError
from tfnpca._core.names import as_category
from tfnpca._core.rows import Rows, spool
from tfnpca._io.categories import in_natural_order
from tfnpca._io.dataset import Data, Dataset
from tfnpca._io.files import opened, read_data
from tfnpca._io.recoding import categories_of
from tfnpca._io.settings import ReadSettings
from tfnpca._io.sources import split_file
from tfnpca._io.table import Table
from tfnpca._saving.legacy.splits import with_each_split
from tfnpca._saving.manifest import Source

OLD_NA_VALUES = ("--", "-", "–", "—", ".")
_OLD_RULES: dict[str, Any] = {
    "na_values": OLD_NA_VALUES,
    "drop_rows": "none",
    "row_names": "no",
    "use_columns": ("all",),
    "blank_is_none": (),
}


def is_old_reading(source: Mapping[str, Any]) -> bool:
    """Of the `source` in a manifest."""
    return "reading" in source and "na_values" not in source["reading"]


def saved_path(source: Mapping[str, Any]) -> Path | None:
    """Up to format 3, a manifest's `source` said where the data was."""
    path = source.get("path") or source.get("data_dir")
    return Path(path) if path else None


def kept_summary_rows(source: Source) -> bool:
    """Formats 1 and 2, whose split is "seeded", took rows such as "Mean" for data."""
    return "split" in source and source["split"]["kind"] == "seeded"


def as_each_release_read(path: Path, options: Mapping[str, Any], share: float) -> Iterator[Dataset]:
    """The file in each way that an earlier release may have read and split it."""
    for keeps_summaries in (False, True):
        with suppress(InputError):
            dataset = open_as_released(path, {**options, "summaries": keeps_summaries}, share)
            yield from with_each_split(dataset)


def open_as_released(path: Path, options: Mapping[str, Any], share: float) -> Dataset:
    """The rows that an earlier release found, with these fields of `ReadSettings`."""
    reading = ReadSettings(**(_OLD_RULES | {k: v for k, v in options.items() if v is not None}))
    if not reading.wanted:
        reading = replace(reading, drop_columns=[*reading.drop_columns, *_bracketed(path, reading)])
    data = _with_codes_merged(read_data(path, reading))
    return split_file(path, data if reading.wanted else _without_ids(data), reading, share)


def _bracketed(path: Path, reading: ReadSettings) -> list[str]:
    """The columns that have numbers such as (12.5), which were text."""
    with opened(path, reading) as sheet:
        if not isinstance(sheet, Table) or sheet.array is not None:
            return []
        found = set()
        for chunk in sheet.chunks(()):
            negative = np.flatnonzero((chunk.values < 0).any(axis=0)).tolist()
            found |= {j for j in negative if "(" in "".join(chunk.text(j))}
        named = () if reading.categorical == "auto" else reading.categorical or ()
        return [sheet.names[j] for j in found - {sheet.locate(str(key)) for key in named}]


def _with_codes_merged(data: Data) -> Data:
    """`250` and `250.0` were one category, even among other text."""
    categories = {j: list(map(as_category, names)) for j, names in categories_of(data).items()}
    if categories == categories_of(data):
        return data
    values, categories = in_natural_order(data.values, categories)
    columns = data.columns or []
    return replace(data, values=values, categories={columns[j]: x for j, x in categories.items()})


def _without_ids(data: Data) -> Data:
    def is_id(codes: np.ndarray) -> bool:
        return names_the_rows(np.bincount(codes[~np.isnan(codes)].astype(int)).tolist())

    names = data.columns or []
    ids = [names[j] for j in categories_of(data) if is_id(np.asarray(data.values[:, j]))]
    if not ids:
        return data
    kept = [j for j, name in enumerate(names) if name not in ids]
    return replace(
        data,
        values=spool(x[:, kept] for x in Rows.of(data.values).chunks()),
        columns=[names[j] for j in kept],
        categories={name: x for name, x in data.categories.items() if name not in ids},
        positions=[data.positions[j] for j in kept],
        profiles=[replace(x, is_used=False) if x.name in ids else x for x in data.profiles],
    )
