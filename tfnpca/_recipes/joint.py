"""One stage that starts at linear PCA, and trains a flow for likelihood and reconstruction at once.

Checkpoints are measured on held-out rows. The best is kept only if it clearly beats linear PCA.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tfnpca._errors import warn_linear
from tfnpca._fitting.batches import Batches
from tfnpca._fitting.loop import train
from tfnpca._fitting.objective import Objective
from tfnpca._fitting.run import Run
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Layer, Stack, Start
from tfnpca._losses.base import Term
from tfnpca._losses.neighbours import Neighbours
from tfnpca._losses.reconstruction import Reconstruction
from tfnpca._model.frame import Summary
from tfnpca._model.model import Model
from tfnpca._model.scores import bits_per_dimension, doubling
from tfnpca._recipes.anchors import basis, knots
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.calibration import flow_outputs, pooled_block, refined
from tfnpca._recipes.descriptor import describe, nearest_rows
from tfnpca._recipes.linear import linear_model
from tfnpca._recipes.running_block import RunningBlock
from tfnpca._recipes.selection import JudgedStage, Scores, gain, score
from tfnpca._rows import Rows, in_chunks
from tfnpca._specs import Weights
from tfnpca._splitting import Split


def reconstruction(
    weight: float, features: int, components: int | None, offset: int = 0
) -> Reconstruction:
    """For k up to `components`, which half the rows take, or else up to half the columns."""
    top = max(1, min(components or np.clip(features // 2, 16, 128), features - 1))
    return Reconstruction(weight, top=int(top), offset=offset, top_share=0.5 * (components == top))


class Joint(Plan, tag="joint"):
    """The rotation moves every `refresh_every` steps. `descriptor` names that of an image."""

    flow: tuple[Layer, ...]
    block: RunningBlock
    terms: tuple[Term, ...]
    refresh_every: int
    descriptor: str | None = None

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        table = len(rows.shape) == 1
        problem = Problem(self, rows, split)
        outcome = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps or len(problem.held_out) < 2:
            return problem.result(run, outcome)
        stage = JointStage(self, problem, run)
        weights = train(stage, run)
        if kept_step := int(stage.notes["best_step"]):
            x = rows.sample(20_000 if table else 512).take().astype(float)
            flow = refined(
                self.flow, weights["flow"], problem.frame.to_units(x[:: 1 + len(x) // 512])
            )
            model = stage.calibrate(weights, rows, flow)
            # The spread has the noise in it, which may be most of a rare column's.
            variances = in_chunks(model.encode, x, x.shape[1]).var(axis=0) if table else None
            outcome = Outcome(model, stage.calibrate(weights), kept_step, variances)
        else:
            warn_linear("no checkpoint clearly beat it on the held-out rows")
        return problem.result(run, outcome)


class JointStage(JudgedStage):
    name = "joint"

    def __init__(self, plan: Joint, problem: Problem, run: Run) -> None:
        super().__init__(plan.schedule, run.monitor)
        self._plan, self._problem = plan, problem
        rows, frame, size = problem.training, problem.frame, plan.schedule.batch_size
        least = {"spectrum": 32, "gaps": 32, "neighbours": 4}  # rows in a batch, for its statistics
        terms = tuple(term for term in plan.terms if size >= least.get(term.name, 0))
        self._described = np.empty((len(rows), 0), "f4")
        if plan.descriptor:
            self._described = describe(rows, problem.summary, plan.descriptor)
        paired = any(isinstance(term, Neighbours) for term in terms)
        neighbours = nearest_rows(self._described) if paired else None
        self._batches = Batches(len(rows), size, plan.seed, neighbours)
        block = plan.block if size >= 32 else replace(plan.block, batch_moments=False)
        self._block, self._first_state = block.start(problem.covariance, frame.gain)
        self.objective = Objective(Stack(plan.flow), self._block, terms, size)
        leading = getattr(plan.flow[-1], "leading", 0)
        start = Start(
            np.random.default_rng([plan.seed, 0]), *basis(problem, leading), knots(problem)
        )
        scales = {"log_scale": np.zeros(frame.features, "f4")}
        weights = {"flow": Stack(plan.flow).init(start), "block": scales}
        state = self.objective.start(problem.setting(self._described.shape[1]))
        self.start = {"weights": weights, "state": state | {"block": self._first_state}}

        self._error = next(term for term in terms if isinstance(term, Reconstruction))
        self._few = rows.sample(max(10_000, 10 * frame.features))
        self.ks = doubling(self._error.top)
        self.linear = score(problem.rival, problem.held_out, self.ks)
        if len(self._few) < len(rows):
            # A covariance from N rows costs about n²/4N nats, and a checkpoint has only these.
            like = linear_model(Summary(rows.shape).add(self._few), frame)[0]
            self.linear = score(like, problem.held_out, [1])._replace(errors=self.linear.errors)

    def batch(self, step: int, trainer: Trainer) -> Weights:
        # The flow moves fastest at the start, and the statistics have to keep up.
        every = self._plan.refresh_every
        every = every if step > 3 * every else max(every // 4, 1)
        if self.notes.pop("stale", False) or (step and step % every == 0):
            now = (trainer.read(part, "block") for part in ("weights", "state"))
            trainer.write({"state": {"block": self._block.refreshed(*now)}})
        positions, rng = self._batches.positions(step), self._batches.rng(step)
        batch = self._problem.batch(positions, rng) | self.objective.draw(rng)
        return batch | {"described": np.asarray(self._described[positions])}

    def calibrate(
        self, weights: Weights, rows: Rows | None = None, flow: tuple[Layer, ...] | None = None
    ) -> Model:
        """Freezes the block on dequantised rows: by default, a sample of the training rows."""
        frame, flow, rng = self._problem.frame, flow or self._plan.flow, np.random.default_rng(0)
        chunks = (rows or self._few).chunks()
        inputs = (frame.to_units(x) + frame.draw_noise(len(x), rng) for x in chunks)
        outputs = flow_outputs(flow, weights["flow"], inputs)
        gain = partial(self._block.gain, weights["block"], self._first_state)
        block = pooled_block(outputs, frame.features, lambda variance: frame.gain * gain(variance))
        return Model.of(frame, flow, weights["flow"], block)

    def scores(self, weights: Weights) -> Scores:
        return score(self.calibrate(weights), self._problem.held_out, self.ks)

    def merit(self, scores: Scores) -> float:
        return gain(scores, self.linear, self._error.weight, self._problem.frame.features)

    def logged(self, scores: Scores) -> dict[str, float]:
        features = self._problem.frame.features
        return {"bits_per_dimension": bits_per_dimension(scores.log_prob, features)}
