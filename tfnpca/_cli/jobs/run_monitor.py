"""Follows a run of `train`: it shows the progress, logs to TensorBoard, and handles Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import tensorflow as tf

from tfnpca._core.errors import note
from tfnpca._training.monitor import ProgressMonitor, Stopped

_STEPS_BETWEEN_LOGS = 10


class RunMonitor(ProgressMonitor):
    """Progress on the terminal, and TensorBoard scalars in `logs` unless that is None.

    Attributes:
        signal: The number of the signal that asked the run to stop, or 0.
    """

    def __init__(self, logs: Path | None) -> None:
        super().__init__()
        self.signal = 0
        self._logs = logs
        self._writer = tf.summary.create_noop_writer()
        self._is_training = False
        self._last_step = 0

    def on_start(self, step: int, steps: int) -> None:
        if step:
            note(f"Resuming after step {step:,}.")
        if self._logs is not None:
            self._writer = tf.summary.create_file_writer(str(self._logs))
        self._is_training = True
        self._last_step = step
        super().on_start(step, steps)

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        self._last_step = step
        super().on_step(step, terms)
        if step == 1 or step % _STEPS_BETWEEN_LOGS == 0:
            self._log("training", step, terms)

    def on_validation(self, step: int, values: dict[str, float]) -> None:
        self._log("validation", step, values)

    def on_finish(self) -> None:
        self._is_training = False
        super().on_finish()
        if self.stop_requested:  # it came during the last validation, which has been saved
            raise Stopped(self._last_step)
        note("Calibrating.")

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Within this, Ctrl-C and SIGTERM end training after a step, with a checkpoint."""
        previous_handlers = {}
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, self._on_signal)
        try:
            yield
        finally:
            super().on_finish()  # closes the progress bar
            self._writer.close()
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.signal = number
        if not self._is_training or self.stop_requested:
            raise KeyboardInterrupt  # nothing is unsaved, or the user insists
        self.stop_requested = True

    def _log(self, group: str, step: int, values: dict[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)
