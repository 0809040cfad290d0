"""Names and colours the rows of a report by the columns that the model left aside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfnpca._evaluation.shown import MAX_CLASSES, Colours, Shown
from tfnpca._io.dataset import number_labels
from tfnpca._io.roles import Role

_NAMING = (Role.IDENTIFIER, Role.DATE, Role.COUNTER)  # the best first
_TRIED = 10  # categorical columns


def useful_columns(roles: Mapping[str, str]) -> list[str]:
    """Among the columns with these roles: one to name the rows, and a few that may colour them."""
    naming = [name for role in _NAMING for name in roles if roles[name] == role]
    colouring = [name for name in roles if roles[name] == Role.CATEGORY]
    return naming[:1] + colouring[:_TRIED]


def _explained_variance(x: np.ndarray, colours: Colours) -> float:
    """The share of each column's variance that lies between the classes, summed over columns."""
    values = np.ma.masked_invalid(x)
    standard = ((values - values.mean(axis=0)) / values.std(axis=0)).filled(0)
    classes = (standard[colours.index == i] for i in np.unique(colours.index))
    return sum(len(rows) * float(np.square(rows.mean(axis=0)).sum()) for rows in classes) / len(x)


def with_names_and_colours(
    shown: Shown, roles: Mapping[str, str], cells: Mapping[str, Sequence[str]], rows: np.ndarray
) -> Shown:
    """`cells` has some `useful_columns`, of which `shown` has these `rows`.

    Unless it has colours, it gets those of the category that parts its rows best.
    """
    candidates = []
    for name in useful_columns(roles):
        if name not in cells:
            continue
        texts = [cells[name][i] for i in rows.tolist()]
        if roles[name] != Role.CATEGORY:
            numbering = f"Rows are named by {name}."
            shown = replace(shown, row_names=np.array(texts, object), numbering=numbering)
        elif 1 < len(set(texts)) <= MAX_CLASSES:
            candidates.append(Colours(name, *number_labels(texts)))
    if shown.labels is not None or not candidates:
        return shown
    return replace(shown, labels=max(candidates, key=lambda one: _explained_variance(shown.x, one)))
