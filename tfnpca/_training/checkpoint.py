"""A run's checkpoint: one `.npz` file with all its state, which is replaced atomically."""

import json
import time
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file
from tfnpca._core.specs import FORMAT_VERSION, Tree, flatten


@dataclass
class Checkpoints:
    """Saves the stages' state. The clock decides only when to save, never what is computed.

    Attributes:
        path: Where the file is.
        header: JSON that is saved as it is. The loop never reads it. The command keeps the
            run's "identity" there, and its fitter as "plan".
        stages: By name, the latest snapshot of each stage that has begun.
        writes: False on every worker but the chief.
        interval: The seconds between two saves.
    """

    path: Path
    header: Mapping[str, Any]
    stages: Tree = field(default_factory=dict)
    writes: bool = True
    interval: float = 30.0
    _saved_at: float = field(default_factory=time.monotonic)

    def due(self) -> bool:
        """Whether it is time to save again."""
        return time.monotonic() - self._saved_at >= self.interval

    def save(self, stage: str, snapshot: Tree) -> None:
        """Replaces that stage's snapshot, and writes the file with those of all the stages."""
        self._saved_at = time.monotonic()
        self.stages[stage] = snapshot
        if not self.writes:
            return
        header = json.dumps({**self.header, "format_version": FORMAT_VERSION})
        with atomic_file(self.path) as temporary:
            np.savez(temporary, header=header, **flatten(self.stages))


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and the arrays by their dotted names."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(str(arrays.pop("header")))
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}). Start again with --overwrite.") from error
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"The checkpoint {path} needs a newer release of tfnpca.")
    return header, arrays


def differences(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """A phrase for each way in which two runs' identities differ."""
    phrases = []
    for name, old in before.items():
        new = now.get(name)
        if new != old:
            phrases.append(f"{name} was {old!r} and is now {new!r}")
    return phrases


def require_same(before: Mapping[str, object], now: Mapping[str, object]) -> None:
    """Raises `InputError` unless the two identities are those of one run."""
    changed = differences(before, now)
    if changed:
        raise InputError(
            f"Cannot resume, because this is not the same run: {'; '.join(changed)}. "
            "Use the first command's data and flags, or start again with --overwrite."
        )
