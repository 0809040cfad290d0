"""A whole fit, as a list of stages. `NeuralPCA.fit` and the train command both call `fit_model`.

    schema → rows to use → split → imputation → components → density → calibration → model

The schema comes from the caller, which knows the DataFrame or the file (`_columns/categories.py`).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._columns.outliers import without_outliers
from tfnpca._columns.schema import Schema
from tfnpca._components.base import Fitter
from tfnpca._components.choice import choose_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._components.summary import FitSummary
from tfnpca._core.rows import Rows, in_chunks
from tfnpca._core.splitting import Split
from tfnpca._core.streams import Stream
from tfnpca._density.clustering import GAUSSIANS, ONE_GAUSSIAN, MixtureSettings
from tfnpca._density.stochastic_em import impute_training_rows
from tfnpca._density.table import TableDensity, fit_density
from tfnpca._layers.flow_model import FlowModel
from tfnpca._model.model import Model
from tfnpca._model.training_rows import observed_rows, with_indicators
from tfnpca._training.run import Run

if TYPE_CHECKING:
    from tensorflow_probability.python.bijectors import Bijector


class FitResult(NamedTuple):
    """What `fit_model` returns.

    Attributes:
        model: The fitted model.
        linear: Linear PCA of the same rows, to compare it with.
        summary: What the fit measured.
        rows: The rows that were used, with any missing value imputed.
        density: The model's mixture, with its cross-validation on those rows.
    """

    model: Model
    linear: Model
    summary: FitSummary
    rows: Rows
    density: TableDensity

    def held_out_p_values(self, x: np.ndarray) -> np.ndarray:
        """The p-value of each row of the fitted table `x`, by a density that has not seen it."""
        p_values = np.empty(x.shape[0])
        fitted = self.rows.index[self.density.sampled]
        p_values[fitted] = self.density.held_out_p_values()
        for unseen in Rows.of(x).without(fitted).parts():
            values = unseen.take()
            p_values[unseen.index] = in_chunks(self.model.p_values, values, self.model.row_cost)
        return p_values


def fit_model(
    fitter: Fitter,
    rows: Rows,
    schema: Schema | None,
    run: Run,
    split_of: Callable[[Rows, list[int]], Split] = Split.of,
) -> FitResult:
    """Fits the components and the density.

    Args:
        fitter: How to fit the components, from `fitter_for`.
        rows: A table or images. A category is its number in `schema`, and a missing value is NaN.
        schema: The schema of a table that has categories or may have missing values. Otherwise
            None.
        run: The monitor, the checkpoints, the devices, and any model to start from.
        split_of: Gives the split of some rows for a seed. A run of an old format brings its own.
    """
    layout = (schema or Schema(math.prod(rows.shape))).layout
    settings = _mixture_settings(fitter, rows, layout)

    # 1. Leave out the rows that are empty, or hold an outlier such as a typing error. With no steps
    # the model is plain PCA, which keeps its outliers. `without_outliers` also gives the warning of
    # constant columns, so a fit that skips it has none.
    has_missing = False
    if schema:
        rows, has_missing = observed_rows(rows, run.columns)
    if _is_table(rows.shape) and fitter.drops_outliers and fitter.schedule.steps:
        rows = without_outliers(rows, layout.numeric, run.columns)

    # 2. Choose the rows to hold out, once for every later stage.
    features = with_indicators(rows, schema)
    split = split_of(features, [fitter.seed, Stream.SPLIT])

    # 3. Draw a value for each missing one, since the components need complete rows.
    if has_missing:
        rows = impute_training_rows(rows, layout, split, settings, fitter.seed)
        features = with_indicators(rows, schema)

    # 4. Fit the components. Images and chosen flows get their density here too.
    components, linear, summary = fitter.fit(features, split, run)
    if schema:  # only the mixture gives a category a probability, and leaves a missing value out
        components = replace(components, density=None)

    # 5. Fit the mixture, and score each row by a mixture that has not seen it.
    density = _fit_mixture(components, rows, layout, split, settings, fitter.seed)

    # 6. Calibrate the p-values by those scores, and the samples by the columns' margins.
    model = _calibrated_model(components, schema, density)
    return FitResult(model, Model.from_flow(linear), summary, rows, density)


def fitter_for(
    settings: FitSettings, rows: Rows, schema: Schema | None, bijector: "Bijector | None" = None
) -> Fitter:
    """The fitter for these rows. `bijector` is a user's own flow."""
    if schema is None or not schema.categorical:
        return choose_fitter(settings, rows.shape, len(rows), bijector)
    settings = replace(settings, standardize=True)  # categories have no units to compare with
    return choose_fitter(settings, schema.feature_columns.shape, len(rows), bijector)


def refitted_density(model: Model, x: np.ndarray) -> TableDensity:
    """A density like the model's, cross-validated on these rows of a table."""
    settings = ONE_GAUSSIAN if model.dof == ONE_GAUSSIAN.dof else MixtureSettings()
    rows = Rows.of(x)
    split = Split.of(Rows.of(model.to_indicators(x)), seed=0)
    is_missing = np.isnan(x)
    if is_missing.any():
        is_empty = is_missing.all(axis=0)
        if is_empty.any():  # a column that these rows never have can only come from the model
            rows = Rows.of(np.where(is_empty, model.impute(x), x))
        rows = impute_training_rows(rows, model.layout, split, settings, seed=0)
    return fit_density(rows, model.layout, split, settings, seed=0)


def _is_table(row_shape: tuple[int, ...]) -> bool:
    return len(row_shape) == 1


def _mixture_settings(fitter: Fitter, rows: Rows, layout: Layout) -> MixtureSettings:
    # With no steps the model is PCA and one Gaussian, unless it has categories. Those depend on
    # the numbers only through the mixture components, so they need several of them.
    if not fitter.schedule.steps and not len(layout.categorical):
        return ONE_GAUSSIAN
    if _is_table(rows.shape):
        return MixtureSettings()
    return GAUSSIANS  # heavy tails spoil sampled images


def _fit_mixture(
    components: FlowModel,
    rows: Rows,
    layout: Layout,
    split: Split,
    settings: MixtureSettings,
    seed: int,
) -> TableDensity:
    # Where images have a density of their own, the mixture only imputes and explains pixels.
    if components.density and not _is_table(rows.shape):
        return fit_density(rows, layout, split, ONE_GAUSSIAN, seed, validate=False)
    return fit_density(rows, layout, split, settings, seed)


def _calibrated_model(components: FlowModel, schema: Schema | None, density: TableDensity) -> Model:
    model = Model.from_flow(components, schema=schema).with_mixture(density.fitted.mixture)
    if len(density.scores):
        model = model.with_held_out_scores(density.scores)
    if _is_table(model.shape):
        return model.with_margins(model.margins_matched_to_samples(density.margins))
    return model.with_margins(density.margins.ends())
