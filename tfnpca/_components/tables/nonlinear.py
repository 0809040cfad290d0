"""Fits a table's or a map's components, in order: the sizes, the autoencoder, the regressions."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.outcome import Outcome
from tfnpca._components.tables.autoencoder import CoordinateFlow, new_flow, unread_error
from tfnpca._components.tables.coordinates import Coordinates
from tfnpca._components.tables.finishing import Sample, finished
from tfnpca._components.tables.stage import AutoencoderStage, StageRows
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import tail_sums
from tfnpca._training.loop import train
from tfnpca._training.run import Run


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
    data: TrainingData, neighbours: int | None, flow: CoordinateFlow | None, run: Run
) -> Outcome | str:
    """The nonlinear model, or the reason why there is none. Training starts from any `flow`."""
    seed = data.fitter.seed
    named = data.fitter.components
    if neighbours:
        named = min(named or _MAP_SIZE, _MAP_SIZE)
    rank = table_rank(data)
    if rank <= 1:
        return "the rows lie on a line, which one component holds"
    if neighbours and rank == named:
        return "the rows lie in a plane, which PCA maps exactly"

    unread = unread_error(data.distinct_rows, is_map=bool(neighbours))
    flow = flow or new_flow(data.linear, data.eigenvalues, rank, named, unread, seed)
    training, whole = samples(data, flow, rank)
    stage = make_stage(data, flow, training, whole, neighbours, run)
    weights = train(stage, run)["flow"]["0"]

    if "accepted" in stage.progress:
        steps = stage.last_step
        validated = finished(training, flow.with_weights(stage.progress["accepted"]), seed)
        final = finished(whole, flow.with_weights(weights), seed)
    else:  # the regressions alone may still gain, but they make no map
        steps = int(stage.progress["search_steps"])
        validated = None if neighbours else finished(training, None, seed)
        final = validated and finished(whole, None, seed)
    if validated and final:
        return Outcome(final.model, validated.model, steps, final.variances)
    return (
        f"on {len(data.validation):,} held-out rows, the "
        f"{'map' if neighbours else 'nonlinear model'} had {stage.progress['error_ratio']:.2f} "
        f"of its error at k = {flow.code_size}, and showed no clear gain"
    )


def table_rank(data: TrainingData) -> int:
    """How many principal axes the rows really vary along."""
    variances = data.baseline_eigenvalues
    rank = int(np.sum(variances > LIMITS.no_variance * variances.max()))
    rank = min(rank, len(data.rows) // 2)
    if not data.wide:
        return rank
    least = 2 * (data.fitter.components or _MAP_SIZE)
    return min(rank, data.baseline.ordered, max(_shared_axes(data), least))


def samples(data: TrainingData, flow: CoordinateFlow, rank: int) -> tuple[Sample, Sample]:
    """The training rows in their own PCA, so that validation rows are new to it; then all rows."""
    if flow.width > data.baseline.ordered:
        raise InputError(
            f"The model reads {flow.width} principal axes, and these rows have only "
            f"{data.baseline.ordered}. Give warm_start more rows, or turn it off."
        )
    count = min(rank, max(LIMITS.coordinates, 2 * flow.code_size))
    count = max(count, flow.width)
    training = Coordinates(data.baseline, data.baseline_eigenvalues, count, flow.unit)
    whole = Coordinates(data.linear, data.eigenvalues, count, flow.unit)
    everything = np.ones(len(data.rows), bool)
    return _sample(data, training, ~data.is_validation), _sample(data, whole, everything)


def make_stage(
    data: TrainingData,
    flow: CoordinateFlow,
    training: Sample,
    whole: Sample,
    neighbours: int | None,
    run: Run,
) -> AutoencoderStage:
    fitter = data.fitter
    validation = _sample(data, training.coordinates, data.is_validation)
    errors = tail_sums(data.baseline_eigenvalues) / flow.unit**2
    unread = np.sum(validation.x[:, flow.width :] ** 2, axis=1) + errors[validation.x.shape[1]]
    rows = StageRows(
        training=training.for_flow(flow)[training.is_distinct],
        validation=validation.for_flow(flow)[validation.is_distinct],
        unread=unread[validation.is_distinct],
        all=whole.for_flow(flow)[whole.is_distinct],
    )
    return AutoencoderStage(
        flow, rows, errors, neighbours, fitter.schedule, fitter.seed, run.monitor
    )


def _sample(data: TrainingData, coordinates: Coordinates, is_wanted: np.ndarray) -> Sample:
    positions = Rows(is_wanted, np.flatnonzero(is_wanted)).sample(LIMITS.rows).index
    split = data.split.subset(positions)
    x = coordinates.read(data.rows.subset(positions))
    return Sample(coordinates, x, split.folds, split.is_first)


def _shared_axes(data: TrainingData) -> int:
    """How many of a wide table's leading axes new rows vary along too."""
    count = data.baseline.ordered
    coordinates = Coordinates(data.baseline, data.baseline_eigenvalues, count, unit=1.0)
    variances = np.mean(coordinates.read(data.validation.sample(500)) ** 2, axis=0)
    ratios = variances / np.maximum(data.baseline_eigenvalues[:count], 1e-300)
    smoothed = isotonic_regression(np.minimum(ratios, 2), increasing=False)
    return int(np.sum(smoothed > LIMITS.shared_variance))
