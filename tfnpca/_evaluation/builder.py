"""`tfnpca.report`, and the list of sections that explain one model. It needs no TensorFlow."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tfnpca._columns.dataframes import UserTable
from tfnpca._columns.roles import Role
from tfnpca._core.errors import InputError
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.content import COUNTED_ROWS, Content
from tfnpca._evaluation.page import Section, style, write_page
from tfnpca._evaluation.sections.alarms import anomalies, control_chart
from tfnpca._evaluation.sections.components import meaning
from tfnpca._evaluation.sections.groups import groups
from tfnpca._evaluation.sections.map import the_map
from tfnpca._evaluation.sections.overview import how_many, notes, summary
from tfnpca._evaluation.sections.samples import samples
from tfnpca.plot import _arguments

_MIN_ROWS = 3

# In the order of the page. Each takes the content, and gives None if it has nothing to say.
_SECTIONS = (summary, the_map, groups, control_chart, anomalies, how_many, meaning, samples, notes)


def report(
    model: NeuralPCA,
    X: ArrayLike,
    path: str | PathLike[str],
    *,
    labels: Hashable | ArrayLike | None = None,
    title: str = "",
) -> Path:
    """Writes one self-contained HTML page on what a model makes of some rows.

    The page compares the model's error with linear PCA's. It has a map that names each row on
    hover, the anomalies with the columns that explain them, the meaning of each component, and
    samples. Rows with an order in time also get a control chart. It loads nothing from a network.

    Args:
        model: A fitted `NeuralPCA`.
        X: `[rows, columns]` or `[rows, height, width, channels]`, as `transform` takes them. They
            may be the rows that it was fitted on. A DataFrame may have further columns, which name,
            date and colour the rows, as its index does.
        path: The file to write. One that is there is replaced.
        labels: `[rows]` categories or numbers, or the name of a column of `X`, to colour the
            figures by. None takes the categorical column that the map separates best.
        title: The page's heading.

    Returns:
        The path of the page.

    Raises:
        ValueError: The model is not fitted, `X` does not suit it or has fewer than 3 rows, or
            `labels` does not match `X`.

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> from tfnpca import NeuralPCA, report
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> model = NeuralPCA(2, max_steps=0, random_state=0).fit(X)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     page = report(model, X, f"{folder}/report.html", title="Three columns")
        ...     "<h1>Three columns</h1>" in page.read_text(encoding="utf-8")
        True
    """
    analysis = _arguments.analysis_of(model, X)
    count = len(analysis.rows)
    check_row_count(count)

    numbering = "Rows go by the DataFrame's index."
    if np.array_equal(analysis.extras.index, np.arange(count)):
        numbering = COUNTED_ROWS
        analysis = replace(analysis, extras=analysis.extras.set_axis(pd.RangeIndex(1, count + 1)))
    label_cells = None if labels is None else _arguments.cells(analysis, labels, "labels")
    content = Content(analysis, _roles(analysis.extras), label_cells, numbering)
    return write_page(Path(path), title or "The data in its components", build_sections(content))


def build_sections(content: Content) -> list[Section]:
    content = content.affordable()
    with style():
        sections = [make_section(content) for make_section in _SECTIONS]
    return [section for section in sections if section is not None]


def check_row_count(count: int) -> None:
    if count < _MIN_ROWS:
        raise InputError(f"A report needs at least {_MIN_ROWS} rows, got {count}.")


def _roles(extras: pd.DataFrame) -> dict[Hashable, Role]:
    columns = UserTable.of(extras).columns
    return {name: column.role() for name, column in zip(extras.columns, columns, strict=True)}
