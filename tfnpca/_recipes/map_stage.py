"""A map's component stage: lifting on the principal coordinates, trained on neighbours."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tfnpca._fitting.loop import Stage, train
from tfnpca._fitting.objective import Objective, TrainingBlock
from tfnpca._fitting.run import Run
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.chart import Chart, linear_step
from tfnpca._layers.lifting import Lift
from tfnpca._losses.base import Setting
from tfnpca._losses.mapping import Layout, Thinned, Together
from tfnpca._model.model import Model
from tfnpca._recipes.base import Outcome, Problem
from tfnpca._recipes.coordinates import Coordinates
from tfnpca._recipes.map_batches import Paired, searched
from tfnpca._recipes.maps import LARGE
from tfnpca._recipes.ordering import in_order
from tfnpca._rows import Rows
from tfnpca._specs import Weights, mapped
from tfnpca._statistics import looks_gaussian, principal_axes, tail_sums

_MAX_ROWS, _MAX_KNOWN = 200_000, 10_000
_VERDICT = 0.3  # the share of the steps that train without the held-out rows
_XLA_FROM = 2000  # steps; in fewer, compiling takes longer than it saves
_REACH = 0.1  # of the root of PCA's error: a row decoded that far off costs 1% of that error
_SIZE = 10.0  # a finished map's standard deviation is about this many reaches
_ERROR = 0.4  # its weight, beside 1 for the neighbours


class _Design(NamedTuple):
    """What differs between a map of few distinct rows and one of many.

    Attributes:
        seen: The most leading coordinates, or twice k. Reading them is most of placing an image.
        drawing: The hidden layers that draw the map from that many coordinates.
        decoding: Those that decode it.
        layout: That term's weight.
        strays: The share of rows decoded from far off their place, which teach the gaps to decode.
    """

    seen: int
    drawing: tuple[int, ...]
    decoding: tuple[int, ...]
    layout: float
    strays: float
    stray_weight: float


_SMALL = _Design(96, (128, 128, 128), (64, 64), layout=0.3, strays=0.1, stray_weight=0.3)
_LARGE = _Design(32, (64, 48, 32, 32), (128, 128), layout=0.6, strays=0.2, stray_weight=1.0)


def _design(rows: int) -> _Design:
    return _LARGE if rows >= LARGE else _SMALL


def chart(width: int, seen: int, rows: int) -> Chart:
    """One update draws the map, and one prediction decodes it.

    Where the coordinates are few the weakest matter too, and a small round first mixes them in.
    """
    design = _design(rows)
    rounds = [(design.drawing, design.decoding)]
    if seen < design.seen:
        rounds = [((64, 64), (64, 64)), (_SMALL.drawing, design.decoding)]
    steps = (Lift(not i, width, seen, hidden) for pair in rounds for i, hidden in enumerate(pair))
    return Chart(tuple(steps), seen - width)


class MapStage(Stage):
    """Trains without the held-out rows until they have given their verdict, and then on all rows.

    In `notes`, "judged" holds the weights that they approved. "ratio" is their error over PCA's,
    and "kept" the shares of their neighbours that the map and PCA keep.
    """

    def __init__(self, problem: Problem, space: Coordinates, neighbors: int, run: Run) -> None:
        plan, spread = problem.plan, space.seen_spread
        self._problem, self._space, self._monitor = problem, space, run.monitor
        self.name, self.schedule, self.notes = "map", plan.schedule, {}
        self.compiles = plan.schedule.steps >= _XLA_FROM
        self._verdict = max(1, round(_VERDICT * plan.schedule.steps))
        self._width = width = map_width(plan.components)

        where = Rows.of(problem.held).sample(_MAX_ROWS).index
        self._x = x = np.asarray(space.read(problem, problem.rows.subset(where)))
        held, groups, distinct = problem.held[where], problem.groups[where], np.zeros(len(x), bool)
        distinct[np.unique(groups, return_index=True)[1]] = True
        parts = np.flatnonzero(~held), np.arange(len(x))
        self._sources = [Paired(x, spread, among, groups, neighbors) for among in parts]
        self._known = Rows(x, np.flatnonzero(~held & distinct)).sample(_MAX_KNOWN).take()
        self._held = x[held & distinct]
        self._gaps = gaps = space.gaps(problem.rows.subset(where))
        self._held_gaps = gaps and (gaps[0][held & distinct], gaps[1])
        self._gaussian = looks_gaussian(x[np.flatnonzero(distinct)[:20_000]])

        self._layer = chart(width, space.seen, problem.distinct)
        self._linear = np.maximum(tail_sums(spread**2), 1e-9 * space.seen)
        self._reach = max(_REACH * np.sqrt(self._linear[width]), spread[-width:].max() / _SIZE)
        self._error = Thinned(_ERROR, top=space.seen)
        self._design = _design(problem.distinct)
        terms = Together(width=width), Layout(self._design.layout, width=width), self._error
        self.objective = Objective(
            Stack((self._layer,)), TrainingBlock(), terms, plan.schedule.batch_size
        )
        state = self.objective.start(Setting(spread, spread, self._linear))
        state["together"]["reach"] = np.float32(self._reach)
        if gaps:
            state["truncation"]["axes"] = gaps[1]
        finished = np.r_[np.full(width, _SIZE * self._reach), spread[:-width]]
        start = Start(np.random.default_rng([plan.seed, 0]), spread=finished)
        self.start = {"weights": {"flow": self.objective.flow.init(start)}, "state": state}

    def batch(self, step: int, trainer: Trainer) -> Weights:
        rng = np.random.default_rng([self._problem.plan.seed, 2, step])
        positions, batch = self._sources[step >= self._verdict].draw(rng, self.schedule.batch_size)
        if self._gaps:
            batch["gaps"] = self._gaps[0][positions]
        return {name: value.astype("f4") for name, value in (batch | self._cuts(rng)).items()}

    def _cuts(self, rng: np.random.Generator) -> Weights:
        """What `Thinned` needs: the components that each row keeps, its jitter and its weight."""
        size, width, space = self.schedule.batch_size, self._width, self._space
        kind, share = rng.random(size), np.full(size, self._error.stride / size)
        # Some rows keep more than the map, so that the error goes on falling beyond it.
        some = np.exp(rng.uniform(np.log(width + 1), np.log(space.seen + 1), size)).astype(int)
        cuts = np.select([kind < 0.2, kind < 0.4], [some, max(space.top, width)], width)
        strays = kind > 1 - self._design.strays
        jitter = self._reach * np.select([strays, cuts == width], [_SIZE / 2, 0.5], 0)
        linear = np.maximum(self._linear[cuts], 0.25 * self._linear[width])
        return {
            "keep": np.arange(space.seen) < cuts[:, None],
            "jitter": jitter[:, None] * rng.standard_normal((size, width)),
            "weight": share * np.where(strays, self._design.stray_weight, 1) / linear,
            "plain_share": share,
            "at_top": np.zeros(size),
        }

    def _neighbours(self, known: np.ndarray, held: np.ndarray) -> np.ndarray:
        search = NearestNeighbors(n_neighbors=min(self._sources[0].count, len(known))).fit(known)
        return np.asarray(search.kneighbors(held, return_distance=False))

    def _measured(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Each held-out row's share of neighbours kept, and its error: ours, and then PCA's."""
        w, x = mapped(lambda weight: weight.astype(float), weights["flow"]["0"]), self._held
        z, known = (self._layer.normalize(np, w, rows)[0] for rows in (x, self._known))
        k, spread = self._width, self._space.seen_spread
        true = self._neighbours(searched(self._known, spread), searched(x, spread))
        found = (self._neighbours(a[:, :k], b[:, :k]) for a, b in ((known, z), (self._known, x)))
        kept = [[np.isin(*pair).mean() for pair in zip(true, near, strict=True)] for near in found]
        z[:, k:] = known[:, k:].mean(axis=0)
        misses = np.stack([self._layer.generate(np, w, z) - x, x * (np.arange(x.shape[1]) >= k)])
        errors = np.square(misses).sum(axis=2)
        if self._held_gaps:
            mask, axes = self._held_gaps
            errors -= np.sum(mask * np.square(misses @ axes), axis=2)
        return np.array(kept), errors

    def review(self, step: int, trainer: Trainer) -> bool:
        if step != self._verdict:
            return False
        kept, errors = self._measured(weights := trainer.averaged())
        ratio = errors[0].mean() / (errors[1].mean() + 1e-30)
        self.notes |= {"ratio": ratio, "kept": kept.mean(axis=1)}
        values = {f"error_over_pca_{self._width}": ratio, "neighbours_kept": kept[0].mean()}
        self._monitor.validated(step, values)
        if better_map(kept, errors, self._gaussian):
            self.notes["judged"] = weights
        return "judged" not in self.notes

    def model(self, weights: Weights) -> tuple[Model, np.ndarray]:
        """The model with these weights, and the variances of its components.

        Ordering stretches any component that is narrower than a later one. So the map is first
        turned to its principal axes, and scaled as a whole to PCA's width, or to above the rest.
        """
        x, k = Rows.of(self._x).sample(30_000).take(), self._width
        w = weights["flow"]["0"]
        z = self._layer.normalize(np, w, x)[0][:, :k]
        variances, axes = principal_axes(np.atleast_2d(np.cov(z, rowvar=False, bias=True)))
        rest = in_order(self._layer, w, x, 0.0)[1][k]
        wanted = max(self._space.seen_spread[k - 1], 1.01 * rest)
        scale = wanted / np.sqrt(max(variances[-1], 1e-12 * variances[0]))
        w = w | {"turn": linear_step(axes * scale)}
        return self._space.model(self._problem, self._layer, w, x)


def map_width(components: int | None) -> int:
    return min(components or 2, 2)


def better_map(kept: np.ndarray, errors: np.ndarray, gaussian: bool) -> bool:
    """Whether ours gains on PCA's in neighbours and error together, and loses no neighbours.

    Each counts as a share of the two methods' mean. PCA is best for Gaussian rows, so they must
    prove a gain. For others it is enough that there is no clear loss.
    """
    more, worse = ((part[0] - part[1]) / (part.mean() + 1e-30) for part in (kept, errors))

    def bound(gains: np.ndarray, standard_errors: float) -> float:
        return float(gains.mean() + standard_errors * gains.std() / np.sqrt(len(gains)))

    return bound(more, 2) > 0 and bound(more - worse, -1 if gaussian else 1) > 0


def charted(problem: Problem, neighbors: int, run: Run) -> Outcome | str:
    """The model whose leading components are a map, or the reason why there is none."""
    space, width = Coordinates.of(problem), map_width(problem.plan.components)
    if space.seen <= width:
        where = "in a plane" if space.seen == 2 else "on a line"
        return f"the rows lie {where}, which PCA maps exactly"
    most = max(_design(problem.distinct).seen, 2 * space.top)
    space = replace(space, seen=min(space.seen, most))
    stage = MapStage(problem, space, neighbors, run)
    weights = train(stage, run)
    if "judged" in stage.notes:
        (model, variances), judged = stage.model(weights), stage.model(stage.notes["judged"])[0]
        return Outcome(model, judged, problem.plan.schedule.steps, variances)
    ours, theirs = stage.notes["kept"]
    return (
        f"on {len(problem.held_out):,} held-out rows, the map kept {ours:.0%} of the neighbours "
        f"against PCA's {theirs:.0%}, with {stage.notes['ratio']:.2f} of its error at k = {width}, "
        "which is no clear gain"
    )
