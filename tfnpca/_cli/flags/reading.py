"""The flags that say how to read a file, which several commands share."""

import argparse
import re
from pathlib import Path
from typing import Any

from tfnpca._cli.flags import values
from tfnpca._core.errors import InputError

# Keyword arguments of `ReadSettings`. Those of the flags and of a manifest get merged.
ReadingOptions = dict[str, Any]

# The help names only a few formats. It cannot wait for the imports of `_io/registry.py`.
FILE_HELP = (
    "a file (.csv, .parquet, .xlsx, .npy or another that docs/files.md lists, also in gzip or "
    "zip), or a folder of images or of Parquet files"
)

# The flags that mean nothing for a named data set. Each is also a field of `ReadSettings`.
FILE_FLAGS = (
    "label_column",
    "drop_columns",
    "use_columns",
    "header",
    "decimal",
    "separator",
    "encoding",
    "skip_rows",
    "sheet",
    "categorical",
    "transpose",
    "na_values",
    "drop_rows",
    "strip_marks",
    "row_names",
)
_READING_FLAGS = (*FILE_FLAGS, "keep_columns", "missing")


def reading_options(args: argparse.Namespace) -> ReadingOptions:
    """The fields of `ReadSettings` that the user gave as flags."""
    options = {name: getattr(args, name, None) for name in _READING_FLAGS}
    return {name: value for name, value in options.items() if value not in (None, ())}


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file or folder at {path}.")


def short_name(path: Path) -> str:
    """A file's name without its suffix, or that of its compression."""
    uncompressed = re.sub(r"\.(gz|zip)$", "", path.resolve().name)
    return Path(uncompressed).stem


def add_column_flags(parser: argparse.ArgumentParser) -> None:
    """Those that say which columns to fit, and how to weigh them."""
    group = parser.add_argument_group("choosing the columns")
    group.add_argument(
        "--label-column",
        metavar="COLUMN",
        help="the column of class labels, which the fit does not read: a name, or a number from 1 "
        "(-1 is the last)",
    )
    group.add_argument(
        "--drop-columns",
        type=values.name_list,
        default=(),
        metavar="COLUMNS",
        help="columns to leave out: names or numbers, with commas between",
    )
    group.add_argument(
        "--use-columns",
        type=values.name_list,
        default=(),
        metavar="COLUMNS|all",
        help="columns to fit even if they look like identifiers",
    )
    group.add_argument(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="measure errors in each column's standard deviations (default: if a file's columns "
        "are plainly in different units)",
    )


def add_unnamed_columns_flag(parser: argparse.ArgumentParser) -> None:
    """For a command that takes the columns of a saved model, and finds named ones by itself."""
    parser.add_argument(
        "--drop-columns",
        type=values.name_list,
        default=(),
        metavar="COLUMNS",
        help="the numbers of columns to leave out, with commas between; only a file without "
        "column names needs this",
    )


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    """Those that say what a table's cells mean, and how its file is laid out."""
    group = parser.add_argument_group("reading a table")
    group.add_argument(
        "--missing",
        choices=("error", "drop", "mean", "impute"),
        help="what to do with a missing value: stop, drop its row, put in the column's mean, or "
        "let the model impute it from the rest of its row (default: impute, but error for an "
        "autoencoder)",
    )
    group.add_argument(
        "--na-values",
        type=values.name_list_or_none,
        metavar="MARKS|none",
        help="further texts or numbers that stand for a missing value, such as ND,-200",
    )
    group.add_argument(
        "--strip-marks",
        type=values.name_list,
        metavar="MARKS",
        help="footnote marks or units to ignore beside a number, such as b,e or %%",
    )
    group.add_argument(
        "--categorical",
        type=values.name_list_or_auto,
        metavar="auto|COLUMNS",
        help="the categorical columns to fit: auto for all text and booleans, or names or numbers "
        "with commas between",
    )
    group.add_argument(
        "--transpose",
        action="store_true",
        default=None,
        help="read a file that has a feature in each row, and a sample in each column",
    )
    group.add_argument(
        "--header",
        choices=("yes", "no"),
        help="whether the first row holds the columns' names (default: detect)",
    )
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="the decimal mark (default: detect)"
    )
    group.add_argument(
        "--separator",
        type=values.separator,
        metavar="CHARACTER",
        help="what stands between cells: one character, tab or space (default: detect)",
    )
    group.add_argument(
        "--encoding",
        type=values.encoding,
        metavar="NAME",
        help="the encoding of a text file (default: detect UTF-8, UTF-16 or Windows-1252)",
    )
    group.add_argument(
        "--skip-rows", type=values.whole_number(0), metavar="N", help="ignore the first N rows"
    )
    group.add_argument(
        "--drop-rows",
        type=values.row_ranges,
        metavar="ROWS|none",
        help="rows that are not data, by their numbers in the file, such as 2,7-9,40-",
    )
    group.add_argument(
        "--row-names",
        choices=("yes", "no"),
        help="whether each row starts with a name for which the header has no cell",
    )
    group.add_argument(
        "--sheet",
        metavar="NAME",
        help="the sheet of a workbook to read (default: the first that holds numbers)",
    )
