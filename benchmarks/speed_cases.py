"""The cases of `speed.py`: who runs what. Imports wait until the libraries are set up."""

from collections.abc import Callable
from typing import Any, NamedTuple

FEATURES, COUPLINGS, BINS, HIDDEN = 64, 4, 8, 128
TABULAR_BATCH, IMAGE_BATCH, FFJORD_BATCH, SERVING_BATCH = 256, 32, 100, 1024


class Contender(NamedTuple):
    call: Callable[[], Any]
    parameters: int


def _case(name: str, *arguments: int) -> Callable[[bool], dict[str, Contender]]:
    def contenders(compiled: bool) -> dict[str, Contender]:
        import speed_ours
        import speed_peers
        import speed_tfp

        found: dict[str, Contender] = {}
        for side, more in ((speed_ours, ()), (speed_tfp, ()), (speed_peers, (compiled,))):
            found |= getattr(side, name, lambda *_: {})(*arguments, *more)
        return found

    return contenders


CASES = {name: _case(name) for name in ("tabular_step", "image_step", "ffjord_step")}
CASES["encode"] = _case("encode", SERVING_BATCH)
# Sizes that our compiled blocks of 32, 256 and 1,024 rows fit worst.
CASES |= {f"encode_{rows}": _case("encode", rows) for rows in (1, 33, 257)}
CASES["sample"] = _case("sample")
