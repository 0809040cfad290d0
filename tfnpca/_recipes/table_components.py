"""Fits a table's or a map's components, in order: the sizes, the autoencoder, the regressions."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.coordinates import Coordinates
from tfnpca._components.finishing import Sample, finished
from tfnpca._components.flow import Flow, new_flow, unread_error
from tfnpca._components.stage import AutoencoderStage, StageRows
from tfnpca._errors import InputError
from tfnpca._fitting.loop import train
from tfnpca._fitting.run import Run
from tfnpca._recipes.base import Outcome, Problem
from tfnpca._rows import Rows
from tfnpca._statistics import tail_sums


@dataclass(frozen=True)
class Limits:
    """On the rows and the coordinates that are used.

    Attributes:
        rows: A sample of this size trains the components. The steps could not use more.
        coordinates: How many principal coordinates are changed, or twice the code's size.
        no_variance: Of the largest variance. Directions with less are left exactly as they are.
        shared_variance: A wide table's axis counts if validation rows have this share of the
            training rows' variance along it. Any other holds only the noise of a few rows.
    """

    rows: int = 30_000
    coordinates: int = 128
    no_variance: float = 1e-10
    shared_variance: float = 0.25


LIMITS = Limits()
_MAP_SIZE = 2


def fit_components(
    problem: Problem, neighbours: int | None, flow: Flow | None, run: Run
) -> Outcome | str:
    """The nonlinear model, or the reason why there is none. Training starts from any `flow`."""
    seed = problem.plan.seed
    named = problem.plan.components
    if neighbours:
        named = min(named or _MAP_SIZE, _MAP_SIZE)
    rank = table_rank(problem)
    if rank <= 1:
        return "the rows lie on a line, which one component holds"
    if neighbours and rank == named:
        return "the rows lie in a plane, which PCA maps exactly"

    unread = unread_error(problem.distinct, is_map=bool(neighbours))
    flow = flow or new_flow(problem.linear, problem.eigenvalues, rank, named, unread, seed)
    training, whole = samples(problem, flow, rank)
    stage = make_stage(problem, flow, training, whole, neighbours, run)
    weights = train(stage, run)["flow"]["0"]

    if "accepted" in stage.notes:
        steps = stage.last_step
        judged = finished(training, flow.with_weights(stage.notes["accepted"]), seed)
        final = finished(whole, flow.with_weights(weights), seed)
    else:  # the regressions alone may still gain, but they make no map
        steps = int(stage.notes["search_steps"])
        judged = None if neighbours else finished(training, None, seed)
        final = judged and finished(whole, None, seed)
    if judged and final:
        return Outcome(final.model, judged.model, steps, final.variances)
    return (
        f"on {len(problem.held_out):,} held-out rows, the "
        f"{'map' if neighbours else 'nonlinear model'} had {stage.notes['error_ratio']:.2f} of its "
        f"error at k = {flow.code_size}, and showed no clear gain"
    )


def table_rank(problem: Problem) -> int:
    """How many principal axes the rows really vary along."""
    variances = problem.rival_eigenvalues
    rank = int(np.sum(variances > LIMITS.no_variance * variances.max()))
    rank = min(rank, len(problem.rows) // 2)
    if not problem.wide:
        return rank
    least = 2 * (problem.plan.components or _MAP_SIZE)
    return min(rank, problem.rival.ordered, max(_shared_axes(problem), least))


def samples(problem: Problem, flow: Flow, rank: int) -> tuple[Sample, Sample]:
    """The training rows in their own PCA, so that validation rows are new to it; then all rows."""
    if flow.width > problem.rival.ordered:
        raise InputError(
            f"The model reads {flow.width} principal axes, and these rows have only "
            f"{problem.rival.ordered}. Give warm_start more rows, or turn it off."
        )
    count = min(rank, max(LIMITS.coordinates, 2 * flow.code_size))
    count = max(count, flow.width)
    training = Coordinates(problem.rival, problem.rival_eigenvalues, count, flow.unit)
    whole = Coordinates(problem.linear, problem.eigenvalues, count, flow.unit)
    everything = np.ones(len(problem.rows), bool)
    return _sample(problem, training, ~problem.held), _sample(problem, whole, everything)


def make_stage(
    problem: Problem, flow: Flow, training: Sample, whole: Sample, neighbours: int | None, run: Run
) -> AutoencoderStage:
    plan = problem.plan
    validation = _sample(problem, training.coordinates, problem.held)
    errors = tail_sums(problem.rival_eigenvalues) / flow.unit**2
    unread = np.sum(validation.x[:, flow.width :] ** 2, axis=1) + errors[validation.x.shape[1]]
    rows = StageRows(
        training=training.for_flow(flow)[training.is_distinct],
        validation=validation.for_flow(flow)[validation.is_distinct],
        unread=unread[validation.is_distinct],
        all=whole.for_flow(flow)[whole.is_distinct],
    )
    return AutoencoderStage(flow, rows, errors, neighbours, plan.schedule, plan.seed, run.monitor)


def _sample(problem: Problem, coordinates: Coordinates, is_wanted: np.ndarray) -> Sample:
    positions = Rows(is_wanted, np.flatnonzero(is_wanted)).sample(LIMITS.rows).index
    split = problem.split.subset(positions)
    x = coordinates.read(problem.rows.subset(positions))
    return Sample(coordinates, x, split.folds, split.is_first)


def _shared_axes(problem: Problem) -> int:
    """How many of a wide table's leading axes new rows vary along too."""
    count = problem.rival.ordered
    coordinates = Coordinates(problem.rival, problem.rival_eigenvalues, count, unit=1.0)
    variances = np.mean(coordinates.read(problem.held_out.sample(500)) ** 2, axis=0)
    ratios = variances / np.maximum(problem.rival_eigenvalues[:count], 1e-300)
    smoothed = isotonic_regression(np.minimum(ratios, 2), increasing=False)
    return int(np.sum(smoothed > LIMITS.shared_variance))
