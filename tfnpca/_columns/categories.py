"""From a table's own labels, as a file or a DataFrame has them, to a model's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._columns.schema import CategoricalColumn, Schema
from tfnpca._core.errors import DataWarning
from tfnpca._core.names import CategoryIndex, listed, spelling
from tfnpca._core.rows import Rows, spool

Categories = Mapping[int, Sequence[Any]]  # the labels that each column's indices stand for

_MAX_INDICATORS = 200
_COMMON, _COMMON_SHARE = 5, 0.005  # a label is rare if it has fewer rows than both


def _counts(codes: np.ndarray, labels: int = 0) -> np.ndarray:
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=labels)


def infer_schema(
    rows: Rows, categories: Categories, types: Mapping[int, dict[str, Any]], *, allow_missing: bool
) -> Schema | None:
    """The columns as a model of `rows` takes them. None if they are plain numbers.

    `types` has the fields of `CategoricalColumn` that tell a column's type in pandas.
    """
    categorical = []
    for column, labels in sorted(categories.items()):
        counts = _counts(np.asarray(rows.array[rows.index, column]), len(labels))
        by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        least = max(2, min(_COMMON, _COMMON_SHARE * len(rows)))
        common = min(int(np.sum(counts >= least)), _MAX_INDICATORS - 1)
        order = [*sorted(by_count[:common]), *by_count[common:]]
        indicators = max(1, min(common + 1, len(order)))
        named = tuple(labels[i] for i in order if counts[i] > 1)
        other = not named or len(named) < len(order) or len(order) > indicators
        one = CategoricalColumn(column, named, indicators, other, **types.get(column, {}))
        lone = {spelling(labels[i]) for i in order if counts[i] == 1}
        declared = tuple(x for x in one.dtype_categories if spelling(x) not in lone)
        categorical.append(replace(one, dtype_categories=declared))
    return (
        Schema(rows.shape[0], tuple(categorical), allow_missing)
        if categorical or allow_missing
        else None
    )


def recoded(
    values: Any,
    categories: Categories,
    columns: Schema | None,
    names: Sequence[str] | None,
    *,
    warn: bool = True,
) -> Any:
    """`values` with the model's index for each label. One that it does not know gets -1."""
    if columns is None or not columns.categorical:
        return values
    tables, unseen = {}, []
    for one in columns.categorical:
        given = categories.get(one.column, ())
        codes = list(map(CategoryIndex(one.categories).find, given))
        tables[one.column] = np.array([*codes, np.nan])
        name = repr(names[one.column]) if names else one.column + 1
        lost = (spelling(label) for label, code in zip(given, codes, strict=True) if code < 0)
        unseen += [f"{label!r} in column {name}" for label in lost]
    if unseen and warn:
        warnings.warn(
            "The model was fitted on one row of these labels or none, so they count as none of "
            f"those that it knows: {listed(unseen)}.",
            DataWarning,
            stacklevel=2,
        )

    def recode(x: np.ndarray) -> np.ndarray:
        for column, table in tables.items():
            x[:, column] = table[np.nan_to_num(x[:, column], nan=-1).astype(int)]
        return x

    chunks = map(recode, Rows.of(values).chunks())
    return spool(chunks) if isinstance(values, np.memmap) else np.concatenate(list(chunks))
