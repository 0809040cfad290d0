"""Held-out rows are as new to a model as future rows will be."""

import numpy as np
import pytest
from helpers import autoregressive
from sklearn.datasets import load_digits, load_iris

from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split, drifts
from tfnpca._io.dataset import seeded_split

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("rows", [100, 2000, 50_000])
@pytest.mark.parametrize("columns", [1, 6])
def test_a_process_in_time_is_told_from_independent_rows(rows, columns):
    x = autoregressive(rows, 0.95, columns=columns)
    assert drifts(Rows.of(x)) and not drifts(Rows.of(RNG.permutation(x)))


def test_a_slow_drift_is_found_under_noise_missing_values_and_a_constant():
    x = autoregressive(20_000, 0.999)
    x += 2 * x.std(axis=0) * RNG.normal(size=x.shape)
    x[RNG.random(x.shape) < 0.2] = np.nan
    assert drifts(Rows.of(np.column_stack([x, np.zeros(len(x))])))


def test_rows_in_time_order_are_held_out_in_long_stretches_away_from_the_ends():
    x = autoregressive(2000, 0.95)
    train, test = seeded_split(x)
    assert len(test) == pytest.approx(400, abs=10) and train.index[[0, -1]].tolist() == [0, 1999]
    assert np.mean(np.diff(test.index) == 1) > 0.97
    assert np.mean(np.diff(Split.of(Rows.of(x), 0).folds) == 0) > 0.97


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_a_table_sorted_by_class_has_every_class_in_every_fold(load):
    x, classes = load(return_X_y=True)
    order = np.lexsort((RNG.random(len(x)), classes))
    x, classes = x[order], classes[order]
    folds = Split.of(Rows.of(x), 0).folds
    for part in (*(folds == fold for fold in range(5)), seeded_split(x)[1].index):
        assert set(classes[part]) == set(classes)


@pytest.mark.parametrize("in_order", [False, True])
def test_repeated_rows_stay_together(in_order):
    x = autoregressive(300, 0.95 * in_order)
    split = Split.of(Rows.of(np.tile(x, (4, 1))), 0)
    for marks in (split.folds, split.held_out(200)):
        assert (marks.reshape(4, -1) == marks[:300]).all()
    assert 180 <= split.held_out(200).sum() <= 200


def test_a_common_row_of_discrete_columns_is_on_both_sides():
    x = RNG.integers(2, size=(1000, 3)).astype(float)
    train, test = seeded_split(x)
    assert len(np.unique(train.take(), axis=0)) == len(np.unique(test.take(), axis=0)) == 8


@pytest.mark.parametrize("count", [20, 30, 50])
def test_a_few_rows_of_one_cluster_are_no_duplicates_but_copies_are(count):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.unique(load_iris().data, axis=0))[:count]
    assert len(set(duplicate_groups(Rows.of(x)))) > 0.95 * count
    copies = np.tile(x, (3, 1)) + rng.normal(0, 0.002, (3 * count, 4))
    assert (np.diff(duplicate_groups(Rows.of(copies)).reshape(3, -1), axis=0) == 0).all()
