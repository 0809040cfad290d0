"""What a run shows and logs, and how it takes Ctrl-C."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import tensorflow as tf

from tfnpca._components.linear import linear_pca
from tfnpca._components.metrics import (
    bits_per_dimension,
    complete_rows,
    doubling,
    errors,
    log_probs,
)
from tfnpca._core.errors import note
from tfnpca._core.rows import Rows
from tfnpca._model.explain import plain_rows
from tfnpca._model.pipeline import Result
from tfnpca._training.monitor import ProgressMonitor, Stopped

_LOG_EVERY = 10


class RunMonitor(ProgressMonitor):
    """Progress on the terminal, and TensorBoard scalars in `logs` unless that is None."""

    def __init__(self, logs: Path | None) -> None:
        super().__init__()
        self._logs = logs
        self._writer = tf.summary.create_noop_writer()
        self._training = False
        self._step = 0
        self.signal = 0

    def on_start(self, step: int, steps: int) -> None:
        if step:
            note(f"Resuming after step {step:,}.")
        if self._logs is not None:
            self._writer = tf.summary.create_file_writer(str(self._logs))
        self._training, self._step = True, step
        super().on_start(step, steps)

    def _log(self, group: str, step: int, values: dict[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        self._step = step
        super().on_step(step, terms)
        if step == 1 or step % _LOG_EVERY == 0:
            self._log("training", step, terms)

    def on_validation(self, step: int, values: dict[str, float]) -> None:
        self._log("validation", step, values)

    def on_finish(self) -> None:
        self._training = False
        super().on_finish()
        if self.stop_requested:  # it came during the last validation, which has been saved
            raise Stopped(self._step)
        note("Calibrating.")

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.signal = number
        if not self._training or self.stop_requested:
            raise KeyboardInterrupt  # nothing is unsaved, or the user insists
        self.stop_requested = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Within this, Ctrl-C and SIGTERM end training at a step, with a checkpoint."""
        previous = {s: signal.signal(s, self._on_signal) for s in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            ProgressMonitor.on_finish(self)
            self._writer.close()
            for number, handler in previous.items():
                signal.signal(number, handler)


def error_table(ks: Sequence[int], ours: Any, linear: Any, name: str = "Neural-PCA") -> str:
    lines = [f"{'k':>6}  {name:>12}  {'linear PCA':>12}  {'ratio':>6}"]
    for k, error, reference in zip(ks, ours, linear, strict=True):
        ratio = f"{error / reference:.3f}" if reference > 1e-12 * max(linear) else "-"
        lines.append(f"{k:>6}  {error:>12.5g}  {reference:>12.5g}  {ratio:>6}")
    return "\n".join(lines)


def show_result(result: Result, test: Rows) -> None:
    record, scaler, asked = result.summary, result.model.scaler, result.summary.identity
    if result.model.linear:
        print("The model is linear PCA.")
    elif record.ks:
        print(f"Kept step {record.kept_step:,} of {record.steps:,}.")
    ks = doubling(min(max(scaler.features - 1, 1), max(64, asked["components"] or 0)))
    ks = sorted({*ks, asked["components"] or 1})
    unit = " in standard deviations" if result.model.standardized else ""
    if len(test):
        slow = asked["recipe"] == "paper" and len(scaler.shape) == 3
        few = test.sample(128 if slow else min(10_000, 2**24 // scaler.features + 256))
        rows, pair = plain_rows(result.model, few), (result.model.plain, result.linear)
        print(f"Mean squared error{unit} on {len(rows):,} test rows:")
        print(error_table(ks, *(errors(model, rows, ks).mean(axis=0) for model in pair)))
        if len(rows := complete_rows(rows)):
            bits = [bits_per_dimension(log_probs(model, rows), scaler.features) for model in pair]
            padded = f" over {scaler.features:,} padded dimensions" * (
                scaler.padded != scaler.shape
            )
            print(f"Bits per dimension{padded}: {bits[0]:.3f} (a Gaussian: {bits[1]:.3f})")
    elif record.ks:
        curves = zip(record.ks, record.errors, record.linear_errors, strict=True)
        print(f"Mean squared error{unit} on the validation rows:")
        shown, ours, linear = zip(*(point for point in curves if point[0] in ks), strict=True)
        print(error_table(shown, ours, linear))


def show_autoencoder(model: Any, train: Rows, test: Rows) -> None:
    ks, linear = doubling(model.n_components_), linear_pca(train, standardize=model.standardize)
    found = (errors(m, test, ks, model.scale_).mean(axis=0) for m in (model._model, linear))
    print(f"Mean squared error on {len(test):,} test rows:")
    print(error_table(ks, next(found), next(found), "autoencoder"))
