"""The one report builder, and `tfnpca.report`. It needs no TensorFlow."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tfnpca._columns.dataframes import Table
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
from tfnpca.plot._analysis import Analysis

FEWEST_ROWS = 3

# In the order of the page. Each gives None if it has nothing to say.
_SECTIONS = (summary, the_map, groups, control_chart, anomalies, how_many, meaning, samples, notes)


def build_sections(content: Content) -> list[Section]:
    content = content.affordable()
    with style():
        sections = [make(content) for make in _SECTIONS]
    return [section for section in sections if section is not None]


def report(
    model: NeuralPCA,
    X: Any,
    path: str | PathLike[str],
    *,
    labels: Hashable | ArrayLike | None = None,
    title: str = "",
) -> Path:
    """Writes one self-contained HTML page on what `model` makes of the rows `X`.

    It has the gain over PCA, a map that names each row on hover, the anomalies with their reasons,
    and samples. Rows with an order in time also get a control chart.

    Args:
        model: A fitted `NeuralPCA`.
        X: Rows as `transform` takes them. They may be those that it was fitted on. A DataFrame may
            have further columns, which name, date and colour the rows, as its index does.
        path: The file to write. One that is there is replaced.
        labels: A category or a number for each row, or the name of a column of `X`. It colours
            the figures. None takes the categorical column that parts the map best.
        title: The page's heading.

    Returns:
        The path.

    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> report(NeuralPCA(2, max_steps=0).fit(X), X, "report.html").name
    'report.html'
    """
    analysis = Analysis.of(model, X)
    count = len(analysis.rows)
    if count < FEWEST_ROWS:
        raise InputError(f"A report needs at least {FEWEST_ROWS} rows, got {count}.")
    numbering = "Rows go by the DataFrame's index."
    if np.array_equal(analysis.extras.index, np.arange(count)):
        numbering = COUNTED_ROWS
        analysis = replace(analysis, extras=analysis.extras.set_axis(pd.RangeIndex(1, count + 1)))
    extras = analysis.extras
    columns = zip(extras.columns, Table.of(extras).columns, strict=True)
    roles = {name: column.role() for name, column in columns}
    cells = None if labels is None else analysis.cells(labels, "labels")
    sections = build_sections(Content(analysis, roles, cells, numbering))
    return write_page(Path(path), title or "The data in its components", sections)
