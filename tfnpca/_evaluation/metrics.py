"""Every figure in `metrics.json`."""

from dataclasses import dataclass
from typing import Any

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
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.probes import Splits, frechet_distances, mlp_accuracy, svm_accuracy
from tfnpca._evaluation.subjects import Subject
from tfnpca._io.dataset import Dataset

PAPER_KEPT_SHARE = 400 / 1024  # the paper's largest named cut removes 624 of 1,024 components
_PROBE_ROWS = 10_000
_PROBE_VALIDATION_ROWS = 2000
_MAX_CELLS = 10_000 * 4096
_MAX_CLASSES = 200

Curve = dict[str, dict[str, float]]  # for each number of components, each probe's result


@dataclass(frozen=True)
class EvaluationData:
    """The rows that evaluation uses. The probes' validation rows come out of the training split."""

    dataset: Dataset
    rows: Splits
    labels: Splits | None
    test: Rows  # the same as `rows.test`, with their gaps marked

    @classmethod
    def of(cls, dataset: Dataset) -> "EvaluationData":
        if len(dataset.test) < 2 or len(dataset.train) < 10:
            raise InputError(
                f"Evaluation needs 10 training rows and 2 test rows; {dataset.name} has "
                f"{len(dataset.train)} and {len(dataset.test)}. Train with a larger --test-share."
            )
        most = min(_PROBE_ROWS, _MAX_CELLS // int(np.prod(dataset.train.shape)))
        held_out = min(len(dataset.train) // 5, _PROBE_VALIDATION_ROWS, most)
        rest, validation = dataset.train.split(held_out, 1)
        parts = rest.sample(most), validation, dataset.test.sample(most)
        labels = None
        if (known := dataset.data.labels) is not None:
            labels = Splits(*(known[part.index] for part in parts))
            classes = len(set(labels.train) - {-1})
            # More classes than that mean a quantity or an ID, not a class.
            usable = 2 <= classes <= min(_MAX_CLASSES, len(labels.train) // 3)
            labels = labels if usable and all((part >= 0).any() for part in labels) else None
        return cls(dataset, Splits(*(part.take() for part in parts)), labels, parts[2])

    def codes(self, subject: Subject) -> Splits:
        return Splits(*map(subject.encode, self.rows))


def kept_counts(subject: Subject) -> list[int]:
    counts = {*doubling(min(subject.components, 128)), subject.components}
    if subject.config.get("recipe") == "paper" and subject.components > 8:
        counts.add(round(PAPER_KEPT_SHARE * subject.components))
    return sorted(counts | {subject.config.get("components") or 1})


def classify(material: EvaluationData, codes: Splits) -> dict[str, float]:
    labels = material.labels
    return (
        {"mlp": mlp_accuracy(codes, labels), "svm": svm_accuracy(codes, labels)} if labels else {}
    )


def _information(
    material: EvaluationData, codes: Splits, *, shuffled: bool = False
) -> dict[str, float]:
    return {
        name: mutual_information(material.rows, codes, published=published, shuffled=shuffled)
        for name, published in (("information", False), ("information_as_published", True))
    }


def _probe(material: EvaluationData, codes: Splits) -> dict[str, float]:
    return classify(material, codes) | _information(material, codes)


def batch_alignment(codes: np.ndarray, batch_size: int) -> np.ndarray:
    """`[batches, components]`: |cosine| between a batch's own axes and the model's rotation.

    In code space the model's rotation is the identity, so this is the diagonal of each batch's.
    """
    rng, size = np.random.default_rng(0), min(batch_size, len(codes) // 2)
    leading = codes[:, :256]  # the others barely touch the 32 axes that are reported
    count = max(1, min(32, size - 1, leading.shape[1]))
    batches = (leading[rng.choice(len(codes), size, False)] for _ in range(40))
    return np.abs([np.diag(PCA(count, svd_solver="full").fit(b).components_) for b in batches])


def measure(
    subject: Subject, material: EvaluationData, codes: Splits, ks: list[int], unit: Any
) -> dict[str, Any]:
    """`ks` are the numbers of leading components to keep; `unit` divides the errors."""
    x, n = material.rows.test, subject.components
    removed = [count for count in ((1,) if n < 8 else (2, 16, 128)) if count < n]
    cuts = [k for k in ks if k < n or subject.model is None]
    error = errors(subject.coder, material.test, cuts, unit).mean(axis=0).tolist() if cuts else []
    result: dict[str, Any] = {
        "components": n,
        "error": dict(zip(map(str, cuts), error, strict=True)),
        "leading_kept": {str(k): _probe(material, codes.columns(slice(k))) for k in ks},
        "leading_removed": {str(k): _probe(material, codes.columns(slice(k, n))) for k in removed},
        "shuffled_control": _information(material, codes.columns(slice(16)), shuffled=True),
    }
    if subject.model is not None:
        if len(complete := complete_rows(material.test)):
            log_prob = log_probs(subject.model, complete)
            result["log_likelihood"] = float(log_prob.mean())
            result["bits_per_dimension"] = bits_per_dimension(log_prob, n)
        result["round_trip_error"] = float(np.abs(subject.decode(codes.test) - x).max())
    if subject.config.get("recipe") == "paper" and material.labels is not None:
        rotated = Splits(*map(PCA(svd_solver="covariance_eigh").fit(codes.train).transform, codes))
        result["post_hoc_pca"] = {str(k): classify(material, rotated.columns(slice(k))) for k in ks}
    alignment = batch_alignment(codes.train, subject.config.get("batch_size", 128))
    result["batch_alignment"] = np.median(alignment, axis=0).tolist()
    return result


def sample_distances(subjects: list[Subject], material: EvaluationData) -> dict[str, float]:
    """The Fréchet distances of each model's samples, and of as many real images."""
    rows = material.rows
    if rows.test.ndim != 4 or material.labels is None:
        return {}
    count, levels = min(4000, len(rows.train)), (rows.train.min(), rows.train.max())
    sets = {s.name: np.clip(s.sample(count), *levels) for s in subjects if s.model}
    real = {"real training images": Rows.of(rows.train).sample(count).take()}
    return frechet_distances(rows, material.labels, sets | real)
