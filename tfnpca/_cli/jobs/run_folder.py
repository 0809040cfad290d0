"""`<output>.run/`: the lock, the checkpoint and the logs of one run, and where its data was."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from tfnpca._core.errors import InputError
from tfnpca._saving.legacy.migration import comparable_identity, upgrade_identity
from tfnpca._saving.manifest import check_destination, is_taken, read_manifest
from tfnpca._training.checkpoint import differences, read_checkpoint, require_same

# All that decides a run's result, as JSON: the data's fingerprint, and the model's settings.
RunIdentity = dict[str, Any]
FINGERPRINT = "the data's fingerprint"  # its key there

_LOCK_FILE = "lock"
_DATA_PATH_FILE = "data_path.json"


class RunFolder:
    """A context manager that holds the run's lock. The system frees it if the process is killed.

    Attributes:
        output: The folder of the saved model.
        path: The run's own folder, beside that.
        is_chief: Whether this process writes. Of several workers, only one does.
    """

    def __init__(self, output: Path, *, resume: bool, overwrite: bool) -> None:
        self.output = output
        self.resume = resume
        self.overwrite = overwrite
        self.is_chief = _is_chief()
        self.path = _run_path(output)
        self.checkpoint = self.path / "checkpoint.npz"
        self.logs = self.path / "logs"
        self._lock = FileLock(self.path / _LOCK_FILE, blocking=False)

    def __enter__(self) -> Self:
        self.check_output(self.overwrite or self.resume)
        if not self.is_chief:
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

    def __exit__(self, *_: object) -> None:
        if not self.is_chief:
            return
        never_began = all(path.name == _LOCK_FILE for path in self.path.iterdir())
        if never_began:
            with suppress(OSError):
                (self.path / _LOCK_FILE).unlink(missing_ok=True)
                self.path.rmdir()
        self._lock.release()

    def check_output(self, overwrite: bool) -> None:
        """Raises unless a model may be saved at `output`."""
        check_destination(self.output, overwrite=overwrite, hint="--overwrite")

    @property
    def is_resuming(self) -> bool:
        """Whether `--resume` was given, and there is a checkpoint to go on from."""
        return self.resume and self.checkpoint.exists()

    def resumed_identity(self) -> RunIdentity:
        """That of the run that `--resume` finds, finished or not. It is empty if there is none."""
        if self.is_resuming:
            header, _ = read_checkpoint(self.checkpoint)
            return upgrade_identity(header["identity"], header["format_version"])
        if self.resume and is_taken(self.output):
            return self._saved_identity()
        return {}

    def is_finished(self, identity: RunIdentity) -> bool:
        """Whether `--resume` finds that this very run has saved its model already.

        Raises:
            InputError: It finds the checkpoint of another run or, without `--overwrite`, its model.
        """
        if self.is_resuming:
            require_same(comparable_identity(self.resumed_identity(), identity), identity)
            if self.overwrite:  # the model there is the one that this run is to replace
                return False
        if not self.resume or not is_taken(self.output):
            return False
        saved_identity = self._saved_identity() or {"the model": "saved from Python"}
        saved_identity = comparable_identity(saved_identity, identity)
        if not self.overwrite:
            require_same(saved_identity, identity)
        if differences(saved_identity, identity):
            return False
        print(f"{self.output} is already finished.")
        return True

    def start(self) -> None:
        """Forgets any earlier run, unless resuming. Call it once the input is known to be good."""
        if self.is_chief and not self.resume:
            self.remove_checkpoint()
            shutil.rmtree(self.logs, ignore_errors=True)

    def remove_checkpoint(self) -> None:
        if self.is_chief:
            self.checkpoint.unlink(missing_ok=True)

    def remember_data(self, data_path: Path | None) -> None:
        """Notes it here for `evaluate`. The model's folder may be shared, so it holds no path."""
        file = self.path / _DATA_PATH_FILE
        file.unlink(missing_ok=True)
        if data_path is not None:
            file.write_text(json.dumps(str(data_path.resolve())))

    def _saved_identity(self) -> RunIdentity:
        manifest = read_manifest(self.output)
        identity = manifest.get("record", {}).get("identity", {})
        return upgrade_identity(identity, manifest["format_version"])


def remembered_data(output: Path) -> Path | None:
    """The file or folder that the model at `output` was trained on, if its run's folder says."""
    file = _run_path(output) / _DATA_PATH_FILE
    return Path(json.loads(file.read_text())) if file.is_file() else None


def _run_path(output: Path) -> Path:
    real = output.resolve()
    return real.parent / f"{real.name}.run"


def _is_chief() -> bool:
    """Whether this process is alone, or `TF_CONFIG` makes it the chief of the workers."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return True
        chief_type = "chief" if "chief" in config["cluster"] else "worker"
        task = config["task"]
        return bool(task["type"] == chief_type and int(task["index"]) == 0)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"TF_CONFIG must be JSON with a cluster and a task's type and index ({error!r})."
        ) from error
