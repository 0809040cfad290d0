"""How to read a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfnpca._core.rows import MAX_COLUMNS, check_width


@dataclass(frozen=True)
class ReadSettings:
    """The flags of the same names, and what a model asks of a table. None means to detect."""

    label_column: str | None = None  # a column is a name, or a number from 1 (-1 is last)
    drop_columns: Sequence[str] = ()
    missing: str = "error"
    header: str | None = None
    decimal: str | None = None
    keep_columns: Sequence[str] = ()
    wanted: Sequence[str] | None = None  # a model's columns: exactly these, in this order
    prefix: str | None = None  # if columns are named this and 1, 2 and so on, exactly those
    means: Sequence[float] | None = None  # for `wanted`, what fills a missing cell
    separator: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    categorical: str | Sequence[str | int] | None = None  # "auto", or the columns that hold labels
    transpose: bool = False
    summaries: bool = False  # whether a whole row such as "Mean" stays, to get a result of its own
    empty_rows: bool = False  # whether a row of nothing but empty cells stays, for the same reason
    na_values: Sequence[str] | None = None  # if any are given, even none, nothing is asked
    drop_rows: str | None = None  # such as "2,7-9,40-", or "none"; likewise
    strip_marks: Sequence[str] = ()
    row_names: str | None = None
    use_columns: Sequence[str] = ()  # features even if they look like identifiers, or "all"
    shown_columns: Sequence[str] | None = None  # kept if the file has them, and then its index too
    blank_is_none: Sequence[str] | None = None  # categorical columns in which blank is a category

    @property
    def applies_a_model(self) -> bool:
        """Then odd rows and values are what the user is looking for, and get only a note."""
        return bool(self.wanted or self.prefix)

    def check_file_width(self, count: int) -> None:
        """Refuses a file of `count` columns before they are read, if too many would be left."""
        spare = len(self.drop_columns) + bool(self.label_column) + 1  # the last for an index
        if count > MAX_COLUMNS + spare:
            check_width((count,))

    def keeps(self, rows: np.ndarray) -> np.ndarray:
        """Marks the row numbers that `drop_rows` does not name."""
        kept = np.ones(len(rows), bool)
        for first, dash, last in re.findall(r"(\d+)(-?)(\d*)", self.drop_rows or ""):
            end = float(last or "inf") if dash else float(first)
            kept &= (rows < float(first)) | (rows > end)
        return kept
