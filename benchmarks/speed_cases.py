"""The cases of `speed.py`: who runs what. Imports wait until the libraries are set up."""

from collections.abc import Callable
from typing import Any, NamedTuple

FEATURES, COUPLINGS, BINS, HIDDEN = 64, 4, 8, 128
TABULAR_BATCH, IMAGE_BATCH, FFJORD_BATCH, SERVING_BATCH = 256, 32, 100, 1024


class Contender(NamedTuple):
    """Calls repeat their costs every `period`, so a round takes that many turns."""

    call: Callable[[], Any]
    parameters: int
    period: int = 1


def _case(name: str) -> Callable[[bool], dict[str, Contender]]:
    def contenders(compiled: bool) -> dict[str, Contender]:
        import speed_ours
        import speed_peers

        peers: Any = getattr(speed_peers, name, lambda _: {})
        return dict(getattr(speed_ours, name)() | peers(compiled))

    return contenders


CASES = {
    name: _case(name)
    for name in ("tabular_step", "image_step", "ffjord_step", "encode", "sample", "pca_block")
}
