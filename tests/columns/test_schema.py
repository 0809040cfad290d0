"""A schema's indicators, against scikit-learn's `OneHotEncoder`."""

import numpy as np
import pytest
from sklearn.preprocessing import OneHotEncoder

from tfnpca import DataWarning
from tfnpca._columns.categories import infer_schema, recoded
from tfnpca._columns.layout import UNSEEN
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows

NAMES = ["size", "shop", "weight"]
SHOPS = np.array(["east", "north", "pier", "quay", "west"])


def shop_table(counts):
    """A categorical column between two of numbers, with this many rows of each shop."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    x = rng.normal(size=(len(codes), 3))
    x[:, 1] = codes
    categories = {1: SHOPS.tolist()}
    schema = infer_schema(Rows.of(x), categories, {}, allow_missing=True)
    return schema, recoded(x, categories, schema, NAMES, warn=False), SHOPS[codes]


@pytest.mark.parametrize("counts", [[300, 200, 100, 200, 200], [500, 300, 3, 1, 200]])
def test_the_indicators_are_a_one_hot_encoding_in_which_rare_categories_share_one(counts):
    schema, x, shops = shop_table(counts)
    encoder = OneHotEncoder(min_frequency=5, sparse_output=False)
    expected = np.column_stack([x[:, 0], encoder.fit_transform(shops[:, None]), x[:, 2]])
    np.testing.assert_array_equal(schema.to_indicators(NUMPY, x), expected)


def test_contracting_gives_common_categories_back_and_no_name_to_the_others():
    schema, x, shops = shop_table([500, 300, 3, 1, 200])
    back = schema.to_categories(NUMPY, schema.to_indicators(NUMPY, x))
    is_rare = np.isin(shops, ["pier", "quay"])
    np.testing.assert_array_equal(back[~is_rare], x[~is_rare])
    assert (back[is_rare, 1] == UNSEEN).all()
    shop_features = ["shop = east", "shop = north", "shop = west", "shop = (other)"]
    assert schema.feature_names(NAMES) == ["size", *shop_features, "weight"]


def test_a_missing_category_leaves_its_indicators_missing():
    schema, _, _ = shop_table([50, 50])
    features = schema.to_indicators(NUMPY, np.array([[1.0, np.nan, 2.0]]))
    np.testing.assert_array_equal(features, [[1, np.nan, np.nan, 2]])


def test_another_tables_codes_become_the_schemas_and_one_rows_category_is_not_stored():
    schema, _, _ = shop_table([500, 300, 3, 1, 200])
    later = np.zeros((4, 3))
    later[:, 1] = [0, 1, 2, np.nan]
    with pytest.warns(DataWarning, match="'quay' in column 'shop'"):
        codes = recoded(later, {1: ["west", "pier", "quay"]}, schema, NAMES)[:, 1]
    stored = schema.categorical[0].categories
    assert [stored[int(code)] for code in codes[:2]] == ["west", "pier"]
    assert codes[2] == UNSEEN and "quay" not in stored
    assert np.isnan(codes[3])
