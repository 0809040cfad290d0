"""A whole fit: the rows to use, their split, the components, the density and its calibration."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfnpca._columns.outliers import without_outliers
from tfnpca._columns.schema import Schema
from tfnpca._components.base import Fitter
from tfnpca._components.choice import choose_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._components.summary import FitSummary
from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import DataWarning, InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, in_chunks, spool
from tfnpca._core.splitting import Split
from tfnpca._density.clustering import GAUSSIANS, ONE_GAUSSIAN, MixtureSettings
from tfnpca._density.stochastic_em import impute_training_rows
from tfnpca._density.table import TableDensity, fit_density
from tfnpca._layers.scaler import check_magnitudes
from tfnpca._model.model import Model
from tfnpca._training.run import Run


class Result(NamedTuple):
    """The model, linear PCA on the same rows, the record, and the `rows` that had the `density`."""

    model: Model
    linear: Model
    record: FitSummary
    rows: Rows
    density: TableDensity

    def held_out_p_values(self, x: np.ndarray) -> np.ndarray:
        """Of each row of the table `x` that was fitted, by a density that has not seen it."""
        p_values = np.empty(x.shape[0])
        fitted = self.rows.index[self.density.sampled]
        p_values[fitted] = self.density.held_out_p_values()
        others = Rows.of(x).without(fitted)
        for part in others.parts():
            p_values[part.index] = in_chunks(self.model.p_values, part.take(), self.model.row_cost)
        return p_values


def fitter_for(
    settings: FitSettings, rows: Rows, columns: Schema | None, flow: object = None
) -> Fitter:
    """Beside labels, which have no units, the numbers are always standardised."""
    if columns is None or not columns.categorical:
        return choose_fitter(settings, rows.shape, len(rows), flow)
    return choose_fitter(
        replace(settings, standardize=True), columns.feature_columns.shape, len(rows), flow
    )


def fit_model(
    fitter: Fitter,
    rows: Rows,
    columns: Schema | None,
    run: Run,
    split_of: Callable[[Rows, list[int]], Split] = Split.of,
) -> Result:
    """Fits `rows`, whose categories are numbered as `columns` has them."""
    schema = columns or Schema(math.prod(rows.shape))
    is_table = len(rows.shape) == 1
    density_settings = (
        MixtureSettings() if is_table else GAUSSIANS
    )  # heavy tails would spoil sampled images
    if (
        not fitter.schedule.steps and not schema.categorical
    ):  # categories depend only on a component
        density_settings = ONE_GAUSSIAN

    has_missing = False
    if columns:
        rows, has_missing = _observed(rows, run.columns)
    if is_table and fitter.drops_outliers and fitter.schedule.steps:
        rows = without_outliers(rows, schema.layout.numeric, run.columns)
    features = _expanded(rows, schema)
    split = split_of(features, [fitter.seed, 6])
    if has_missing:
        rows = impute_training_rows(rows, schema.layout, split, density_settings, fitter.seed)
        features = _expanded(rows, schema)

    flow, linear, record = fitter.fit(features, split, run)

    # Only the mixture gives a category a probability, and integrates a missing value out.
    model = Model.around(replace(flow, density=None) if columns else flow, columns)
    if model.density and not is_table:  # the mixture will only impute and explain pixels
        density = fit_density(rows, schema.layout, split, ONE_GAUSSIAN, fitter.seed, validate=False)
    else:
        density = fit_density(rows, schema.layout, split, density_settings, fitter.seed)
    return Result(_with_density(model, density), Model.around(linear), record, rows, density)


def refitted_density(model: Model, x: np.ndarray) -> TableDensity:
    """A density like the model's, cross-validated on these rows of a table."""
    density_settings = ONE_GAUSSIAN if model.dof == ONE_GAUSSIAN.dof else MixtureSettings()
    rows = Rows.of(x)
    split = Split.of(Rows.of(model.expand(x)), seed=0)
    if np.isnan(x).any():
        # A column that these rows never have can only be taken from the model.
        if (is_empty := np.isnan(x).all(axis=0)).any():
            rows = Rows.of(np.where(is_empty, model.impute(x), x))
        rows = impute_training_rows(rows, model.layout, split, density_settings, seed=0)
    return fit_density(rows, model.layout, split, density_settings, seed=0)


def _with_density(model: Model, density: TableDensity) -> Model:
    model = model.with_mixture(density.fitted.mixture)
    if len(density.scores):
        facts = model.weights.get("facts", {}) | {"scores": density.scores}
        model = replace(model, weights=model.weights | {"facts": facts})
    is_table = len(model.shape) == 1
    return model.with_margins(
        model.matched(density.margins) if is_table else density.margins.ends()
    )


def _expanded(rows: Rows, columns: Schema) -> Rows:
    """The rows as the components take them, with indicators in place of labels."""
    if not columns.categorical:
        return rows
    array = spool(columns.expand(NUMPY, x) for x in Rows.of(rows.array).chunks())
    gaps = rows.imputed
    if gaps is not None:
        gaps = spool(marks[:, columns.feature_columns] for marks in Rows.of(gaps).chunks())
    return Rows(array, rows.index, gaps, columns.is_indicator)


def _observed(rows: Rows, names: Sequence[str] | None) -> tuple[Rows, bool]:
    """The rows in which something is known, and whether they have any gap."""
    known, counts = np.zeros(rows.shape, bool), []
    for x in rows.chunks():
        known |= (seen := ~np.isnan(x)).any(axis=0)
        counts.append(seen.sum(axis=1))
        check_magnitudes(np.max(np.abs(x), axis=0, where=seen, initial=0))
    if not known.all():
        empty = [repr(names[j]) if names else j + 1 for j in np.flatnonzero(~known).tolist()]
        raise InputError(
            f"No cell of these columns is known in the rows to fit, so nothing can fill them: "
            f"{listed(empty)}. Leave them out."
        )
    cells = np.concatenate(counts)
    if not cells.all():
        message = "No cell of these rows is known, so the fit leaves them out"
        found = listed(rows.index[cells == 0] + 1)
        warnings.warn(f"{message}: {found}. Rows count from 1.", DataWarning, stacklevel=2)
    if np.count_nonzero(cells) < 2:
        raise InputError("Fitting needs at least 2 rows in which a cell is known.")
    return rows.subset(cells > 0), bool((cells[cells > 0] < len(known)).any())
