"""The default components of a table, and of a map of a table or of images.

linear PCA → autoencoder on the leading coordinates → regressions on the others
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from tfnpca._components.base import Fit, Fitter
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables.autoencoder import CoordinateFlow, earlier_flow
from tfnpca._components.training_data import TrainingData
from tfnpca._core import deferred
from tfnpca._core.errors import warn_linear
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._training.run import Run
from tfnpca._training.schedule import AdamSettings, Schedule


class Effort(NamedTuple):
    """More rows repay more steps: `steps_per_root_row`, from `fewest_steps` to `most_steps`."""

    steps_per_root_row: int
    fewest_steps: int
    most_steps: int
    batch_size: int

    def steps(self, rows: int) -> int:
        steps = self.steps_per_root_row * math.sqrt(rows)
        return int(np.clip(steps, self.fewest_steps, self.most_steps))


@dataclass(frozen=True)
class Settings:
    """Of the whole fit.

    Attributes:
        map: Its batch is larger, since the other rows in it are what a row is repelled from.
        smallest_batch: Two of the losses compare the rows of a batch with each other.
        fewest_rows: Distinct ones. Fewer cannot tell a gain from noise.
    """

    table: Effort = Effort(40, 500, 1000, batch_size=192)  # noqa: RUF009 (it is frozen)
    map: Effort = Effort(30, 700, 3000, batch_size=384)  # noqa: RUF009
    smallest_batch: int = 16
    learning_rate: float = 0.006
    warmup_steps: int = 30
    adam: AdamSettings = AdamSettings(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)  # noqa: RUF009
    fewest_rows: int = 40


SETTINGS = Settings()


def table_fitter(settings: FitSettings, rows: int) -> "TableFitter":
    effort = SETTINGS.map if settings.neighbors else SETTINGS.table
    schedule = settings.applied_to(
        Schedule(
            effort.steps(rows),
            effort.batch_size,
            SETTINGS.learning_rate,
            SETTINGS.warmup_steps,
            SETTINGS.adam,
        )
    )
    schedule = replace(schedule, batch_size=max(schedule.batch_size, SETTINGS.smallest_batch))
    return TableFitter(
        settings.seed, settings.standardize, settings.components, schedule, settings.neighbors
    )


class TableFitter(Fitter, tag="tables"):
    """With `neighbors`, the first two components are a map that keeps that many together."""

    takes_wide: ClassVar[bool] = True
    neighbors: int | None = None

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        linear = Outcome.linear(data)
        if not self.schedule.steps:
            return summarize(data, linear, run)
        found = self.components_of(data, run)
        if isinstance(found, Outcome):
            return summarize(data, found.for_mixture(), run)
        if data.scaler.features > 1:
            warn_linear(found)
        return summarize(data, linear.for_mixture(), run)

    def components_of(self, data: TrainingData, run: Run) -> Outcome | str:
        """The nonlinear model, or the reason why there is none."""
        if data.distinct_rows < SETTINGS.fewest_rows or not data.can_validate:
            return f"{data.distinct_rows} distinct rows are too few to tell a gain from noise"
        return deferred.nonlinear_table.fit_components(
            data, self.neighbors, self.first_flow(data, run), run
        )

    def first_flow(self, data: TrainingData, run: Run) -> CoordinateFlow | None:
        """One to go on training. None starts at linear PCA."""
        return earlier_flow(run.warm_start) if run.warm_start else None
