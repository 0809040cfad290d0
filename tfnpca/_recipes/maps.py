"""The fit that keeps neighbours together, for tables and images."""

import math

from tfnpca._errors import InputError
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._fitting.run import Run
from tfnpca._fitting.soap import Soap
from tfnpca._recipes.base import Outcome, Problem
from tfnpca._recipes.request import Request
from tfnpca._recipes.tables import Tables

LARGE = 5000  # rows; from here on a better optimizer pays, and the networks can be smaller
_MIN_BATCH = 16


def map_plan(request: Request, shape: tuple[int, ...], rows: int) -> "Maps":
    assert request.neighbors
    if rows < LARGE:
        size, rate, adam = 256, 5e-3, Adam(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)
    else:
        size, rate, adam = 512, 1e-2, Soap(clip_norm=1.0, weight_decay=0.02, average_decay=0.97)
    steps = min(max(int(45 * math.sqrt(rows)), 1200), 4000)
    values = request.schedule(steps=steps, batch_size=size, learning_rate=rate)
    if values["batch_size"] < _MIN_BATCH:
        raise InputError(
            f"A map needs batches of at least {_MIN_BATCH} rows, which repel each other; "
            f"got {values['batch_size']}."
        )
    return Maps(*request.basics, Schedule(**values, warmup_steps=30, adam=adam), request.neighbors)


class Maps(Tables, tag="maps"):
    """A table's fit with another component stage. Images take it too, as tables of pixels."""

    neighbors: int

    def components_of(self, problem: Problem, run: Run) -> Outcome | str:
        from tfnpca._recipes.map_stage import charted  # it needs TensorFlow

        return charted(problem, self.neighbors, run)
