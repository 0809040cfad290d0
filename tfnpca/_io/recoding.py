"""Renumbers a file's categories, so that their codes are those of a fitted model."""

from dataclasses import replace

from tfnpca._columns.categories import Categories, recoded
from tfnpca._columns.schema import Schema
from tfnpca._core.rows import Rows
from tfnpca._io.dataset import Data, Dataset


def categories_of(data: Data) -> Categories:
    """The categories of each categorical column, by its index instead of its name."""
    columns = enumerate(data.columns or [])
    return {index: data.categories[name] for index, name in columns if name in data.categories}


def for_model(dataset: Dataset, schema: Schema | None) -> Dataset:
    """The same rows and split, with the categories numbered as `schema` has them."""
    data = dataset.data
    values = recoded(data.values, categories_of(data), schema, data.columns, warn=False)
    return replace(
        dataset,
        data=replace(data, values=values),
        train=Rows(values, dataset.train.index),
        test=Rows(values, dataset.test.index),
    )
