"""Prints results as Markdown tables, which the docs can take as they are, and writes JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np


class MarkdownTable:
    """Prints its headings at once, and each row as soon as it is measured."""

    def __init__(self, *headings: str) -> None:
        print()
        self.add(*headings)
        self.add(*("---" for _ in headings))

    def add(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    def add_numbers(self, name: str, values: Iterable[float], number_format: str) -> None:
        self.add(name, *(format(value, number_format) for value in values))


def slashed(values: Iterable[float], number_format: str) -> str:
    """Several numbers in one cell, as in `0.50 / 0.40`."""
    return " / ".join(format(value, number_format) for value in values)


def paragraph(text: str) -> None:
    print(f"\n{text}", flush=True)


def write_json(path: Path | None, results: object) -> None:
    """Writes results, which may hold dataclasses and arrays, if a path was asked for."""
    if path is not None:
        path.write_text(json.dumps(results, indent=1, default=_as_json) + "\n")


def _as_json(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}.")
