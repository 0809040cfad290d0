"""The default fit for images: the stage in `joint.py` with these layers and terms, then a pool."""

import math

from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._layers import flows
from tfnpca._losses.edges import Edges
from tfnpca._losses.likelihood import Likelihood
from tfnpca._losses.neighbours import Neighbours
from tfnpca._losses.spectrum import Spectrum
from tfnpca._recipes.joint import Joint, reconstruction
from tfnpca._recipes.request import Request
from tfnpca._recipes.running_block import RunningBlock

MIN_ROWS = 100  # fewer cannot tell a gain from noise


def image_plan(request: Request, shape: tuple[int, ...], rows: int) -> Joint:
    n = math.prod(shape)
    leading = n if n <= 128 else 64
    inner = flows.ordered_couplings(leading, hidden=192, affine=6, splines=2, reach=0.8)
    pixels = flows.pixel_layers(shape, hidden=192, couplings=2) if n > 1 else ()
    # On textures the last two terms can cost more error than the flow gains, so they back off.
    terms = (
        Likelihood(),
        reconstruction(25.0, n, request.components, offset=4),
        Spectrum(5.0),
        Edges(18.0, backoff=0.1),
        Neighbours(3.0, backoff=0.1),
    )
    steps = min(7000, max(300, rows // 4)) if rows >= max(MIN_ROWS, n) else 0
    schedule = Schedule(
        **request.schedule(steps=steps, batch_size=128), adam=Adam(weight_decay=0.05)
    )
    flow, block = (
        (*pixels, flows.subspace(n, leading, 320, inner)),
        RunningBlock(True, scale_rate=5.0),
    )
    every = max(100, n // 8)
    return Joint(*request.basics, schedule, flow, block, terms, every, "patches", pooled=True)
