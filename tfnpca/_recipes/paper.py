"""The method as Li and Hooi publish it: one stage, on likelihood alone, and no validation."""

import math
from typing import Any, ClassVar

import numpy as np

from tfnpca._bijectors.namespace import TF
from tfnpca._errors import InputError
from tfnpca._fitting.batches import Batches
from tfnpca._fitting.loop import Stage, train
from tfnpca._fitting.objective import Objective
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._fitting.run import Run
from tfnpca._layers import flows
from tfnpca._layers.base import Layer, Stack, Start
from tfnpca._layers.external import Continuous
from tfnpca._losses.likelihood import Likelihood
from tfnpca._model.model import Model
from tfnpca._recipes.anchors import knots
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.calibration import flow_outputs, pooled_block, refined
from tfnpca._recipes.paper_block import PaperBlock
from tfnpca._recipes.request import VARIANTS, Request
from tfnpca._rows import Rows, spool
from tfnpca._specs import Weights, mapped
from tfnpca._splitting import Split

LEVELS = 3
BUDGETS = {
    "paper": {"couplings": 7, "hidden": 96, "blocks": 3},
    "small": {"couplings": 2, "hidden": 32, "blocks": 1},
}


def padded_shape(shape: tuple[int, ...], levels: int = LEVELS) -> tuple[int, ...]:
    """The multiscale flow halves each side of an image once for each level."""
    if len(shape) != 3:
        return shape
    return (*(side + -side % 2**levels for side in shape[:2]), shape[2])


def paper_plan(request: Request, shape: tuple[int, ...], rows: int) -> "Paper":
    padded, chunk_size, smallest = padded_shape(shape), None, 0.005
    n = math.prod(padded)
    if len(shape) == 3:
        flow: Layer = flows.multiscale(padded, LEVELS, **BUDGETS[request.budget])
        values, chunk_size = {"steps": 100_000, "batch_size": 1800, "learning_rate": 5e-4}, 100
        if (
            request.budget == "small"
        ):  # as many rows for each dimension as the paper's 1,800 for 1,024
            values = {"steps": 2500, "batch_size": n * 1800 // 1024, "learning_rate": 3e-3}
            chunk_size = None
    else:
        flow = flows.ordered_couplings(n, hidden=128, affine=0, splines=6, reach=1.5)
        flow = Continuous(n, still=False) if request.flow == "ffjord" else flow
        values = {"steps": 2000, "batch_size": min(max(256, 2 * n), rows)}
    if (
        request.spirals
    ):  # more steps fit the density better, but mix the arms in the first component
        values, smallest = {"steps": 1500, "batch_size": 100}, math.sqrt(0.1)
    request.check(padded, rows)
    schedule = Schedule(**request.schedule(**values), warmup_steps=0, adam=Adam(0.999, None))
    batch_norm, rotation, isotropic = VARIANTS[request.variant]
    if rotation == "batch" and min(schedule.batch_size, rows) <= n:
        raise InputError(
            f"The paper's recipe takes a rotation from each batch, which needs more rows than the "
            f"{n} dimensions; the batch size is {schedule.batch_size} and the data has {rows} "
            "rows. Use a larger batch, or the default recipe."
        )
    if batch_norm and schedule.batch_size < 2:
        raise InputError("The paper's BatchNorm needs a batch of at least 2 rows.")
    block = PaperBlock(n, batch_norm, rotation, 1.0 if isotropic else smallest)
    return Paper(*request.basics, schedule, padded, (flow,), block, chunk_size, request.post_pca)


class Paper(Plan, tag="paper"):
    """With `post_pca`, the finished model's codes go through linear PCA."""

    screens: ClassVar[bool] = False
    padded: tuple[int, ...]
    flow: tuple[Layer, ...]
    block: PaperBlock
    chunk_size: int | None
    post_pca: bool

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        problem = Problem(self, rows, split, self.padded)
        stage = PaperStage(self, problem)
        model = stage.calibrate(train(stage, run))
        return problem.result(run, Outcome(model, model, self.schedule.steps))


class PaperStage(Stage):
    name = "paper"

    def __init__(self, plan: Paper, problem: Problem) -> None:
        self._plan, self._problem, self.schedule, self.notes = plan, problem, plan.schedule, {}
        size, rng = plan.schedule.batch_size, np.random.default_rng([plan.seed, 0])
        flow, self._batches = Stack(plan.flow), Batches(len(problem.rows), size, plan.seed)
        self.objective = Objective(flow, plan.block, (Likelihood(),), size, plan.chunk_size)
        weights, (block, state) = flow.init(Start(rng, knots=knots(problem))), plan.block.start(rng)
        if len(plan.padded) == 3:  # ActNorm starts from the first batch
            settled = mapped(lambda w: TF.asarray(w, "float32"), weights)
            flow.settle(TF, settled, TF.constant(self._noisy(0)[: plan.chunk_size]))
            weights = TF.nest.map_structure(lambda w, s: np.asarray(s, w.dtype), weights, settled)
        state = self.objective.start(problem.setting()) | {"block": state}
        self.start = {"weights": {"flow": weights, "block": block}, "state": state}

    def batch(self, step: int, trainer: Any = None) -> Weights:
        return self._problem.batch(self._batches.positions(step), self._batches.rng(step))

    def _noisy(self, step: int) -> np.ndarray:
        return np.asarray(sum(self.batch(step).values()))

    def calibrate(self, weights: Weights) -> Model:
        """Freezes the statistics over the batches of the last epoch, as in the paper."""
        plan, rows, frame = self._plan, self._problem.rows, self._problem.frame
        flow = refined(plan.flow, weights["flow"], frame.to_units(rows.sample(512).take()))
        count = max(1, min(self.schedule.steps, len(rows) // self.schedule.batch_size))
        last = map(self._noisy, range(max(self.schedule.steps, count))[-count:])
        batches = spool(h[np.newaxis] for h in flow_outputs(flow, weights["flow"], last))
        block = plan.block.freeze(weights["block"], batches)
        if plan.post_pca:  # PCA of the codes is PCA of BatchNorm's output, whatever came between
            gain = block.scale / np.sqrt(block.variance)
            block = pooled_block(batches, frame.features, lambda _: gain)
        return Model.of(frame, flow, weights["flow"], block)
