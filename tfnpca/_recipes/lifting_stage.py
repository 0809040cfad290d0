"""A table's component stage: lifting on the principal coordinates, trained to reconstruct."""

import numpy as np

from tfnpca._fitting.loop import Run, Stage
from tfnpca._fitting.objective import Objective, TrainingBlock
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.lifting import Affine, Lift, Lifting
from tfnpca._layers.subspace import Subspace
from tfnpca._losses.base import Setting, Term
from tfnpca._losses.geometry import Distances, Linearity
from tfnpca._losses.truncation import Truncation
from tfnpca._model.model import Block, Model
from tfnpca._model.scores import doubling
from tfnpca._recipes.base import Problem
from tfnpca._recipes.lifting_batches import Blurred
from tfnpca._recipes.ordering import in_order
from tfnpca._rows import spool
from tfnpca._specs import Weights, mapped
from tfnpca._statistics import looks_gaussian, scaled, tail_sums

REACH = 8  # the largest k that is trained for when none is named
_SEEN = 128  # leading coordinates that the networks see, or twice k
_NULL = 1e-10  # of the largest variance; directions with less are left exactly as they are
_MAX_ROWS = 200_000
_CHECK_EVERY, _FIRST_VERDICT = 100, 300


def lifting(top: int, seen: int) -> Lifting:
    """Two rounds split off the first `top`. Smaller ones then order those among themselves."""
    cuts = [(top, seen, (64, 64, 64))] * 2 + [(1, top, (32,))] * (top > 1)
    return Lifting(tuple(Lift(update, *cut) for cut in cuts for update in (True, False)))


class Coordinates:
    """The principal axes of the training rows, with each one's variance over all the rows.

    Attributes:
        top: The largest k to train for. It is 0 where PCA has no error to remove.
        named: Whether the user named that k.
        seen: How many leading coordinates the lifting works on.
    """

    def __init__(self, problem: Problem) -> None:
        frame, asked = problem.frame, problem.plan.components
        axes = problem.rival.weights["1"]["rotation"]
        covariance = scaled(frame.covariance(problem.whole.moments), frame.gain)
        variances = np.sum(covariance @ axes * axes, axis=0)
        variances[variances < 1e-15 * variances.max()] = 0  # rounding
        rank = min(int(np.sum(variances > _NULL * variances.max())), len(problem.rows) // 2)
        self.named = asked is not None and asked < rank
        self.top = max(0, asked if asked and self.named else min(REACH, rank - 1))
        self.seen = min(rank, max(_SEEN, 2 * self.top))
        order = np.r_[: self.top, self.top + np.argsort(-variances[self.top :], kind="stable")]
        self.axes, self.variances, self.spread = (
            axes[:, order],
            variances[order],
            problem.rival.spread[order],
        )
        self.unit = np.sqrt(self.variances[: self.seen].mean()) if self.top else 1.0
        self.read = frame.gain[:, None] * self.axes[:, : self.seen] / self.unit
        self.write = self.axes[:, : self.seen].T * self.unit / frame.gain


class LiftingStage(Stage):
    """Trains without the held-out rows until they have given their verdict, and then on all rows.

    `notes["judged"]` holds the weights that they approved.
    """

    name = "lifting"

    def __init__(self, problem: Problem, space: Coordinates, run: Run) -> None:
        plan, top, size = problem.plan, space.top, problem.plan.schedule.batch_size
        self._problem, self._space, self._monitor = problem, space, run.monitor
        self.schedule, self.notes = plan.schedule, {"ratio": 1.0}
        self._last_check = min(
            plan.schedule.steps, max(_FIRST_VERDICT, round(0.4 * plan.schedule.steps, -2))
        )
        rows = problem.rows.sample(_MAX_ROWS)
        where = np.searchsorted(problem.rows.index, rows.index)
        self._x = x = spool(
            (problem.frame.to_units(c) @ space.read).astype("f4") for c in rows.chunks()
        )
        held, distinct = problem.held[where], np.zeros(len(rows), bool)
        distinct[np.unique(problem.groups[where], return_index=True)[1]] = True
        self._training, self._held = x[np.flatnonzero(~held)[:2048]], x[held & distinct]
        self._gaussian = looks_gaussian(x[np.flatnonzero(distinct)[:20_000]])

        # A quarter of each batch is cut below k. The lowest are the hardest, and get the most rows.
        lower = np.linspace(0, 1, size // 4 * (top > 1), endpoint=False)
        cuts = np.r_[np.full(size - len(lower), top), 1 + lower**LOWER_POWER * (top - 1)].astype(
            int
        )
        spread = (
            np.sqrt(np.maximum(space.variances[: space.seen], _NULL * space.variances[0]))
            / space.unit
        )
        linear = np.maximum(tail_sums(spread**2), 1e-9 * space.seen)
        below = LOWER_WEIGHT * (top - 1) ** 0.65 * (1 if space.named else 3) / max(len(lower), 1)
        self._weight = (
            size * np.where(cuts == top, 1 / (size - len(lower)), below) / linear[cuts]
        ).astype("f4")
        self._sources = [
            Blurred(x[used], distinct[used], cuts, top) for used in (~held, slice(None))
        ]

        self._layer = lifting(top, space.seen)
        terms: tuple[Term, ...] = (Truncation(top=top), Distances(top=top), Linearity(top=top))
        self.objective = Objective(
            Stack((self._layer,)), TrainingBlock(), terms[: 3 if size >= 32 else 1], size
        )
        state = self.objective.start(Setting(spread, spread, linear))
        if size >= 32:
            unexplained = max(linear[top if space.named else -(-top // 4)], 1e-4 * space.seen)
            state["distances"]["weight"] = np.float32(0.2 / unexplained)
            state["linearity"]["weight"] = np.float32(LINEAR * min(top - 1, 3))
        rng = np.random.default_rng([plan.seed, 0])
        self.start = {
            "weights": {"flow": self.objective.flow.init(Start(rng, spread=spread))},
            "state": state,
        }

    def batch(self, step: int, trainer: Trainer) -> Weights:
        rng = np.random.default_rng([self._problem.plan.seed, 2, step])
        source = self._sources[step >= self._last_check]
        batch = source.draw(rng, float(np.clip(self.notes["ratio"], 0.25, 1)))
        return batch | {"weight": batch["share"] * self._weight}

    def review(self, step: int, trainer: Trainer) -> bool:
        if step > self._last_check or (step % _CHECK_EVERY and step < self._last_check):
            return False
        weights = trainer.averaged()
        w, x, ks = (
            mapped(lambda a: a.astype(float), weights["flow"]["0"]),
            self._held,
            doubling(self._space.top),
        )
        z, mean = (
            self._layer.normalize(np, w, x)[0],
            self._layer.normalize(np, w, self._training)[0].mean(0),
        )
        cut = (np.where(np.arange(x.shape[1]) < k, z, mean) for k in ks)
        ours = np.array([np.square(self._layer.generate(np, w, z) - x).sum(axis=1) for z in cut])
        theirs = np.array([np.square(x[:, k:]).sum(axis=1) for k in ks]) + 1e-30
        ratios = ours.mean(axis=1) / theirs.mean(axis=1)
        self._monitor.validated(
            step, {f"error_over_pca_{k}": r for k, r in zip(ks, ratios, strict=True)}
        )
        # A named k all but decides. Otherwise every k has the same say.
        say = np.r_[np.ones(len(ks) - 1), 19 * max(len(ks) - 1, 1) if self._space.named else 1]
        change = say / say.sum() @ ((ours - theirs) / theirs.mean(axis=1, keepdims=True))
        doubt, final = change.std() / np.sqrt(len(change)), step == self._last_check
        # PCA is best for Gaussian rows, so they must prove a gain. Others need only show one.
        gains = change.mean() + (2 if self._gaussian else 0 if final else -1) * doubt < -0.005
        self.notes["ratio"] = float(ratios[-1])
        if final and gains:
            self.notes["judged"] = weights
        return not gains and (final or step >= _FIRST_VERDICT)

    def model(self, weights: Weights) -> tuple[Model, np.ndarray]:
        """The model with these weights, and the variances of its components."""
        space, frame, w = self._space, self._problem.frame, weights["flow"]["0"]
        beyond = space.variances[space.seen :]
        x = self._x[np.linspace(0, len(self._x) - 1, min(len(self._x), 50_000)).astype(int)]
        affine, spread = in_order(self._layer, w, x, np.sqrt(beyond.max(initial=0)) / space.unit)
        variances = np.r_[np.square(spread * space.unit), beyond]
        layer = Subspace(frame.features, space.seen, Stack((self._layer, Affine())))
        flow = {"0": {"read": space.read, "write": space.write, "inner": {"0": w, "1": affine}}}
        spread = np.maximum.accumulate(
            np.r_[spread * space.unit, space.spread[space.seen :]][::-1]
        )[::-1]
        block = Block(**self._problem.linear.weights["0"], rotation=space.axes, base_scale=spread)
        return Model.of(frame, (layer,), flow, block), variances


LOWER_POWER, LOWER_WEIGHT, LINEAR = 2.0, 0.4, 0.1
