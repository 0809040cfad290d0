"""`tfnpca.report`: the page that explains a fitted estimator. It needs no TensorFlow."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._errors import InputError
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._evaluation.page import style, write_page
from tfnpca._evaluation.shown import Colours, Gain, Shown, at_most, shown_ks
from tfnpca._evaluation.story import story
from tfnpca._io.dataset import number_labels
from tfnpca._names import plain, unnamed
from tfnpca._recipes.linear import linear_like
from tfnpca._rows import Rows


def report(
    model: NeuralPCA, X: Any, path: str | PathLike[str], *, labels: Any = None, title: str = ""
) -> Path:
    """Writes one self-contained HTML page on what `model` makes of the rows `X`.

    It has the gain over PCA on the rows that the fit held out, the map, the loadings, and the
    oddest rows with their reasons. Of more than 20,000 rows it shows a sample.

    Args:
        model: A fitted `NeuralPCA`.
        X: Rows as `transform` takes them. They may be those that it was fitted on. An index
            of a DataFrame's own names them on the page.
        path: The file to write. One that is there is replaced.
        labels: A class or a quantity for each row, or the name of a column of `X`. It colours
            the charts.
        title: The page's heading.
    """
    if not isinstance(model, NeuralPCA):
        raise InputError(f"report takes a fitted NeuralPCA, got {type(model).__name__}.")
    everything = Rows.of(model._rows(X))
    if len(everything) < 3:
        raise InputError(f"A report needs at least 3 rows, got {len(everything)}.")
    rows, record, colours = at_most(everything), model._record, None
    if labels is not None:
        import pandas as pd

        if isinstance(labels, str):
            if labels not in list(getattr(X, "columns", [])):
                raise InputError(f"labels names {labels!r}, which is no column of X.")
            labels = X[labels]
        if np.shape(labels) != (len(everything),):
            raise InputError(f"Expected {len(everything):,} labels, got {np.shape(labels)}.")
        cells = np.asarray(labels, object)[rows.index]
        index, classes = number_labels(list(map(plain, np.where(pd.isna(cells), None, cells))))
        colours = Colours(str(getattr(labels, "name", None) or "label"), index, classes)
    named = None if model.n_components is None else model.n_components_
    places = [i for i, k in enumerate(record.ks) if k in shown_ks(model._model, named)]
    ours, theirs = ([e[i] for i in places] for e in (record.errors, record.linear_errors))
    gain = Gain([record.ks[i] for i in places], ours, theirs, "the rows that the fit held out")
    names = model._origin["columns"] or unnamed(model.n_features_in_)
    linear = linear_like(model._model, rows)
    is_table = len(rows.shape) == 1
    fitted = is_table and everything.fingerprint == record.identity.get("the data's fingerprint")
    x = rows.take()
    shown = Shown(model._model, linear, x, rows.index + 1, names, colours, gain, named, fitted)
    if hasattr(X, "iloc") and not np.array_equal(X.index, np.arange(len(X))):
        index = np.array(list(map(plain, X.index[rows.index])), object)
        shown = replace(shown, row_names=index, numbering="Rows are named by the table's index.")
    with style():
        return write_page(Path(path), title or "A table in its components", story(shown))
