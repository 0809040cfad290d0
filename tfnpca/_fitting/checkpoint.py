"""One file that holds all of a run's state, replaced atomically."""

import json
import time
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._config import Config
from tfnpca._errors import InputError
from tfnpca._files import atomic_file
from tfnpca._rows import Rows

FORMAT_VERSION = 2


@dataclass
class Progress:
    """How far a run is. Together with the trainer's variables, it fixes every later step."""

    step: int = 0
    best_step: int = 0
    best_gain: float = 0.0
    shape_share: float = 1.0
    best_weights: list[np.ndarray] = field(default_factory=list)


class Checkpoints:
    """Saves to `path` every `interval` seconds; a worker that is not the chief only reads.

    The clock decides only when to save, never what is computed.
    """

    def __init__(
        self, path: Path, *, resume: bool = False, writes: bool = True, interval: float = 30.0
    ) -> None:
        self.path, self._resume, self._writes, self._interval = path, resume, writes, interval
        self._saved_at = time.monotonic()
        self._identity: dict[str, Any] = {}

    def restore(self, identity: dict[str, Any]) -> tuple[Progress, list[np.ndarray]] | None:
        """The saved state, if resuming. `identity` names the data and the settings of this run."""
        self._identity = identity
        if not (self._resume and self.path.exists()):
            return None
        header, arrays = read_checkpoint(self.path)
        require_same(header["identity"], identity)

        def group(name: str) -> list[np.ndarray]:
            return [arrays[key] for key in sorted(arrays) if key.startswith(name)]

        return Progress(**header["progress"], best_weights=group("best")), group("state")

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def save(self, progress: Progress, state: list[np.ndarray]) -> None:
        self._saved_at = time.monotonic()
        if not self._writes:
            return
        numbers = {k: v for k, v in vars(progress).items() if k != "best_weights"}
        header = {"format_version": FORMAT_VERSION, "identity": self._identity, "progress": numbers}
        arrays: dict[str, Any] = {"header": json.dumps(header)}
        for name, values in (("state", state), ("best", progress.best_weights)):
            arrays |= {f"{name}{i:05}": value for i, value in enumerate(values)}
        with atomic_file(self.path) as partial:
            np.savez(partial, **arrays)


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(str(arrays["header"]))
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise InputError(
            f"The checkpoint {path} is damaged ({error}). Start again with --overwrite."
        ) from error
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"The checkpoint {path} needs a newer release of tfnpca.")
    return header, arrays


def identify(rows: Rows, config: Config) -> dict[str, Any]:
    """All that decides a run's result."""
    return {
        "the data's fingerprint": rows.fingerprint,
        "the row count": len(rows),
        **asdict(config),
    }


def require_same(before: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuses to go on with a run whose data or settings have changed."""
    changed = [
        f"{k} was {v!r} and is now {now.get(k)!r}" for k, v in before.items() if now.get(k) != v
    ]
    if changed:
        raise InputError(
            f"Cannot resume, because this is not the same run: {'; '.join(changed)}. "
            "Use the first command's data and flags, or start again with --overwrite."
        )
