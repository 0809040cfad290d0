"""The steps that fit a table's or a map's nonlinear components. `fit_nonlinear` lists them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.outcome import Outcome, linear_fallback
from tfnpca._components.tables.autoencoder import CoordinateFlow, new_flow, unread_share
from tfnpca._components.tables.coordinates import Coordinates
from tfnpca._components.tables.finishing import Sample, finished
from tfnpca._components.tables.stage import AutoencoderStage, StageRows
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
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
        shared_rows: The most validation rows that this share is measured on.
        largest_share: It is cut off here before it is smoothed over the axes.
    """

    rows: int = 30_000
    coordinates: int = 128
    no_variance: float = 1e-10
    shared_variance: float = 0.25
    shared_rows: int = 500
    largest_share: float = 2.0


LIMITS = Limits()
_MAP_SIZE = 2  # a map is a plane
_SMALLEST_VARIANCE = 1e-300  # keeps a ratio finite


class Samples(NamedTuple):
    """The rows, in principal coordinates.

    Attributes:
        training: In their own PCA.
        validation: In the same PCA, to which they are as new as future rows will be.
        all_rows: In the PCA of them all, which the final model has.
    """

    training: Sample
    validation: Sample
    all_rows: Sample


def fit_nonlinear(
    data: TrainingData, neighbours: int | None, flow: CoordinateFlow | None, run: Run
) -> Outcome:
    """The nonlinear model, or else linear PCA with a warning that says why.

    Args:
        data: The rows.
        neighbours: For a map, how many of each row's to keep near it.
        flow: The autoencoder that training starts from. None makes a new one.
        run: The monitor, the checkpoints and the devices.
    """
    is_map = bool(neighbours)
    components = data.fitter.components
    if is_map:
        components = min(components or _MAP_SIZE, _MAP_SIZE)
    rank = table_rank(data)
    if rank <= 1:
        return linear_fallback(data, "the rows lie on a line, which one component holds")
    if is_map and rank == components:
        return linear_fallback(data, "the rows lie in a plane, which PCA maps exactly")

    if flow is None:
        unread = unread_share(data.distinct_rows, is_map)
        flow = new_flow(data.linear, data.eigenvalues, rank, components, unread, data.fitter.seed)
    samples = read_samples(data, flow, rank)
    stage = make_stage(data, flow, samples, neighbours, run)
    weights = train(stage, run)["flow"]["0"]
    outcome = _outcome(stage, flow, weights, samples, is_map, data.fitter.seed)
    return outcome or linear_fallback(data, _no_gain(data, stage, flow, is_map))


def table_rank(data: TrainingData) -> int:
    """How many principal axes the rows really vary along, up to half their number."""
    variances = data.baseline_eigenvalues
    rank = int(np.sum(variances > LIMITS.no_variance * variances.max()))
    rank = min(rank, len(data.rows) // 2)
    if not data.wide:
        return rank
    least = 2 * (data.fitter.components or _MAP_SIZE)
    return min(rank, data.baseline.ordered, max(_shared_axes(data), least))


def read_samples(data: TrainingData, flow: CoordinateFlow, rank: int) -> Samples:
    """The rows in as many coordinates as the flow and the regressions will change.

    Raises:
        InputError: The flow is an earlier model's, and reads more axes than these rows have.
    """
    if flow.width > data.baseline.ordered:
        raise InputError(
            f"The model reads {flow.width} principal axes, and these rows have only "
            f"{data.baseline.ordered}. Give warm_start more rows, or turn it off."
        )
    count = min(rank, max(LIMITS.coordinates, 2 * flow.code_size))
    count = max(count, flow.width)
    of_training = Coordinates(data.baseline, data.baseline_eigenvalues, count, flow.unit)
    of_all_rows = Coordinates(data.linear, data.eigenvalues, count, flow.unit)
    return Samples(
        training=_sample(data, of_training, np.flatnonzero(~data.is_validation)),
        validation=_sample(data, of_training, np.flatnonzero(data.is_validation)),
        all_rows=_sample(data, of_all_rows, np.arange(len(data.rows))),
    )


def make_stage(
    data: TrainingData, flow: CoordinateFlow, samples: Samples, neighbours: int | None, run: Run
) -> AutoencoderStage:
    """The stage that trains the flow, on one row of each group of near-duplicates."""
    training, validation, all_rows = samples
    linear_errors = tail_sums(data.baseline_eigenvalues) / flow.unit**2
    # Along the axes that the samples leave out, each row is given the training rows' mean error.
    unread_errors = np.sum(validation.x[:, flow.width :] ** 2, axis=1)
    unread_errors += linear_errors[validation.coordinates.count]
    rows = StageRows(
        training=training.for_flow(flow)[training.is_distinct],
        validation=validation.for_flow(flow)[validation.is_distinct],
        unread_errors=unread_errors[validation.is_distinct],
        all_rows=all_rows.for_flow(flow)[all_rows.is_distinct],
    )
    fitter = data.fitter
    return AutoencoderStage(
        flow, rows, linear_errors, neighbours, fitter.schedule, fitter.seed, run.monitor
    )


def _outcome(
    stage: AutoencoderStage,
    flow: CoordinateFlow,
    final_weights: Weights,
    samples: Samples,
    is_map: bool,
    seed: int,
) -> Outcome | None:
    """The trained flow's model if it was accepted, or else that of any regressions that gain."""
    validated_flow = None
    final_flow = None
    if stage.accepted_weights:
        validated_flow = flow.with_weights(stage.accepted_weights)
        final_flow = flow.with_weights(final_weights)
    elif is_map:  # regressions alone make no map
        return None

    validated = finished(samples.training, validated_flow, seed)
    if validated is None:
        return None
    final = finished(samples.all_rows, final_flow, seed)
    if final is None:
        return None
    return Outcome(final.model, validated.model, stage.last_step, final.variances)


def _no_gain(
    data: TrainingData, stage: AutoencoderStage, flow: CoordinateFlow, is_map: bool
) -> str:
    """Why the model is linear PCA after all."""
    kind = "map" if is_map else "nonlinear model"
    return (
        f"on {len(data.validation):,} held-out rows, the {kind} had {stage.error_ratio:.2f} of its "
        f"error at k = {flow.code_size}, and showed no clear gain"
    )


def _sample(data: TrainingData, coordinates: Coordinates, positions: np.ndarray) -> Sample:
    """The rows at these positions, or a sample of them if they are too many."""
    positions = Rows.of(positions).sample(LIMITS.rows).take()
    split = data.split.subset(positions)
    x = coordinates.read(data.rows.subset(positions))
    return Sample(coordinates, x, split.folds, split.is_first)


def _shared_axes(data: TrainingData) -> int:
    """How many of a wide table's leading axes new rows vary along too."""
    count = data.baseline.ordered
    coordinates = Coordinates(data.baseline, data.baseline_eigenvalues, count, unit=1.0)
    x = coordinates.read(data.validation.sample(LIMITS.shared_rows))
    training_variances = np.maximum(data.baseline_eigenvalues[:count], _SMALLEST_VARIANCE)
    shares = np.mean(x**2, axis=0) / training_variances
    smoothed = isotonic_regression(np.minimum(shares, LIMITS.largest_share), increasing=False)
    return int(np.sum(smoothed > LIMITS.shared_variance))
