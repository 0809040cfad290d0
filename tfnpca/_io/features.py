"""Decides which of the scanned columns are features, and tells the user about the others."""

from collections import Counter

import numpy as np

from tfnpca._columns.roles import (
    Profile,
    Role,
    names_the_rows,
    role_by_form,
    role_of_text,
    roles_of_numbers,
)
from tfnpca._core.rows import chunk_rows
from tfnpca._io.scan import ROLE_ROWS, Scan
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table

_EXAMPLE_LENGTH = 30  # characters of a cell that a note quotes
_PROFILE_EXAMPLES = 4  # distinct cells that the profile of a column of text shows


def declared_roles(scan: Scan) -> list[Role]:
    """The roles of columns that are taken as they were asked for, as a model's are."""
    columns = range(len(scan.names))
    return [Role.CATEGORY if column in scan.encoders else Role.MEASUREMENT for column in columns]


def infer_roles(matrix: np.ndarray, scan: Scan, table: Table, settings: ReadSettings) -> list[Role]:
    """The role of each column: a measurement, a category, an identifier, a date and so on."""
    if list(settings.use_columns) == ["all"] or settings.prefix:
        forced = set(scan.positions)
    else:
        forced = {table.locate(key) for key in settings.use_columns}
    names = scan.names if table.header else [""] * len(scan.names)
    declared = declared_roles(scan)

    if settings.transpose or table.array is not None:  # these have no counters or identifiers
        roles = [Role.MEASUREMENT] * len(names)
    else:
        sample_size = min(ROLE_ROWS, chunk_rows(len(names)))
        roles = roles_of_numbers(names, np.asarray(matrix[:sample_size]))

    for column, name in enumerate(names):
        if scan.is_mostly_text(column):
            examples = scan.invalid[column].examples
            roles[column] = role_by_form(examples) or role_of_text(name, Counter(examples))
        elif not scan.value_counts[column] and column not in scan.invalid:
            roles[column] = Role.EMPTY
        elif scan.positions[column] in forced:
            roles[column] = declared[column]
        elif column in scan.encoders:
            roles[column] = _role_of_categories(name, scan.encoders[column].counts, settings)
    return roles


def _role_of_categories(name: str, counts: Counter[str], settings: ReadSettings) -> Role:
    not_blank = {category: count for category, count in counts.items() if category}
    if settings.categorical == "auto":
        return role_of_text(name, not_blank)
    return Role.IDENTIFIER if names_the_rows(not_blank.values()) else Role.CATEGORY


def feature_columns(scan: Scan, roles: list[Role]) -> list[int]:
    """The measurements, and the categorical columns that were asked for."""
    return [
        column
        for column, role in enumerate(roles)
        if role == Role.MEASUREMENT or (role == Role.CATEGORY and column in scan.encoders)
    ]


def note_unused_columns(table: Table, scan: Scan, roles: list[Role], features: list[int]) -> None:
    text = []
    empty = []
    others = []
    for column in sorted(set(range(len(roles))) - set(features)):
        name = scan.names[column]
        if scan.is_mostly_text(column):
            example = scan.invalid[column].examples[0][:_EXAMPLE_LENGTH]
            text.append(f"{name} (such as {example!r})")
        elif roles[column] == Role.EMPTY:
            empty.append(name)
        else:
            others.append(f"{name} ({roles[column]})")
    table.note_left_out("text", text, "For categories, use --categorical.")
    table.note_left_out("empty", empty)
    table.note_left_out("no measurement", others, "To use one, name it in --use-columns.")


def column_profiles(
    scan: Scan, roles: list[Role], features: list[int], row_count: int
) -> list[Profile]:
    used = set(features)
    profiles = []
    for column, role in enumerate(roles):
        missing = row_count - int(scan.value_counts[column] + scan.text_counts[column])
        extent = _extent(scan, column)
        profiles.append(Profile(scan.names[column], role, column in used, extent, missing))
    return profiles


def _extent(scan: Scan, column: int) -> str:
    """A column's range or, if it holds text, its first few distinct cells."""
    if column in scan.encoders:
        cells = list(scan.encoders[column].codes)
    elif scan.is_mostly_text(column):
        cells = list(dict.fromkeys(scan.invalid[column].examples))
    elif scan.value_counts[column]:
        return f"{scan.minimum[column]:.7g} to {scan.maximum[column]:.7g}"
    else:
        return ""
    if len(cells) > _PROFILE_EXAMPLES:
        cells = [*cells[:_PROFILE_EXAMPLES], "..."]
    return ", ".join(cells)
