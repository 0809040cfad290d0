"""The steps that fit a table's or a map's nonlinear components. `fit_nonlinear` lists them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.outcome import Outcome, table_fallback
from tfnpca._components.tables.autoencoder import CoordinateAutoencoder, new_autoencoder, tail_share
from tfnpca._components.tables.coordinates import Coordinates
from tfnpca._components.tables.finishing import CoordinateRows, build_components
from tfnpca._components.tables.stage import AutoencoderStage, StageRows
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import sampled_positions
from tfnpca._core.specs import Weights
from tfnpca._core.statistics import tail_sums
from tfnpca._training.loop import train
from tfnpca._training.objective import single_layer_weights
from tfnpca._training.run import Run


@dataclass(frozen=True)
class Limits:
    """The limits on the rows and the coordinates that are used.

    Attributes:
        rows: A sample of this size trains the components. The steps could not use more.
        coordinates: The most principal coordinates that are changed: this many or twice the code's
            size, whichever is larger.
        no_variance: A direction with less than this share of the largest variance is left exactly
            as it is.
        shared_variance: A wide table's axis counts if validation rows have this share of the
            training rows' variance along it. Any other holds only the noise of a few rows.
        shared_rows: The most validation rows that this share is measured on.
        largest_share: Each axis's share is clipped to this before the shares are smoothed.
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


class CoordinateSplit(NamedTuple):
    """The rows, in principal coordinates.

    Attributes:
        training: The training rows, in their own PCA.
        validation: The validation rows in the training rows' PCA, to which they are as new as
            future rows will be.
        all_rows: All the rows in the PCA of them all, which the final model has.
    """

    training: CoordinateRows
    validation: CoordinateRows
    all_rows: CoordinateRows


def fit_nonlinear(
    data: TrainingData, neighbors: int | None, autoencoder: CoordinateAutoencoder | None, run: Run
) -> Outcome:
    """The nonlinear model, or else linear PCA with a warning that says why.

    Args:
        data: The rows.
        neighbors: For a map, how many of each row's neighbours to keep near it.
        autoencoder: The autoencoder that training starts from. None makes a new one.
        run: The monitor, the checkpoints and the devices.
    """
    is_map = bool(neighbors)
    components = data.fitter.components
    if is_map:
        components = min(components or _MAP_SIZE, _MAP_SIZE)
    rank = table_rank(data)
    if rank <= 1:
        return table_fallback(data, "the rows lie on a line, which one component holds")
    if is_map and rank == components:
        return table_fallback(data, "the rows lie in a plane, which PCA maps exactly")

    if autoencoder is None:
        tail = tail_share(data.distinct_rows, is_map)
        autoencoder = new_autoencoder(
            data.linear, data.eigenvalues, rank, components, tail, data.fitter.seed
        )
    samples = read_samples(data, autoencoder, rank)
    stage = make_stage(data, autoencoder, samples, neighbors, run)
    weights = single_layer_weights(train(stage, run))
    outcome = _outcome(stage, autoencoder, weights, samples, is_map, data.fitter.seed)
    return outcome or table_fallback(data, _no_gain(data, stage, autoencoder, is_map))


def table_rank(data: TrainingData) -> int:
    """How many principal axes the rows really vary along, up to half their number."""
    variances = data.baseline_eigenvalues
    rank = int(np.sum(variances > LIMITS.no_variance * variances.max()))
    rank = min(rank, len(data.rows) // 2)
    if not data.wide:
        return rank
    fewest_axes = 2 * (data.fitter.components or _MAP_SIZE)
    useful_axes = max(_shared_axes(data), fewest_axes)
    return min(rank, data.baseline.principal_axis_count, useful_axes)


def read_samples(
    data: TrainingData, autoencoder: CoordinateAutoencoder, rank: int
) -> CoordinateSplit:
    """The rows in as many coordinates as the autoencoder and the regressions will change.

    Raises:
        InputError: The autoencoder is an earlier model's, and reads more axes than these rows have.
    """
    if autoencoder.width > data.baseline.principal_axis_count:
        raise InputError(
            f"The model reads {autoencoder.width} principal axes, and these rows have only "
            f"{data.baseline.principal_axis_count}. Give warm_start more rows, or turn it off."
        )
    most_coordinates = max(LIMITS.coordinates, 2 * autoencoder.code_size)
    varying_coordinates = min(rank, most_coordinates)
    count = max(varying_coordinates, autoencoder.width)  # an earlier model's may read more
    of_training = Coordinates(data.baseline, data.baseline_eigenvalues, count, autoencoder.unit)
    of_all_rows = Coordinates(data.linear, data.eigenvalues, count, autoencoder.unit)
    return CoordinateSplit(
        training=_sample(data, of_training, np.flatnonzero(~data.is_validation)),
        validation=_sample(data, of_training, np.flatnonzero(data.is_validation)),
        all_rows=_sample(data, of_all_rows, np.arange(len(data.rows))),
    )


def make_stage(
    data: TrainingData,
    autoencoder: CoordinateAutoencoder,
    samples: CoordinateSplit,
    neighbors: int | None,
    run: Run,
) -> AutoencoderStage:
    """The stage that trains the autoencoder, on one row of each group of near-duplicates."""
    training, validation, all_rows = samples
    linear_errors = tail_sums(data.baseline_eigenvalues) / autoencoder.unit**2
    # Along the axes that the samples leave out, each row is given the training rows' mean error.
    tail_errors = np.sum(validation.x[:, autoencoder.width :] ** 2, axis=1)
    tail_errors += linear_errors[validation.coordinates.count]
    rows = StageRows(
        training=training.for_autoencoder(autoencoder)[training.is_distinct],
        validation=validation.for_autoencoder(autoencoder)[validation.is_distinct],
        tail_errors=tail_errors[validation.is_distinct],
        all_rows=all_rows.for_autoencoder(autoencoder)[all_rows.is_distinct],
    )
    fitter = data.fitter
    return AutoencoderStage(
        autoencoder, rows, linear_errors, neighbors, fitter.schedule, fitter.seed, run.monitor
    )


def _outcome(
    stage: AutoencoderStage,
    autoencoder: CoordinateAutoencoder,
    final_weights: Weights,
    samples: CoordinateSplit,
    is_map: bool,
    seed: int,
) -> Outcome | None:
    """The autoencoder's model if it was accepted, or else that of any regressions that gain."""
    validated_autoencoder = None
    final_autoencoder = None
    if stage.accepted_weights:
        validated_autoencoder = autoencoder.with_weights(stage.accepted_weights)
        final_autoencoder = autoencoder.with_weights(final_weights)
    elif is_map:  # regressions alone make no map
        return None

    validated = build_components(samples.training, validated_autoencoder, seed)
    if validated is None:
        return None
    final = build_components(samples.all_rows, final_autoencoder, seed)
    if final is None:
        return None
    return Outcome(final.model, validated.model, stage.last_step, final.variances)


def _no_gain(
    data: TrainingData, stage: AutoencoderStage, autoencoder: CoordinateAutoencoder, is_map: bool
) -> str:
    """Why the model is linear PCA after all."""
    kind = "map" if is_map else "nonlinear model"
    return (
        f"on {len(data.validation):,} held-out rows, the {kind} had {stage.error_ratio:.2f} of its "
        f"error at k = {autoencoder.code_size}, and showed no clear gain"
    )


def _sample(data: TrainingData, coordinates: Coordinates, positions: np.ndarray) -> CoordinateRows:
    """The rows at these positions, or a sample of them if they are too many."""
    positions = positions[sampled_positions(len(positions), LIMITS.rows)]
    split = data.split.subset(positions)
    x = coordinates.read(data.rows.subset(positions))
    return CoordinateRows(coordinates, x, split.folds, split.is_first)


def _shared_axes(data: TrainingData) -> int:
    """How many of a wide table's leading axes new rows vary along too."""
    count = data.baseline.principal_axis_count
    coordinates = Coordinates(data.baseline, data.baseline_eigenvalues, count, unit=1.0)
    x = coordinates.read(data.validation.sample(LIMITS.shared_rows))
    training_variances = np.maximum(data.baseline_eigenvalues[:count], _SMALLEST_VARIANCE)
    shares = np.mean(x**2, axis=0) / training_variances
    smoothed = isotonic_regression(np.minimum(shares, LIMITS.largest_share), increasing=False)
    return int(np.sum(smoothed > LIMITS.shared_variance))
