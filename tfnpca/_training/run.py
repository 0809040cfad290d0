"""What surrounds a fit."""

from dataclasses import dataclass, field
from typing import Any

from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Monitor
from tfnpca._training.warm_start import WarmStart


@dataclass(frozen=True)
class Run:
    """Where a fit runs, and who hears of it. `identity` names its data and what was asked for."""

    identity: dict[str, Any] = field(default_factory=dict)
    strategy: Any = None  # TensorFlow's current one
    monitor: Monitor = field(default_factory=Monitor)
    checkpoints: Checkpoints | None = None
    columns: list[str] | None = None  # for messages
    warm_start: WarmStart | None = None
