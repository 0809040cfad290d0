"""The fitter of a table, and of a map of a table or of images.

It loads TensorFlow only if there is something to train.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from tfnpca._components.base import Fit, Fitter
from tfnpca._components.outcome import Outcome, summarize, table_fallback
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables.autoencoder import CoordinateAutoencoder, earlier_autoencoder
from tfnpca._components.training_data import TrainingData
from tfnpca._core import deferred
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._training.run import Run
from tfnpca._training.schedule import AdamSettings, Schedule


class TableFitter(Fitter, tag="tables"):
    """Fits the components alone. The density is a mixture, which is fitted afterwards.

    Attributes:
        neighbors: If given, the first two components are a map that keeps so many of each row's
            neighbours near it.
    """

    takes_wide: ClassVar[bool] = True
    neighbors: int | None = None

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        if not self.schedule.steps:
            return summarize(data, Outcome.linear(data), run)
        outcome = self.fit_components(data, run)
        return summarize(data, outcome.for_mixture(), run)

    def fit_components(self, data: TrainingData, run: Run) -> Outcome:
        """The nonlinear model, or else linear PCA with a warning that says why."""
        if data.distinct_rows < SETTINGS.fewest_rows or not data.can_validate:
            reason = f"{data.distinct_rows} distinct rows are too few to tell a gain from noise"
            return table_fallback(data, reason)
        autoencoder = self.first_autoencoder(data, run)
        return deferred.nonlinear_table.fit_nonlinear(data, self.neighbors, autoencoder, run)

    def first_autoencoder(self, data: TrainingData, run: Run) -> CoordinateAutoencoder | None:
        """An autoencoder to go on training. With None, training starts at linear PCA.

        Only the subclass that resumes old checkpoints needs `data`, to find their axes again.
        """
        return earlier_autoencoder(run.warm_start) if run.warm_start else None


class Budget(NamedTuple):
    """More rows repay more steps: `steps_per_root_row * sqrt(rows)`, within the two bounds."""

    steps_per_root_row: int
    fewest_steps: int
    most_steps: int
    batch_size: int

    def steps(self, rows: int) -> int:
        steps = self.steps_per_root_row * math.sqrt(rows)
        return int(np.clip(steps, self.fewest_steps, self.most_steps))


TABLE_BUDGET = Budget(steps_per_root_row=40, fewest_steps=500, most_steps=1000, batch_size=192)
# A map's batch is larger, since the other rows in it are what a row is repelled from.
MAP_BUDGET = Budget(steps_per_root_row=30, fewest_steps=700, most_steps=3000, batch_size=384)
OPTIMIZER = AdamSettings(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)


@dataclass(frozen=True)
class TableSettings:
    """What a table and a map have in common.

    Attributes:
        smallest_batch: No batch is smaller, whatever the user asks for, since two of the losses
            compare the rows of a batch with each other.
        fewest_rows: The fewest distinct rows to train on. Fewer cannot tell a gain from noise.
    """

    learning_rate: float = 0.006
    warmup_steps: int = 30
    smallest_batch: int = 16
    fewest_rows: int = 40


SETTINGS = TableSettings()


def table_fitter(settings: FitSettings, rows: int) -> TableFitter:
    """The fitter for so many rows."""
    budget = MAP_BUDGET if settings.neighbors else TABLE_BUDGET
    usual = Schedule(
        steps=budget.steps(rows),
        batch_size=budget.batch_size,
        learning_rate=SETTINGS.learning_rate,
        warmup_steps=SETTINGS.warmup_steps,
        optimizer=OPTIMIZER,
    )
    schedule = settings.applied_to(usual)
    return TableFitter(
        seed=settings.seed,
        standardize=settings.standardize,
        components=settings.components,
        schedule=replace(schedule, batch_size=max(schedule.batch_size, SETTINGS.smallest_batch)),
        neighbors=settings.neighbors,
    )
