"""The component stage for images: an invertible autoencoder, trained to reconstruct from any k."""

from dataclasses import fields, replace

import numpy as np
import tensorflow as tf

from tfnpca._fitting.batches import Batches
from tfnpca._fitting.objective import Objective, TrainingBlock
from tfnpca._fitting.run import Run
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.block import Affine
from tfnpca._layers.manifold import CodeOnly, Manifold
from tfnpca._losses.base import Coded, Term
from tfnpca._losses.neighbours import Neighbours
from tfnpca._losses.whiteness import Whiteness
from tfnpca._model.model import Block, Model
from tfnpca._model.scores import doubling, errors
from tfnpca._recipes.base import Problem
from tfnpca._recipes.calibration import flow_outputs
from tfnpca._recipes.descriptor import describe, most_alike
from tfnpca._recipes.selection import JudgedStage, Scores, gain
from tfnpca._rows import Rows
from tfnpca._specs import Weights
from tfnpca._statistics import Moments, orient, principal_axes, scaled


def basis(problem: Problem, leading: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that read the leading principal coordinates, and that write them back."""
    gain = problem.frame.gain
    values, axes = principal_axes(scaled(problem.covariance, gain))
    spread, axes = np.sqrt(values[:leading]), axes[:, :leading]
    if len(problem.frame.shape) == 3:
        # Halfway to whitened: the networks still see which of an image's components are large.
        spread = 1.5 * np.sqrt(spread * gain[0])
    return gain[:, None] * axes / spread, spread[:, None] * axes.T / gain


def _earlier_weights(model: Model, gain: np.ndarray) -> Weights:
    """An image model's, without the whitening of its code, and for a frame with this gain."""
    weights = model.weights["0"]
    change = gain / model.frame.gain
    return weights | {
        "inner": weights["inner"].get("0", {}),
        "read": weights["read"] * change[:, None],
        "write": weights["write"] / change,
    }


class Standardized(TrainingBlock):
    """Divides the code by the standard deviations that it starts with."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Coded:
        z = h / state["spread"]
        return Coded(z, lambda cut: cut * state["spread"], 0.0, z)


class ManifoldStage(JudgedStage):
    name = "components"

    def __init__(
        self, layer: Manifold, seen: int, terms: tuple[Term, ...], problem: Problem, run: Run
    ) -> None:
        super().__init__(problem.plan.schedule, run.monitor)
        self._layer, self._problem = layer, problem
        plan, rows, frame = problem.plan, problem.training, problem.frame
        size = plan.schedule.batch_size
        terms = tuple(
            term for term in terms if size >= 4 or not isinstance(term, Neighbours | Whiteness)
        )
        self._described = describe(rows, problem.summary, "patches")
        paired = any(isinstance(term, Neighbours) for term in terms)
        neighbours = most_alike(self._described) if paired else None
        self._batches = Batches(len(rows), size, plan.seed, neighbours)
        code = CodeOnly(*(getattr(layer, field.name) for field in fields(layer)))
        self.objective = Objective(Stack((code,)), Standardized(), terms, size)

        covariance = scaled(problem.covariance, frame.gain)
        if run.warm_start and not run.warm_start.model.linear:
            earlier = run.warm_start.model
            weights = _earlier_weights(earlier, frame.gain)
            self._axes = earlier.axes(frame.features)
            variances = np.sum(covariance @ self._axes * self._axes, axis=0)
            self._values = np.maximum.accumulate(variances[::-1])[::-1]
        else:
            read, write = basis(problem, seen)
            weights = layer.init(Start(np.random.default_rng([plan.seed, 0])))
            weights |= {"read": read, "write": write[: layer.head]}
            self._values, self._axes = principal_axes(covariance)
        read = weights["read"]
        for name, level in (("low", problem.whole.low.min()), ("high", problem.whole.high.max())):
            weights[name] = (level - frame.offset) / frame.unit
        spread = np.sqrt(np.diag(read.T @ problem.covariance @ read)[: layer.head])
        setting = problem.setting(self._described.shape[1])
        state = self.objective.start(setting._replace(unit=setting.unit[: layer.head]))
        state["block"] = {"spread": spread.astype("f4")}
        self.start = {"weights": {"flow": {"0": weights}}, "state": state}

        self.ks = doubling(min(plan.components or layer.head, layer.head))
        self.linear = self._errors(problem.rival)

    def batch(self, step: int, trainer: Trainer) -> Weights:
        positions, rng = self._batches.positions(step), self._batches.rng(step)
        batch = self._problem.batch(positions, rng) | self.objective.draw(rng)
        return batch | {"described": np.asarray(self._described[positions])}

    def _errors(self, model: Model) -> Scores:
        """The density has its own stage, so it counts for nothing here."""
        found = errors(model, self._problem.held_out, self.ks)
        return Scores(found, *np.zeros((2, len(found))))

    def calibrate(self, weights: Weights, rows: Rows | None = None) -> Model:
        """Whitens the code, gives it PCA's variances, and rotates the rest to its principal axes.

        Args:
            weights: Those of the stage.
            rows: Those that give the moments. By default, a sample of the training rows.
        """
        frame, layer, w = self._problem.frame, self._layer, weights["flow"]["0"]
        rows, k = rows or self._problem.training.sample(4000), layer.head
        moments, rng = Moments(frame.features), np.random.default_rng(0)
        inputs = (frame.to_units(x) + frame.draw_noise(len(x), rng) for x in rows.chunks())
        for h in flow_outputs((layer,), {"0": w}, inputs):
            moments.add(h)
        read, others = w["read"][:, :k], self._axes[:, k:]
        rest, turn = principal_axes(others.T @ scaled(moments.covariance, frame.gain) @ others)
        variances = np.r_[np.maximum(self._values[:k], rest[0]), np.maximum(rest, 1e-12 * rest[0])]
        # With Cholesky's factor each component is changed only by those before it.
        factor = np.linalg.cholesky(read.T @ moments.covariance @ read + 1e-12 * np.eye(k)).T
        size = np.sqrt(variances[:k]) / np.linalg.norm(w["write"] * frame.gain, axis=1)
        code = {"matrix": np.linalg.inv(factor) * size, "inverse": factor / size[:, None]}
        code |= {"mean": moments.mean @ read, "log_det": np.log(size / np.diag(factor)).sum()}

        rotation = np.hstack([self._axes[:, :k], orient(others @ turn)])
        variance = np.maximum(np.square(rotation) @ variances / frame.gain**2, 1e-20)
        mean = moments.mean - moments.mean @ read @ w["write"]
        block = Block(mean, variance, frame.gain * np.sqrt(variance), rotation, np.sqrt(variances))
        whitened = replace(layer, inner=Stack((layer.inner, Affine())))
        w = w | {"inner": {"0": w.get("inner", {}), "1": code}}
        return Model.of(frame, (whitened,), {"0": w}, block)

    def scores(self, weights: Weights) -> Scores:
        return self._errors(self.calibrate(weights))

    def merit(self, scores: Scores) -> float:
        return gain(scores, self.linear, 1.0, self._layer.features)
