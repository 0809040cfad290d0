"""`<output>.run/`: the lock, the checkpoint and the logs of one run, and where its data was."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tfnpca._core.errors import InputError
from tfnpca._saving.legacy.migration import upgrade_identity
from tfnpca._saving.manifest import check_destination, is_taken, read_manifest
from tfnpca._training.checkpoint import differences, read_checkpoint, require_same


def is_chief() -> bool:
    """Whether this process writes: it is alone, or `TF_CONFIG` makes it the chief."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return True
        first = "chief" if "chief" in config["cluster"] else "worker"
        return bool(config["task"]["type"] == first and int(config["task"]["index"]) == 0)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"TF_CONFIG must be JSON with a cluster and a task's type and index ({error!r})."
        ) from error


_DATA_PATH = "data_path.json"


def _beside(output: Path) -> Path:
    real = output.resolve()
    return real.parent / f"{real.name}.run"


def remembered_data(output: Path) -> Path | None:
    """The file or folder that the model at `output` was trained on, if its run's folder says."""
    note = _beside(output) / _DATA_PATH
    return Path(json.loads(note.read_text())) if note.is_file() else None


def _exported_identity(output: Path) -> dict[str, Any]:
    manifest = read_manifest(output)
    return upgrade_identity(
        manifest.get("record", {}).get("identity", {}), manifest["format_version"]
    )


class RunFolder:
    """Holds the lock while it is entered. The system frees the lock if the process is killed."""

    def __init__(self, output: Path, *, resume: bool, overwrite: bool) -> None:
        self.output, self.resume, self.overwrite = output, resume, overwrite
        self.chief = is_chief()
        self.path = _beside(output)
        self.checkpoint, self.logs = self.path / "checkpoint.npz", self.path / "logs"
        self._lock = FileLock(self.path / "lock", blocking=False)

    def __enter__(self) -> "RunFolder":
        self.check_output(self.overwrite or self.resume)
        if not self.chief:
            return self
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"Another run is using {self.path}. Change --output.") from None
        if self.checkpoint.exists() and not (self.resume or self.overwrite):
            self._lock.release()
            raise InputError(
                f"{self.path} holds an unfinished run. Use --resume to go on with it, or "
                "--overwrite to start again."
            )
        return self

    def check_output(self, overwrite: bool) -> None:
        check_destination(self.output, overwrite=overwrite, hint="--overwrite")

    @property
    def resuming(self) -> bool:
        return self.resume and self.checkpoint.exists()

    def begun(self) -> dict[str, Any]:
        """The identity of the run that `--resume` finds, finished or not."""
        found = read_checkpoint(self.checkpoint)[0] if self.resuming else {}
        if self.resume and not found and is_taken(self.output):
            return _exported_identity(self.output)
        return upgrade_identity(found["identity"], found["format_version"]) if found else {}

    def already_done(self, identity: dict[str, Any]) -> bool:
        """Whether `--resume` finds that this very run has been exported. It refuses another."""
        if self.resuming:
            require_same(self.begun(), identity)
        if not (self.resume and is_taken(self.output)) or (self.overwrite and self.resuming):
            return False
        before = _exported_identity(self.output) or {"the model": "saved from Python"}
        if not self.overwrite:
            require_same(before, identity)
        if done := not differences(before, identity):
            print(f"{self.output} is already finished.")
        return done

    def start(self) -> None:
        """Forgets any earlier run, unless resuming. Call it once the input is known to be good."""
        if self.chief and not self.resume:
            self.checkpoint.unlink(missing_ok=True)
            shutil.rmtree(self.logs, ignore_errors=True)

    def remember_data(self, place: Path | None) -> None:
        """The model's own folder may be shared, so it holds no path."""
        (self.path / _DATA_PATH).unlink(missing_ok=True)
        if place is not None:
            (self.path / _DATA_PATH).write_text(json.dumps(str(place.resolve())))

    def __exit__(self, *_: object) -> None:
        if not self.chief:
            return
        if {path.name for path in self.path.iterdir()} <= {"lock"}:  # refused before it began
            with suppress(OSError):
                (self.path / "lock").unlink(missing_ok=True)
                self.path.rmdir()
        self._lock.release()
