"""Applies `--drop-rows` and `--na-values` to a table of any format, as its chunks are read."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table


def without_dropped_rows(table: Table, settings: ReadSettings) -> Table:
    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        for chunk in table.chunks(verbatim):
            keep = settings.keeps(chunk.row_numbers)
            if keep.any():
                yield chunk.only(keep)

    labels = table.labels
    if labels:
        row_numbers = np.arange(len(labels)) + 1
        labels = list(compress(labels, settings.keeps(row_numbers)))
    return replace(table, chunks=chunks, array=None, labels=labels)


def with_na_values(table: Table, na_values: Sequence[str]) -> Table:
    """A cell is missing if it is spelled as one of `na_values`, or is the same number."""
    na_numbers = numbers_among(na_values)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        return (_marked_missing(chunk, na_values, na_numbers) for chunk in table.chunks(verbatim))

    return replace(table, chunks=chunks, array=None if na_numbers else table.array)


def numbers_among(na_values: Sequence[str]) -> list[float]:
    numbers = []
    for text in na_values:
        with suppress(ValueError):
            numbers.append(float(text.replace("−", "-")))
    return numbers


def _marked_missing(chunk: Chunk, na_values: Sequence[str], na_numbers: list[float]) -> Chunk:
    is_missing = np.isin(chunk.values, na_numbers)
    is_missing |= np.isin(chunk.values, np.array(na_numbers, np.float32))  # as float32 rounds them
    for column in chunk.columns_with_text:
        is_missing[:, column] |= [cell in na_values for cell in chunk.text(column)]

    def text(column: int) -> list[str]:
        cells = zip(chunk.text(column), is_missing[:, column], strict=True)
        return ["" if missing or cell in na_values else cell for cell, missing in cells]

    values = np.where(is_missing, np.nan, chunk.values) if na_numbers else chunk.values
    return chunk._replace(values=values, is_text=chunk.is_text & ~is_missing, text=text)
