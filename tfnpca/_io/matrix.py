"""Reads an open table of any format into a matrix of features."""

from collections import Counter
from itertools import compress

import numpy as np

from tfnpca._columns.roles import NONE, is_mostly_blank
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, spool
from tfnpca._io.categories import find_categorical_columns, in_natural_order, similar_categories
from tfnpca._io.dataset import Data, encode_labels
from tfnpca._io.features import (
    column_profiles,
    declared_roles,
    feature_columns,
    infer_roles,
    note_unused_columns,
)
from tfnpca._io.invalid_cells import refuse_invalid_cells
from tfnpca._io.missing import handle_missing
from tfnpca._io.scan import Scan, scan_table
from tfnpca._io.selection import Selection, select_columns
from tfnpca._io.sentinels import ask_about_sentinels
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import MAX_LISTED, Table


def read_table(table: Table, settings: ReadSettings) -> Data:
    """The table's features, with notes on all that was left out."""
    # Copy the selected columns to a matrix.
    selection = select_columns(table, settings)
    if settings.categorical == "auto":
        categorical = find_categorical_columns(table, selection.columns)
        selection = selection._replace(categorical=categorical)
    matrix, scan = scan_table(table, selection)

    # Keep those that are features, and check them.
    if selection.model_names:
        roles = declared_roles(scan)
    else:
        roles = infer_roles(matrix, scan, table, settings)
    features = feature_columns(scan, roles)
    note_unused_columns(table, scan, roles, features)
    refuse_invalid_cells(scan, features, settings)
    names = _feature_names(table, scan, selection, features)
    ask_about_sentinels(table, matrix, scan, features, settings)

    # Deal with missing values, and number the categories of the rows that are left.
    matrix = _with_blank_categories(matrix, scan, features, names, settings)
    profiles = column_profiles(scan, roles, features, len(matrix))
    values, keep, imputed = handle_missing(matrix, scan, features, settings, table.notes)
    values, categories = _with_sorted_categories(values, scan, features, names)
    _note_categories(table, selection, categories)

    labels, classes = _class_labels(table, scan, selection, keep)
    carried = {table.names[i]: _remaining(scan.text[i], keep) for i in selection.carried}
    return Data(
        values,
        names,
        labels,
        classes,
        carried=carried,
        row_numbers=None if keep is None else scan.row_numbers()[keep],
        notes=table.notes,
        categories=categories,
        positions=[scan.positions[column] for column in features],
        profiles=profiles,
        imputed=imputed,
    )


def _feature_names(
    table: Table, scan: Scan, selection: Selection, features: list[int]
) -> list[str]:
    """The model's names or else the table's, of which there must be some, and all different."""
    names = [scan.names[column] for column in features]
    if not names:
        raise InputError(f"No column holds numbers to fit. {' '.join(table.notes)}")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Several columns are named {name!r}. Rename or drop one, by number.")
    return list(selection.model_names or names)


def _with_blank_categories(
    matrix: np.ndarray, scan: Scan, features: list[int], names: list[str], settings: ReadSettings
) -> np.ndarray:
    """Makes blank a category in the columns where it means "none", and records that in `scan`."""
    blank_codes = np.full(matrix.shape[1], np.nan)
    for column, name in zip(features, names, strict=True):
        encoder = scan.encoders.get(column)
        if encoder is None:
            continue
        if settings.blank_is_none is None:
            blanks = encoder.counts[NONE]
            encoder.blank_is_none = is_mostly_blank(encoder.codes, blanks, len(matrix))
        else:
            encoder.blank_is_none = name in settings.blank_is_none
        if encoder.blank_is_none:
            blank_codes[column] = len(encoder.codes)
            scan.value_counts[column] = len(matrix)
    if np.isnan(blank_codes).all():
        return matrix
    return spool(np.where(np.isnan(rows), blank_codes, rows) for rows in Rows.of(matrix).chunks())


def _with_sorted_categories(
    values: np.ndarray, scan: Scan, features: list[int], names: list[str]
) -> tuple[np.ndarray, dict[str, list[str]]]:
    """The values with their final codes, and the categories of each column by its name."""
    categories = {
        feature: scan.encoders[column].categories()
        for feature, column in enumerate(features)
        if column in scan.encoders
    }
    if categories:
        values, categories = in_natural_order(values, categories)
    return values, {names[feature]: ordered for feature, ordered in categories.items()}


def _note_categories(table: Table, selection: Selection, categories: dict[str, list[str]]) -> None:
    if categories and not selection.model_names:
        sizes = [f"{name} ({len(ordered):,})" for name, ordered in categories.items()]
        table.notes.append(f"Read as categories: {listed(sizes, MAX_LISTED)}.")
    if pairs := similar_categories(categories):
        table.notes.append(f"Categories that look alike are kept apart: {listed(pairs)}.")


def _class_labels(
    table: Table, scan: Scan, selection: Selection, keep: np.ndarray | None
) -> tuple[np.ndarray | None, list[str]]:
    cells = table.labels if selection.label is None else scan.text[selection.label]
    if cells is None:
        return None, []
    return encode_labels(_remaining(cells, keep))


def _remaining(cells: list[str], keep: np.ndarray | None) -> list[str]:
    return cells if keep is None else list(compress(cells, keep))
