"""Runs the `train` command as a user would, in one process for each model."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict

from tfnpca._core.errors import InputError, TrainingError, note
from tfnpca._core.files import atomic_file
from tfnpca._saving.manifest import is_taken

_MAX_PARALLEL_RUNS = 8

# Runs that share the machine would otherwise waste it on each other's spinning threads.
_ONE_THREAD = {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class ExperimentSettings:
    """What every experiment takes. None leaves a value to the experiment.

    Attributes:
        output: The folder of the report, in which the models get a folder too.
        seeds: How many times each model is trained.
        steps: For every flow, in place of its recipe's.
    """

    output: Path
    seeds: int | None = None
    steps: int | None = None


class _Receipt(TypedDict):
    """What a finished run leaves in its folder, as JSON."""

    flags: list[str]
    seconds: float


@dataclass(frozen=True)
class TrainingRun:
    """The `flags` of one `train` command, and the `folder` in which it saves its model."""

    folder: Path
    flags: list[str]

    @classmethod
    def of(cls, settings: ExperimentSettings, name: str, seed: int, flags: list[str]) -> Self:
        if settings.steps:
            flags = [*flags, f"--steps={settings.steps}"]
        return cls(settings.output / "models" / f"{name}-seed{seed}", [*flags, f"--seed={seed}"])

    @property
    def seconds(self) -> float:
        """How long the command that finished the run took, start-up and export included."""
        return self._read_receipt()["seconds"]

    def finish(self, *, shares_machine: bool) -> None:
        """Trains or resumes, unless it is finished. If it shares the machine, it is silent."""
        if self._is_finished():
            note(f"{self.folder.name}: already finished.")
            return
        note(f"{self.folder.name}: training.")
        start = time.monotonic()
        self._train(shares_machine=shares_machine)
        receipt = _Receipt(flags=self.flags, seconds=time.monotonic() - start)
        with atomic_file(self._receipt_path) as partial:
            partial.write_text(json.dumps(receipt))

    def _is_finished(self) -> bool:
        """It raises if the folder has a model that was trained with other flags."""
        if not self._receipt_path.exists() or not is_taken(self.folder):
            return False
        earlier_flags = self._read_receipt()["flags"]
        if set(earlier_flags) != set(self.flags):
            raise InputError(
                f"{self.folder} was trained with {' '.join(earlier_flags)}. "
                "Choose another --output."
            )
        return True

    def _train(self, *, shares_machine: bool) -> None:
        command = [sys.executable, "-m", "tfnpca", "train", f"--output={self.folder}", "--resume"]
        environment = os.environ | _ONE_THREAD if shares_machine else None
        process = subprocess.run(
            command + self.flags, capture_output=shares_machine, text=True, env=environment
        )
        if process.returncode:
            lines = (process.stderr or "").strip().splitlines()
            reason = lines[-1] if lines else f"status {process.returncode}"
            raise TrainingError(f"{self.folder.name} did not finish: {reason}")

    @property
    def _receipt_path(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.run") / "finished.json"

    def _read_receipt(self) -> _Receipt:
        return json.loads(self._receipt_path.read_text())


def finish_all(runs: Sequence[TrainingRun], *, parallel: bool = False) -> None:
    """Trains whatever is not finished. Runs too small to use two cores can be `parallel`."""
    workers = min(os.cpu_count() or 1, _MAX_PARALLEL_RUNS) if parallel else 1
    executor = ThreadPoolExecutor(workers)
    try:
        futures = [executor.submit(run.finish, shares_machine=parallel) for run in runs]
        for future in futures:
            future.result()
    finally:
        executor.shutdown(cancel_futures=True)
