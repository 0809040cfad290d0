"""A table's component stage: lifting on the principal coordinates, trained to reconstruct."""

from dataclasses import replace

import numpy as np

from tfnpca._fitting.loop import Stage, train
from tfnpca._fitting.objective import Objective, TrainingBlock
from tfnpca._fitting.run import Run
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.lifting import Lift, Lifting
from tfnpca._losses.base import Setting, Term
from tfnpca._losses.geometry import Distances, Linearity
from tfnpca._losses.truncation import Truncation
from tfnpca._model.model import Model
from tfnpca._model.scores import doubling
from tfnpca._recipes.base import Outcome, Problem
from tfnpca._recipes.coordinates import Coordinates
from tfnpca._recipes.lifting_batches import Blurred
from tfnpca._rows import Rows
from tfnpca._specs import Weights, mapped
from tfnpca._statistics import looks_gaussian, tail_sums

_MAX_ROWS = 200_000
_CHECK_EVERY, _FIRST_VERDICT = 100, 300
_GAIN = 0.005  # the least that counts, as a share of PCA's error


def lifting(top: int, seen: int) -> Lifting:
    """Two rounds split off the first `top`. A small one then splits the first off those."""
    cuts = [(top, seen, (64, 64, 64))] * 2 + [(1, top, (32,))] * (top > 1)
    return Lifting(tuple(Lift(update, *cut) for cut in cuts for update in (True, False)))


class LiftingStage(Stage):
    """Trains without the held-out rows until they have given their verdict, and then on all rows.

    In `notes`, "judged" holds the weights that they approved, "ratio" their error over PCA's, and
    "gaining" the largest smaller k at which they saw a clear gain.
    """

    compiles = False  # compiling takes longer than it saves in a whole fit

    def __init__(self, problem: Problem, space: Coordinates, run: Run) -> None:
        plan, top, size = problem.plan, space.top, problem.plan.schedule.batch_size
        self._problem, self._space, self._monitor = problem, space, run.monitor
        self.name, self.schedule, self.notes = f"lifting{top}", plan.schedule, {"ratio": 1.0}
        steps = plan.schedule.steps
        self._last_check = min(steps, max(_FIRST_VERDICT, round(0.4 * steps, -2)))

        where = Rows.of(problem.held).sample(_MAX_ROWS).index
        self._x = x = space.read(problem, problem.rows.subset(where))
        held, distinct = problem.held[where], np.zeros(len(x), bool)
        distinct[np.unique(problem.groups[where], return_index=True)[1]] = True
        self._training, self._held = x[np.flatnonzero(~held)[:2048]], x[held & distinct]
        gaps = space.gaps(problem.rows.subset(where))
        self._held_gaps = gaps and (gaps[0][held & distinct], gaps[1])
        self._gaussian = looks_gaussian(x[np.flatnonzero(distinct)[:20_000]])

        # A quarter of each batch is cut below k. The lowest are the hardest, and get the most rows.
        lower = np.linspace(0, 1, size // 4 * (top > 1), endpoint=False) ** 2
        # A few are cut above it, or the lifting would leave its noise in the weak directions.
        upper = np.geomspace(
            top + 1, space.seen, size // 16 * (space.seen > top + 1), endpoint=False
        )
        at_top = size - len(lower) - len(upper)
        cuts = np.r_[np.full(at_top, top), upper + 1e-6, 1 + lower * (top - 1)].astype(int)
        self._sources = [
            Blurred(x[part], distinct[part], cuts, top, gaps and gaps[0][part])
            for part in (~held, slice(None))
        ]
        linear = np.maximum(tail_sums(space.seen_spread**2), 1e-9 * space.seen)
        below = 0.3 * (top - 1) ** 0.8 * (1 if space.named else 3) / max(len(lower), 1)
        weight = np.select(
            [cuts == top, cuts < top], [1 / at_top, below], 0.06 / max(len(upper), 1)
        )
        self._weight = (size * weight / np.maximum(linear[cuts], 0.05 * linear[top])).astype("f4")
        self._at_top = (cuts == top).astype("f4")

        self._layer = lifting(top, space.seen)
        terms: tuple[Term, ...] = (Truncation(top=top),)
        if size >= 32:
            terms += Distances(top=top), Linearity(0.1 * min(top - 1, 3), top=top)
        self.objective = Objective(Stack((self._layer,)), TrainingBlock(), terms, size)
        state = self.objective.start(Setting(space.seen_spread, space.seen_spread, linear))
        if size >= 32:  # in the state and not the term, so that one graph serves any table
            left = max(linear[top if space.named else -(-top // 4)], 1e-4 * space.seen)
            state["distances"]["weight"] = np.float32(0.2 / left)
        if gaps:
            state["truncation"]["axes"] = gaps[1]
        start = Start(np.random.default_rng([plan.seed, 0]), spread=space.seen_spread)
        self.start = {"weights": {"flow": self.objective.flow.init(start)}, "state": state}

    def batch(self, step: int, trainer: Trainer) -> Weights:
        rng = np.random.default_rng([self._problem.plan.seed, 2, step])
        loudness = float(np.clip(self.notes["ratio"], 0.25, 1))
        batch = self._sources[step >= self._last_check].draw(rng, loudness)
        return batch | {"weight": batch["share"] * self._weight, "at_top": self._at_top}

    def _changes(self, weights: Weights, k: int) -> np.ndarray:
        """Each held-out row's error less PCA's, as a share of PCA's mean."""
        w, x = mapped(lambda weight: weight.astype(float), weights["flow"]["0"]), self._held
        z, known = (self._layer.normalize(np, w, rows)[0] for rows in (x, self._training))
        z[:, k:] = known[:, k:].mean(axis=0)
        misses = np.stack([self._layer.generate(np, w, z) - x, x * (np.arange(x.shape[1]) >= k)])
        ours, theirs = errors = np.square(misses).sum(axis=2)
        if self._held_gaps:
            mask, axes = self._held_gaps
            errors -= np.sum(mask * np.square(misses @ axes), axis=2)
        return np.asarray((ours - theirs) / (theirs.mean() + 1e-30))

    def review(self, step: int, trainer: Trainer) -> bool:
        final, top = step == self._last_check, self._space.top
        if step > self._last_check or (step % _CHECK_EVERY and not final):
            return False
        changes = self._changes(weights := trainer.averaged(), top)
        self.notes["ratio"] = 1 + changes.mean()
        self._monitor.validated(step, {f"error_over_pca_{top}": self.notes["ratio"]})
        # PCA is best for Gaussian rows, so they must prove a gain. Others need only show one.
        gains = _gains(changes, 2 if self._gaussian else 0 if final else -1)
        # One far row can decide the mean of a few. Then it is enough that most rows gain.
        gains |= not self._gaussian and bool(np.median(changes) < -_GAIN) and _gains(changes, -2)
        if gains and final:
            self.notes["judged"] = weights
        if gains or not (final or step >= _FIRST_VERDICT):
            return False
        smaller = [k for k in doubling(top - 1) if k < top and _gains(self._changes(weights, k), 2)]
        self.notes["gaining"] = max(smaller, default=0)
        return True

    def model(self, weights: Weights) -> tuple[Model, np.ndarray]:
        """The model with these weights, and the variances of its components."""
        x = Rows.of(self._x).sample(30_000).take()
        return self._space.model(self._problem, self._layer, weights["flow"]["0"], x)


def lifted(problem: Problem, run: Run) -> Outcome | str:
    """The lifted model, or the reason why there is none."""
    space, reason = Coordinates.of(problem), "the rows lie on a line, which one component holds"
    while space.top:
        stage = LiftingStage(problem, space, run)
        weights = train(stage, run)
        if "judged" in stage.notes:
            (model, variances), judged = stage.model(weights), stage.model(stage.notes["judged"])[0]
            return Outcome(model, judged, problem.plan.schedule.steps, variances)
        reason = (
            f"on {len(problem.held_out):,} held-out rows, the nonlinear model had "
            f"{stage.notes['ratio']:.2f} of its error at k = {space.top}, which is no clear gain"
        )
        # A smaller k may gain. Lifting only the first k coordinates leaves PCA's error at k.
        space = replace(space, top=int(stage.notes["gaining"]), seen=space.top)
    return reason


def _gains(changes: np.ndarray, standard_errors: float) -> bool:
    return bool(changes.mean() + standard_errors * changes.std() / np.sqrt(len(changes)) < -_GAIN)
