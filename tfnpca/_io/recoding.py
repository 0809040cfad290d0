"""A file's categories, numbered as a model has them."""

from dataclasses import replace

from tfnpca._columns.categories import Categories, recoded
from tfnpca._columns.schema import Schema
from tfnpca._core.rows import Rows
from tfnpca._io.dataset import Data, Dataset


def categories_of(data: Data) -> Categories:
    names = enumerate(data.columns or [])
    return {j: data.categories[name] for j, name in names if name in data.categories}


def for_model(dataset: Dataset, columns: Schema | None) -> Dataset:
    """With the labels numbered as `columns` has them."""
    data = dataset.data
    values = recoded(data.values, categories_of(data), columns, data.columns, warn=False)
    train, test = (Rows(values, rows.index) for rows in (dataset.train, dataset.test))
    return replace(dataset, data=replace(data, values=values), train=train, test=test)
