"""Measures a model: every figure in `metrics.json`, whose layout is in `results`."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.decomposition import PCA

from tfnpca._components.metrics import (
    bits_per_dimension,
    complete_rows,
    doubling,
    errors,
    log_probs,
)
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._evaluation.evaluated import EvaluatedModel
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.probes import Splits, frechet_distances, mlp_accuracy, svm_accuracy
from tfnpca._evaluation.results import ModelMetrics, ProbeCurve, ProbeResults
from tfnpca._io.dataset import Dataset

PAPER_KEPT_SHARE = 400 / 1024  # the paper's largest named cut removes 624 of 1,024 components
ALIGNMENT_BATCHES = 40


@dataclass(frozen=True)
class _RowSettings:
    """Which rows evaluation uses.

    Attributes:
        min_training: With fewer training rows, or fewer than `min_test` test rows, it is refused.
        max_rows: In each split. Wide data gets fewer, so that a split has at most `max_cells`.
        validation_divisor: The probes are validated on one in so many training rows, and on at
            most `max_validation`.
        max_classes: More labels than this, or fewer than `min_rows_per_class` rows for each on
            average, mean a quantity or an identifier. There are then no classifiers.
        samples: How many are drawn for a Fréchet distance.
    """

    min_training: int = 10
    min_test: int = 2
    max_rows: int = 10_000
    max_cells: int = 10_000 * 4096
    validation_divisor: int = 5
    max_validation: int = 2000
    max_classes: int = 200
    min_rows_per_class: int = 3
    samples: int = 4000


@dataclass(frozen=True)
class _ComponentSettings:
    """At which numbers of components a model is measured.

    Attributes:
        max_doubled: The leading 1, 2, 4 and so on up to this are kept, and then all.
        removed: How many leading components are removed.
        few: A model with fewer than this has only its first one removed.
        shuffled: The leading ones in the shuffled control.
        aligned: The leading ones whose axes are compared with those of single batches.
        aligned_within: Those batches' PCA is of so many. The others barely touch the leading axes.
    """

    max_doubled: int = 128
    removed: tuple[int, ...] = (2, 16, 128)
    few: int = 8
    shuffled: int = 16
    aligned: int = 32
    aligned_within: int = 256


_ROWS = _RowSettings()
_COMPONENTS = _ComponentSettings()


@dataclass(frozen=True)
class EvaluationData:
    """The rows that evaluation uses. The probes' validation rows come out of the training split.

    Attributes:
        labels: Each row's class, or -1. It is None if the data has no usable classes.
        test: The same as `rows.test`, with their imputed values marked.
    """

    dataset: Dataset
    rows: Splits
    labels: Splits | None
    test: Rows

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        if len(dataset.train) < _ROWS.min_training or len(dataset.test) < _ROWS.min_test:
            raise InputError(
                f"Evaluation needs {_ROWS.min_training} training rows and {_ROWS.min_test} test "
                f"rows; {dataset.name} has {len(dataset.train)} and {len(dataset.test)}. Train "
                "with a larger --test-share."
            )
        most = min(_ROWS.max_rows, _ROWS.max_cells // math.prod(dataset.train.shape))
        held_out = min(len(dataset.train) // _ROWS.validation_divisor, _ROWS.max_validation, most)
        train, validation = dataset.train.split(held_out, seed=1)
        train = train.sample(most)
        test = dataset.test.sample(most)

        rows = Splits(train.take(), validation.take(), test.take())
        positions = Splits(train.index, validation.index, test.index)
        return cls(dataset, rows, _usable_labels(dataset.data.labels, positions), test)

    def codes(self, model: EvaluatedModel) -> Splits:
        return self.rows.map(model.encode)


def _usable_labels(all_labels: np.ndarray | None, positions: Splits) -> Splits | None:
    if all_labels is None:
        return None
    labels = positions.map(all_labels.take)
    classes = len(set(labels.train) - {-1})
    most = min(_ROWS.max_classes, len(labels.train) // _ROWS.min_rows_per_class)
    each_split_has_some = all((split >= 0).any() for split in labels)
    return labels if 2 <= classes <= most and each_split_has_some else None


def kept_counts(model: EvaluatedModel) -> set[int]:
    """The numbers of leading components at which this model should be measured."""
    counts = set(doubling(min(model.components, _COMPONENTS.max_doubled)))
    counts.add(model.components)
    counts.add(model.requested_components or 1)
    if model.is_paper_recipe and model.components > _COMPONENTS.few:
        counts.add(round(PAPER_KEPT_SHARE * model.components))
    return counts


def measure(
    model: EvaluatedModel, data: EvaluationData, codes: Splits, ks: list[int], unit: np.ndarray
) -> ModelMetrics:
    """Measures one model.

    Args:
        model: The model.
        data: The rows.
        codes: All the model's components of them.
        ks: The numbers of leading components to keep.
        unit: What errors are measured in, in the shape of a row.
    """
    total = model.components
    removed = (1,) if total < _COMPONENTS.few else _COMPONENTS.removed
    control = codes.columns(0, _COMPONENTS.shuffled)
    alignment = batch_alignment(codes.train, model.batch_size)
    metrics = ModelMetrics(
        components=total,
        error=_errors(model, data.test, ks, unit),
        leading_kept={str(k): _probe(data, codes.columns(0, k)) for k in ks},
        leading_removed={
            str(k): _probe(data, codes.columns(k, total)) for k in removed if k < total
        },
        shuffled_control=_information(data, control, shuffled=True),
        batch_alignment=np.median(alignment, axis=0).tolist(),
    )
    if model.has_density:
        complete = complete_rows(data.test)
        if len(complete):
            log_prob = log_probs(model.model, complete)
            metrics["log_likelihood"] = float(log_prob.mean())
            metrics["bits_per_dimension"] = bits_per_dimension(log_prob, total)
        round_trip = model.decode(codes.test)
        metrics["round_trip_error"] = float(np.abs(round_trip - data.rows.test).max())
    if model.is_paper_recipe and data.labels is not None:
        metrics["post_hoc_pca"] = _classify_after_pca(data, codes, ks)
    return metrics


def measure_raw_inputs(data: EvaluationData) -> ProbeResults:
    """The probes of the rows themselves, in place of a code."""
    results = classify(data, data.rows)
    results["information"] = mutual_information(data.rows, data.rows, published=False)
    return results


def classify(data: EvaluationData, codes: Splits) -> ProbeResults:
    """The classifiers' accuracies. There are none without labels."""
    if data.labels is None:
        return {}
    return {"mlp": mlp_accuracy(codes, data.labels), "svm": svm_accuracy(codes, data.labels)}


def batch_alignment(codes: np.ndarray, batch_size: int) -> np.ndarray:
    """`[batches, components]`: |cosine| between a batch's own axes and the model's rotation.

    In code space the model's rotation is the identity, so this is the diagonal of each batch's.
    """
    rng = np.random.default_rng(0)
    batch_size = min(batch_size, len(codes) // 2)
    leading = codes[:, : _COMPONENTS.aligned_within]
    count = max(1, min(_COMPONENTS.aligned, batch_size - 1, leading.shape[1]))
    cosines = []
    for _ in range(ALIGNMENT_BATCHES):
        batch = leading[rng.choice(len(codes), batch_size, replace=False)]
        axes = PCA(count, svd_solver="full").fit(batch).components_
        cosines.append(np.diag(axes))
    return np.abs(cosines)


def sample_distances(models: list[EvaluatedModel], data: EvaluationData) -> dict[str, float]:
    """The Fréchet distances of each model's samples, and of as many real images."""
    train = data.rows.train
    are_images = train.ndim == 4
    if not are_images or data.labels is None:
        return {}
    count = min(_ROWS.samples, len(train))
    sets = {}
    for model in models:
        if model.has_density:
            sets[model.name] = np.clip(model.sample(count), train.min(), train.max())
    sets["real training images"] = Rows.of(train).sample(count).take()
    return frechet_distances(data.rows, data.labels, sets)


def _errors(model: EvaluatedModel, test: Rows, ks: list[int], unit: np.ndarray) -> dict[str, float]:
    if model.has_density:  # it is invertible, so with all its components it has no error
        ks = [k for k in ks if k < model.components]
    if not ks:
        return {}
    means = errors(model.coder, test, ks, unit).mean(axis=0)
    return {str(k): float(error) for k, error in zip(ks, means, strict=True)}


def _probe(data: EvaluationData, codes: Splits) -> ProbeResults:
    return classify(data, codes) | _information(data, codes)


def _information(data: EvaluationData, codes: Splits, *, shuffled: bool = False) -> ProbeResults:
    return {
        "information": mutual_information(data.rows, codes, published=False, shuffled=shuffled),
        "information_as_published": mutual_information(
            data.rows, codes, published=True, shuffled=shuffled
        ),
    }


def _classify_after_pca(data: EvaluationData, codes: Splits, ks: list[int]) -> ProbeCurve:
    pca = PCA(svd_solver="covariance_eigh").fit(codes.train)
    rotated = codes.map(pca.transform)
    return {str(k): classify(data, rotated.columns(0, k)) for k in ks}
