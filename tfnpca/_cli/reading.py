"""The flags that say how to read a table."""

import argparse
from typing import Any

_FLAGS = ("label_column", "drop_columns", "keep_columns", "missing", "header", "decimal")


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a table").add_argument
    add(
        "--missing",
        choices=("error", "drop", "mean"),
        help="stop at a missing cell (the default), drop its row, or fill in the column's mean",
    )
    add(
        "--header",
        choices=("yes", "no"),
        help="whether the first row holds names (default: detect)",
    )
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: detect)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Reading` that the user gave."""
    values = {name: getattr(args, name, None) for name in _FLAGS}
    return {name: value for name, value in values.items() if value not in (None, ())}
