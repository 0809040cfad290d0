"""From a table's own labels, as a file or a DataFrame has them, to a model's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._errors import DataWarning, InputError
from tfnpca._io.dataset import Data, Dataset
from tfnpca._model.columns import Columns, Labelled
from tfnpca._names import as_label, listed
from tfnpca._rows import Rows, spool

Categories = Mapping[int, Sequence[Any]]  # the labels that each column's indices stand for

_MAX_INDICATORS = 200
_COMMON, _COMMON_SHARE = 5, 0.005  # a label is rare if it has fewer rows than both


def _counts(codes: np.ndarray, labels: int = 0) -> np.ndarray:
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=labels)


def is_id_like(codes: np.ndarray) -> bool:
    """Whether most rows have a label that no other row has."""
    counts = _counts(codes)
    return bool(np.sum(counts == 1) > max(counts.sum() / 2, 4))


def describe(
    rows: Rows, categories: Categories, types: Mapping[int, dict[str, Any]], *, gaps: bool
) -> Columns | None:
    """The columns as a model of `rows` takes them. None if they are plain numbers.

    `types` has the fields of `Labelled` that tell a column's type in pandas.
    """
    labelled = []
    for column, labels in sorted(categories.items()):
        counts = _counts(np.asarray(rows.array[rows.index, column]), len(labels))
        by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        least = max(2, min(_COMMON, _COMMON_SHARE * len(rows)))
        common = min(int(np.sum(counts >= least)), _MAX_INDICATORS - 1)
        order = [*sorted(by_count[:common]), *by_count[common:]]
        indicators = max(1, min(common + 1, len(order)))
        named = tuple(labels[i] for i in order if counts[i] > 1)
        other = not named or len(named) < len(order) or len(order) > indicators
        one = Labelled(column, named, indicators, other, **types.get(column, {}))
        lone = {as_label(labels[i]) for i in order if counts[i] == 1}
        declared = tuple(x for x in one.dtype_categories if as_label(x) not in lone)
        labelled.append(replace(one, dtype_categories=declared))
    return Columns(rows.shape[0], tuple(labelled), gaps) if labelled or gaps else None


def recoded(
    values: Any,
    categories: Categories,
    columns: Columns | None,
    names: Sequence[str] | None,
    *,
    warn: bool = True,
) -> Any:
    """`values` with the model's index for each label. One that it does not know gets -1."""
    if columns is None or not columns.labelled:
        return values
    tables, unseen = {}, []
    for one in columns.labelled:
        known = {as_label(label): i for i, label in enumerate(one.labels)}
        given = list(map(as_label, categories.get(one.column, ())))
        tables[one.column] = np.array([*(known.get(label, -1) for label in given), np.nan])
        name = repr(names[one.column]) if names else one.column + 1
        unseen += [f"{label!r} in column {name}" for label in given if label not in known]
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


def categories_of(data: Data) -> Categories:
    names = enumerate(data.columns or [])
    return {j: data.categories[name] for j, name in names if name in data.categories}


def for_model(dataset: Dataset, columns: Columns | None) -> Dataset:
    """With the labels numbered as `columns` has them."""
    data = dataset.data
    values = recoded(data.values, categories_of(data), columns, data.columns, warn=False)
    train, test = (Rows(values, rows.index) for rows in (dataset.train, dataset.test))
    return replace(dataset, data=replace(data, values=values), train=train, test=test)


def without_ids(data: Data) -> Data:
    """Leaves out the columns of labels that only name the rows."""
    ids = [j for j in categories_of(data) if is_id_like(np.asarray(data.values[:, j]))]
    if not ids:
        return data
    names = data.columns or []
    found = [names[j] for j in ids]
    data.notes.append(
        f"Left out as IDs, since most rows have a label of their own: {listed(found)}."
    )
    if not (kept := [j for j in range(len(names)) if j not in ids]):
        raise InputError(f"No columns are left to fit. {data.notes[-1]}")
    values = spool(x[:, kept] for x in Rows.of(data.values).chunks())
    categories = {names[j]: data.categories[names[j]] for j in categories_of(data) if j in kept}
    columns, places = [names[j] for j in kept], [data.places[j] for j in kept]
    return replace(
        data, values=values, columns=columns, categories=categories, places=places, ids=found
    )
