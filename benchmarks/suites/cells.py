"""Imputes hidden cells, or finds a biased cell by its contribution, beside the usual methods."""

import argparse
import math

import numpy as np
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from benchmarks.data import TrainTest, load_table
from benchmarks.printing import MarkdownTable
from tfnpca import NeuralPCA

_HIDDEN_SHARE = 0.2
_BIAS = 4.0  # standard deviations
_BIASED_ROWS = 2000  # about so many
_RIDGE = 1e-6  # lets the Gaussian invert a singular covariance


def run(args: argparse.Namespace) -> None:
    if args.task == "impute":
        headings = ["RMSE: tfnpca", "KNN", "Iterative", "Mean", "Over the better imputer"]
        measure = _imputation_errors
        number_format = ".3f"
    else:
        headings = ["Ranks first, %: tfnpca", "Gaussian", "PCA"]
        measure = _percent_ranked_first
        number_format = ".1f"

    results = MarkdownTable("Table", *headings)
    by_table = []
    for source in args.tables:
        table = load_table(source)
        figures = measure(table.split(args.seed), np.random.default_rng([args.seed, 1]))
        by_table.append(figures)
        results.add_numbers(table.name, figures, number_format)
    results.add_numbers("**Mean**", np.mean(by_table, axis=0), number_format)


def _imputation_errors(data: TrainTest, rng: np.random.Generator) -> list[float]:
    """The RMSE of the test rows' hidden cells. The training rows have as many hidden."""
    train = np.where(rng.random(data.train.shape) < _HIDDEN_SHARE, np.nan, data.train)
    is_hidden = rng.random(data.test.shape) < _HIDDEN_SHARE
    test = np.where(is_hidden, np.nan, data.test)

    def rmse(imputed: np.ndarray) -> float:
        return math.sqrt(np.mean(np.square(imputed - data.test)[is_hidden]))

    ours = rmse(NeuralPCA(missing="impute", random_state=0).fit(train).impute(test))
    neighbors = rmse(KNNImputer().fit(train).transform(test))
    iterative = rmse(IterativeImputer(random_state=0).fit(train).transform(test))
    mean = rmse(SimpleImputer().fit(train).transform(test))
    return [ours, neighbors, iterative, mean, ours / min(neighbors, iterative)]


def _percent_ranked_first(data: TrainTest, rng: np.random.Generator) -> list[float]:
    """How often the biased column contributes most. Each column takes its turn equally often."""
    train = data.train
    width = train.shape[1]
    biased_columns = np.repeat(np.arange(width), math.ceil(_BIASED_ROWS / width))
    x = data.test[rng.integers(len(data.test), size=len(biased_columns))]
    x[np.arange(len(x)), biased_columns] += _BIAS

    def percent_first(contributions: np.ndarray) -> float:
        return 100 * float(np.mean(contributions.argmax(axis=1) == biased_columns))

    # The density does not depend on the steps, so one is enough.
    ours = NeuralPCA(max_steps=1, random_state=0).fit(train).contributions(x)

    precision = np.linalg.inv(np.cov(train.T) + _RIDGE * np.eye(width))
    gaussian = np.square((x - train.mean(axis=0)) @ precision) / np.diag(precision)

    # PCA gets whichever k serves it best on these very rows.
    pca = PCA().fit(train)
    codes = pca.transform(x)
    by_k = [percent_first(np.square(codes[:, k:] @ pca.components_[k:])) for k in range(1, width)]
    return [percent_first(ours), percent_first(gaussian), max(by_k)]
