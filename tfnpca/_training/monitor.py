"""The loop's callbacks, through which a fit reports its progress and can be asked to stop."""

import sys
from typing import TYPE_CHECKING

from tfnpca._core import deferred
from tfnpca._core.errors import note

if TYPE_CHECKING:
    from tqdm import tqdm

# A log gets a line in place of a bar, and only this often.
_LINE_FORMAT = "step {n}/{total}{postfix}  ETA {remaining}"
_MIN_SECONDS_BETWEEN_LINES = 20
_MAX_SECONDS_BETWEEN_LINES = 60


class Stopped(Exception):
    """Training ended early because the monitor asked it to."""

    def __init__(self, step: int) -> None:
        super().__init__(f"Stopped at step {step}.")


class Monitor:
    """The callbacks of each stage. This base class does nothing in them.

    Attributes:
        stop_requested: Set it to make the loop save a checkpoint and raise `Stopped`.
    """

    stop_requested = False

    def on_start(self, step: int, steps: int) -> None:
        """The stage begins, or resumes, with `step` of its `steps` steps done."""

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        """A step is done. `terms` has each loss term by its name, and their sum as "loss"."""

    def on_validation(self, step: int, values: dict[str, float]) -> None:
        """The weights were measured on the validation rows."""

    def on_finish(self) -> None:
        """The stage's last step is done."""


class ProgressMonitor(Monitor):
    """Shows a bar on a terminal or in a notebook, and a line now and then anywhere else."""

    _bar: "tqdm | None" = None
    _steps = 0

    def on_start(self, step: int, steps: int) -> None:
        self._bar = None
        self._steps = steps

    def on_step(self, step: int, terms: dict[str, float]) -> None:
        loss = f"loss {terms['loss']:.4f}"
        if self._bar is None:  # the first step includes compiling, so the clock starts after it
            self._bar = _new_bar(step, self._steps, loss)
            return
        self._bar.set_postfix_str(loss, refresh=False)
        self._bar.update()

    def on_finish(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _new_bar(step: int, steps: int, loss: str) -> "tqdm":
    can_redraw = sys.stderr.isatty() or "ipykernel" in sys.modules
    if can_redraw:
        return deferred.tqdm.tqdm(total=steps, initial=step, postfix=loss, miniters=1, unit="step")
    return deferred.tqdm.tqdm(
        total=steps,
        initial=step,
        postfix=loss,
        miniters=1,
        bar_format=_LINE_FORMAT,
        mininterval=_MIN_SECONDS_BETWEEN_LINES,
        maxinterval=_MAX_SECONDS_BETWEEN_LINES,
        file=_LineWriter(),
    )


class _LineWriter:
    """A file for tqdm that prints each redrawing of the bar as a line of its own."""

    def write(self, text: str) -> None:
        line = text.strip()
        if line:
            note(line.replace(", loss", "  loss"))
