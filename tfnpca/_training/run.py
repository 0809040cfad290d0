"""What surrounds a fit, as opposed to its settings and its rows."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Monitor
from tfnpca._training.warm_start import WarmStart

if TYPE_CHECKING:
    import tensorflow as tf


@dataclass(frozen=True)
class Run:
    """Where a fit runs, what it starts from, and who hears of it. Every stage gets the same one.

    Attributes:
        identity: JSON that names the data and the settings. The fit summary keeps it, so that
            `--resume` can tell this run from another.
        strategy: Spreads each batch over devices. By default it is TensorFlow's current one.
        monitor: The callbacks.
        checkpoints: Where the stages save their state, and resume from.
        columns: The columns' names, for messages.
        warm_start: An earlier model to start from.
    """

    identity: dict[str, Any] = field(default_factory=dict)
    strategy: "tf.distribute.Strategy | None" = None
    monitor: Monitor = field(default_factory=Monitor)
    checkpoints: Checkpoints | None = None
    columns: list[str] | None = None
    warm_start: WarmStart | None = None
