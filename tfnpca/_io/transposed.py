"""Transposes a table that has a row for each feature and a column for each sample.

Gene counts come so. Below, "row" and "column" mean those of the file.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import chunk_rows, spool
from tfnpca._io.table import Chunk, Table

SAMPLE = "sample"  # the name of the column that the file's header becomes
_NAMES_HEADING = re.compile(
    r"(?i)(gene|probe|feature|entrez|wave(length|number))s?[ _.]?(id)?|id|name"
)
_SUMMARY_HEADING = re.compile(r"(?i)(grand )?total|sum|mean|average")


class _Cells(NamedTuple):
    """All the cells of the file.

    Attributes:
        values: `[rows, columns]`, on disk. It is NaN unless the cell is a number.
        text: The cells that are text, by column and then by row.
        number_counts: `[columns]`, how many numbers each holds.
        leading_column: The index column, or else the first.
        leading_cells: Its cells, as the file spells them.
    """

    values: np.ndarray
    text: dict[int, dict[int, str]]
    number_counts: np.ndarray
    leading_column: int
    leading_cells: list[str]

    def text_columns(self) -> set[int]:
        """Those that hold more text than numbers."""
        counts = self.number_counts
        return {column for column, cells in self.text.items() if len(cells) > counts[column]}


def transposed(table: Table, drop_columns: Collection[str]) -> Table:
    """Makes one pass, to a temporary file. `drop_columns` may name samples in the file's header."""
    cells = _read_cells(table)
    names_column, feature_names = _feature_names(table, cells)
    dropped_names = set(drop_columns) & set(table.header or ())
    samples = _sample_columns(table, cells, names_column, dropped_names)

    index_names = [SAMPLE] if table.header else []
    names = _made_distinct(index_names + feature_names, table.notes)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        size = chunk_rows(len(names))
        for start in range(0, len(samples), size):
            yield _transposed_chunk(table, cells, samples[start : start + size])

    return Table(
        names,
        chunks,
        table.notes,
        header=None if names_column is None else names,
        index_columns=range(len(index_names)),
        dropped_names=dropped_names,
    )


def _read_cells(table: Table) -> _Cells:
    leading_column = table.index_columns[0] if table.index_columns else 0
    leading_cells: list[str] = []
    text: dict[int, dict[int, str]] = defaultdict(dict)
    number_counts = np.zeros(table.width, int)

    def values() -> Iterator[np.ndarray]:
        for chunk in table.chunks([leading_column]):
            rows_above = len(leading_cells)
            for column in chunk.columns_with_text:
                cells = chunk.text(column)
                for row in np.flatnonzero(chunk.is_text[:, column]).tolist():
                    text[column][rows_above + row] = cells[row]
            leading_cells.extend(chunk.text(leading_column))
            number_counts[:] += (~np.isnan(chunk.values)).sum(axis=0)
            yield chunk.values

    return _Cells(spool(values()), text, number_counts, leading_column, leading_cells)


def _feature_names(table: Table, cells: _Cells) -> tuple[int | None, list[str]]:
    """The column that names the features, if any, and a name for each."""
    text_columns = cells.text_columns()
    fallbacks = unnamed(len(cells.values))
    column = cells.leading_column
    holds_names = column in text_columns or column in table.index_columns
    if holds_names or _NAMES_HEADING.fullmatch(table.names[column]):
        given = cells.leading_cells
    elif text_columns:
        column = min(text_columns)
        numbers = cells.values[:, column]
        given = [cells.text[column].get(row) or plain(value) for row, value in enumerate(numbers)]
    else:
        table.notes.append(
            "The features have no names, so they are column_1 and so on. "
            "If the first column names them, call it `id`."
        )
        return None, fallbacks
    pairs = zip(given, fallbacks, strict=True)
    return column, [" ".join(name.split()) or fallback for name, fallback in pairs]


def _sample_columns(
    table: Table, cells: _Cells, names_column: int | None, dropped_names: set[str]
) -> list[int]:
    columns = [
        column
        for column, name in enumerate(table.names)
        if column != names_column and name not in dropped_names
    ]
    annotations = cells.text_columns()
    if annotations.issuperset(columns):  # then the features are categorical
        annotations = set()
    summaries = {last for last in columns[-1:] if _SUMMARY_HEADING.fullmatch(table.names[last])}
    empty = {column for column in columns if not cells.number_counts[column]} - cells.text.keys()

    reasons = [("text about the features", annotations), ("a summary", summaries), ("empty", empty)]
    for reason, left_out in reasons:
        table.note_left_out(reason, table.names_of(sorted(left_out.intersection(columns))))
        columns = [column for column in columns if column not in left_out]
    if not columns:
        raise InputError("With --transpose, no column is left to be a sample.")
    return columns


def _made_distinct(names: list[str], notes: list[str]) -> list[str]:
    """A repeated name gains `.1`, `.2` and so on, as in R and pandas."""
    taken = set(names)
    next_suffix: Counter[str] = Counter()
    distinct = []
    renamed = []
    for name in names:
        new_name = name
        if next_suffix[name]:
            while f"{name}.{next_suffix[name]}" in taken:
                next_suffix[name] += 1
            new_name = f"{name}.{next_suffix[name]}"
            taken.add(new_name)
            renamed.append(new_name)
        next_suffix[name] += 1
        distinct.append(new_name)
    if renamed:
        notes.append(f"Numbered the features whose names repeat: {listed(renamed)}.")
    return distinct


def _transposed_chunk(table: Table, cells: _Cells, samples: list[int]) -> Chunk:
    """The file's columns `samples` as rows. If it has a header, each row starts with its name."""
    offset = 1 if table.header else 0
    values = np.full((len(samples), offset + len(cells.values)), np.nan)
    values[:, offset:] = cells.values[:, samples].T
    is_text = np.zeros(values.shape, bool)
    is_text[:, :offset] = True
    for i, sample in enumerate(samples):
        is_text[i, [offset + row for row in cells.text.get(sample, ())]] = True

    def stored(index: int) -> list[object]:
        if index < offset:
            return list(table.names_of(samples))
        feature_cells: list[object] = []
        for sample, value in zip(samples, values[:, index].tolist(), strict=True):
            number = None if math.isnan(value) else value
            feature_cells.append(cells.text.get(sample, {}).get(index - offset, number))
        return feature_cells

    def text(index: int) -> list[str]:
        return [plain(cell) for cell in stored(index)]

    row_numbers = np.array(samples) + 1  # an error's "row" is the sample's column in the file
    return Chunk(row_numbers, values, is_text, text, stored)
