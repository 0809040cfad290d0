"""Names a table's columns, and finds the row index that pandas or R may have written."""

import re
from collections import Counter

from tfnpca._core.errors import InputError
from tfnpca._core.names import natural_order, unnamed
from tfnpca._io.parsing.numbers import is_text
from tfnpca._io.parsing.rows import Row, preview
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table


def table_without_header(body: list[Row], notes: list[str]) -> Table:
    """A table that has its names, and no chunks yet."""
    notes.append("There is no header (see --header), so the columns are column_1 and so on.")
    # Empty cells at the end still count, if every row has room for them and some row uses them.
    longest = max(row.length for row in body)
    fewest_cells = min(len(row.cells) for row in body)
    width = max(_usual_length(body), min(longest, fewest_cells))
    return Table(unnamed(width), notes=notes)


def table_with_header(
    header: Row, body: list[Row], settings: ReadSettings, notes: list[str]
) -> Table:
    """A table that has its names, and no chunks yet."""
    given = [" ".join(cell.split()) for cell in header.cells[: header.length]]
    usual_length = _usual_length(body)
    first_cells = [row.cells[0] for row in body if row.length >= usual_length]
    are_integers = all(re.fullmatch(r"\d+([.,]0)?", cell) for cell in first_cells)
    are_row_numbers = are_integers and first_cells == sorted(set(first_cells), key=natural_order)
    are_distinct = settings.transpose or len(set(first_cells)) == len(first_cells)
    are_row_names = are_distinct and all(map(is_text, first_cells))

    if _lacks_first_name(header, body, are_row_numbers or are_row_names, settings):
        notes.append("The header is one name short, so the first column is taken as row names.")
        given.insert(0, "")
    names = [name or fallback for name, fallback in zip(given, unnamed(len(given)), strict=True)]
    index_columns = _pandas_index_columns(given) if are_integers else []
    return Table(names, notes=notes, header=given, index_columns=index_columns)


def _usual_length(rows: list[Row]) -> int:
    return Counter(row.length for row in rows).most_common(1)[0][0]


def _pandas_index_columns(header: list[str]) -> list[int]:
    """pandas writes its index under no name, and calls that `Unnamed: 0` when it reads it back."""
    return [
        column
        for column, name in enumerate(header)
        if (column == 0 and not name) or re.match(r"Unnamed: 0\b", name)
    ]


def _lacks_first_name(
    header: Row, body: list[Row], starts_with_index: bool, settings: ReadSettings
) -> bool:
    """Whether the header is one name short, as R writes it above a column of row names."""
    width = len(header.cells)
    usual_cells = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    uses_extra_cell = any(row.length == width + 1 for row in body)
    is_one_short = usual_cells == width + 1 or (usual_cells > width and uses_extra_cell)
    if header.length != width or not is_one_short:
        return False
    if settings.row_names == "yes" or (starts_with_index and uses_extra_cell):
        return True
    if starts_with_index and not settings.row_names:
        raise InputError(
            "The rows have one more cell than the header, and their last is empty. "
            f"{preview([header, *body[:2]])} Use --row-names=yes if the first column has no name, "
            "or --row-names=no if each row only ends in a separator."
        )
    return False
