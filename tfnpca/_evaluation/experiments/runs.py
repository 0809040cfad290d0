"""Runs the training command as a user would, one process for each model."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tfnpca._core.errors import InputError, TrainingError, note
from tfnpca._core.files import atomic_file
from tfnpca._saving.manifest import is_taken

# Runs that share the machine would otherwise waste it on each other's spinning threads.
_ONE_THREAD = {f"{name}_THREADS": "1" for name in ("TF_NUM_INTRAOP", "TF_NUM_INTEROP", "OMP_NUM")}


@dataclass(frozen=True)
class Run:
    folder: Path
    flags: list[str]

    @classmethod
    def of(cls, args: argparse.Namespace, name: str, seed: int, flags: list[str]) -> "Run":
        steps = [f"--steps={args.steps}"] if args.steps else []
        return cls(
            args.output / "models" / f"{name}-seed{seed}", [*flags, *steps, f"--seed={seed}"]
        )

    @property
    def _receipt(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.run") / "finished.json"

    @property
    def seconds(self) -> float:
        """How long the command that finished the run took, start-up and export included."""
        return float(json.loads(self._receipt.read_text())["seconds"])

    def finish(self, *, quiet: bool) -> None:
        if self._receipt.exists() and is_taken(self.folder):
            before = json.loads(self._receipt.read_text())["flags"]
            if set(before) != set(self.flags):
                raise InputError(
                    f"{self.folder} was trained with {' '.join(before)}. Choose another --output."
                )
            note(f"{self.folder.name}: already finished.")
            return
        note(f"{self.folder.name}: training.")
        start = time.monotonic()
        command = [sys.executable, "-m", "tfnpca", "train", f"--output={self.folder}", "--resume"]
        env = os.environ | (_ONE_THREAD if quiet else {})
        done = subprocess.run(command + self.flags, capture_output=quiet, text=True, env=env)
        if done.returncode:
            reason = (done.stderr or "").strip().splitlines()[-1:] or [f"status {done.returncode}"]
            raise TrainingError(f"{self.folder.name} did not finish: {reason[0]}")
        with atomic_file(self._receipt) as partial:
            partial.write_text(
                json.dumps({"flags": self.flags, "seconds": time.monotonic() - start})
            )


def finish_all(runs: Sequence[Run], *, together: bool = False) -> None:
    """Trains whatever is not finished. Runs too small to fill two cores can go `together`."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8) if together else 1)
    try:
        list(pool.map(lambda run: run.finish(quiet=together), runs))
    finally:
        pool.shutdown(cancel_futures=True)
