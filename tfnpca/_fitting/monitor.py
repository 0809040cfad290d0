"""How a fit reports to whoever started it."""

import sys
import time
from typing import Any

from tqdm import tqdm

_LINE_EVERY = 20.0  # seconds between plain lines


class Stopped(Exception):
    """Training ended early because it was asked to."""

    def __init__(self, step: int) -> None:
        super().__init__(f"Stopped at step {step}.")


class Monitor:
    """Hears of every step, and says nothing. Setting `stop_requested` ends the run."""

    stop_requested = False

    def started(self, step: int, steps: int) -> None:
        """Training begins, or resumes, after `step` of `steps` steps."""

    def stepped(self, step: int, terms: dict[str, float]) -> None:
        """A step is done."""

    def validated(self, step: int, values: dict[str, float]) -> None:
        """The weights were measured on held-out rows."""

    def finished(self) -> None:
        """The last step is done."""


class ProgressMonitor(Monitor):
    """A bar with an ETA on a terminal, and a line now and then anywhere else."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._steps = 0
        self._first: tuple[int, float] | None = None
        self._printed = 0.0

    def started(self, step: int, steps: int) -> None:
        self._steps = steps
        if sys.stderr.isatty():
            self._bar = tqdm(total=steps, initial=step, unit="step", smoothing=0.02)

    def stepped(self, step: int, terms: dict[str, float]) -> None:
        loss = f"loss {terms['loss']:.4f}"
        if self._bar is not None:
            self._bar.set_postfix_str(loss, refresh=False)
            self._bar.update()
            return
        now, left = time.monotonic(), ""
        if self._first is None:  # the first step includes compilation, so the clock starts after it
            self._first = step, now
        elif now - self._printed < _LINE_EVERY and step < self._steps:
            return
        else:
            pace = (now - self._first[1]) / (step - self._first[0])
            left = f"  ETA {tqdm.format_interval(pace * (self._steps - step))}"
        self._printed = now
        print(f"step {step}/{self._steps}  {loss}{left}", file=sys.stderr, flush=True)

    def finished(self) -> None:
        if self._bar is not None:
            self._bar.close()
