"""One file that holds all of a run's state, replaced atomically."""

import json
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file
from tfnpca._core.specs import FORMAT_VERSION, Weights, flatten


@dataclass
class Checkpoints:
    """Saves every `interval` seconds. The clock decides only when to save, never what is computed.

    Attributes:
        header: The run's `identity`, and the `plan` that it follows.
        stages: The state of each stage that has begun.
    """

    path: Path
    header: dict[str, Any]
    stages: Weights = field(default_factory=dict)
    writes: bool = True
    interval: float = 30.0
    _saved_at: float = field(default_factory=time.monotonic)

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.interval

    def save(self, stage: str, state: Weights) -> None:
        self._saved_at, self.stages[stage] = time.monotonic(), state
        if self.writes:
            header = json.dumps(self.header | {"format_version": FORMAT_VERSION})
            with atomic_file(self.path) as partial:
                np.savez(partial, header=header, **flatten(self.stages))


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(str(arrays.pop("header")))
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}). Start again with --overwrite.") from error
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"The checkpoint {path} needs a newer release of tfnpca.")
    return header, arrays


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Between two runs' identities. Formats 1 and 2 do not tell which settings were asked for."""
    unknown = ("steps", "batch_size", "learning_rate") if before.get("resolved") else ()
    return [
        f"{name} was {value!r} and is now {now.get(name)!r}"
        for name, value in before.items()
        if name != "resolved" and now.get(name) not in (value, *[None] * (name in unknown))
    ]


def require_same(before: dict[str, Any], now: dict[str, Any]) -> None:
    if changed := differences(before, now):
        raise InputError(
            f"Cannot resume, because this is not the same run: {'; '.join(changed)}. "
            "Use the first command's data and flags, or start again with --overwrite."
        )
