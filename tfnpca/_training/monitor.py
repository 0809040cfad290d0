"""How a fit reports to whoever started it."""

import sys
from typing import Any

from tfnpca._core import deferred
from tfnpca._core.errors import note

_LINE = "step {n}/{total}{postfix}  ETA {remaining}"


class Stopped(Exception):
    """Training ended early because it was asked to."""

    def __init__(self, step: int) -> None:
        super().__init__(f"Stopped at step {step}.")


class Monitor:
    """Hears of every step, and says nothing. Setting `stop_requested` ends the run."""

    stop_requested = False

    def on_start(self, step: int, steps: int) -> None:
        """Training begins, or resumes, after `step` of `steps` steps."""

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        """A step is done."""

    def on_validation(self, step: int, values: dict[str, float]) -> None:
        """The weights were measured on held-out rows."""

    def on_finish(self) -> None:
        """The last step is done."""


class ProgressMonitor(Monitor):
    """A bar with an ETA on a terminal or in a notebook, and a line now and then anywhere else."""

    _bar: Any = None

    def on_start(self, step: int, steps: int) -> None:
        self._bar, self._steps = None, steps

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        loss = f"loss {terms['loss']:.4f}"
        if self._bar is None:  # the first step includes compiling, so the clock starts after it
            plain: dict[str, Any] = {"bar_format": _LINE, "mininterval": 20, "maxinterval": 60}
            redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
            look = {"unit": "step"} if redraws else plain | {"file": _Lines()}
            self._bar = deferred.tqdm.tqdm(
                total=self._steps, initial=step, postfix=loss, miniters=1, **look
            )
            return
        self._bar.set_postfix_str(loss, refresh=False)
        self._bar.update()

    def on_finish(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _Lines:
    def write(self, text: str) -> None:
        if text.strip():
            note(text.strip().replace(", loss", "  loss"))
