"""What a run shows and logs, and how it takes Ctrl-C."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import tensorflow as tf

from tfnpca._errors import note
from tfnpca._fitting.monitor import ProgressMonitor, Stopped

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

    def started(self, step: int, steps: int) -> None:
        if step:
            note(f"Resuming after step {step:,}.")
        if self._logs is not None:
            self._writer = tf.summary.create_file_writer(str(self._logs))
        self._training, self._step = True, step
        super().started(step, steps)

    def _log(self, group: str, step: int, values: dict[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def stepped(self, step: int, terms: dict[str, float]) -> None:
        self._step = step
        super().stepped(step, terms)
        if step == 1 or step % _LOG_EVERY == 0:
            self._log("training", step, terms)

    def validated(self, step: int, values: dict[str, float]) -> None:
        self._log("validation", step, values)

    def finished(self) -> None:
        self._training = False
        super().finished()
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
            ProgressMonitor.finished(self)
            self._writer.close()
            for number, handler in previous.items():
                signal.signal(number, handler)


def error_table(
    ks: Sequence[int], errors: Sequence[float], linear: Sequence[float], name: str
) -> str:
    lines = [f"{'k':>6}  {name:>12}  {'linear PCA':>12}  {'ratio':>6}"]
    for k, error, reference in zip(ks, errors, linear, strict=True):
        ratio = f"{error / reference:.3f}" if reference > 1e-12 * max(linear) else "-"
        lines.append(f"{k:>6}  {error:>12.5g}  {reference:>12.5g}  {ratio:>6}")
    return "\n".join(lines)
