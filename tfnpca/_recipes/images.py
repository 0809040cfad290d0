"""The default fit for images: components from an invertible autoencoder, then a density."""

import math

import numpy as np

from tfnpca._errors import warn_linear
from tfnpca._fitting.loop import train
from tfnpca._fitting.optimizer import Schedule
from tfnpca._fitting.run import Run
from tfnpca._fitting.soap import Soap
from tfnpca._layers.base import Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.manifold import Manifold, Retouch
from tfnpca._layers.networks import Dense
from tfnpca._layers.pixel_flow import Scale
from tfnpca._layers.spline import Monotone
from tfnpca._losses.base import Term
from tfnpca._losses.edges import Edges
from tfnpca._losses.neighbours import Neighbours
from tfnpca._losses.reconstruction import Reconstruction
from tfnpca._losses.whiteness import Whiteness
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.manifold_stage import ManifoldStage
from tfnpca._recipes.pixel_stage import with_density
from tfnpca._recipes.request import Request
from tfnpca._rows import Rows
from tfnpca._splitting import Split

MIN_ROWS = 100  # fewer cannot tell a gain from noise


class Images(Plan, tag="images"):
    """`schedule` is that of the components. The encoder reads `seen` principal coordinates."""

    manifold: Manifold
    seen: int
    terms: tuple[Term, ...]
    scales: tuple[Scale, ...]
    density_schedule: Schedule

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        problem = Problem(self, rows, split, warm_start=run.warm_start)
        outcome = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps or len(problem.held_out) < 2:
            return problem.result(run, outcome)
        if self.manifold.head:
            stage = ManifoldStage(self.manifold, self.seen, self.terms, problem, run)
            weights = train(stage, run)
            if kept_step := int(stage.notes["best_step"]):
                model, judged = stage.calibrate(weights, rows), stage.calibrate(weights)
                outcome = Outcome(model, judged, kept_step)
        if not outcome.kept_step:
            warn_linear("no checkpoint clearly beat it on the held-out rows")
        outcome = with_density(outcome, self.scales, self.density_schedule, problem, run)
        return problem.result(run, outcome)


def image_plan(request: Request, shape: tuple[int, ...], rows: int) -> Images:
    n = math.prod(shape)
    head = min(max(request.components or 0, min(64, max(n // 2, 16))), n - 1)
    seen, named = min(n, head + 192), request.components and min(request.components, head)
    steps = min(4000, max(300, rows // 8)) if rows >= max(MIN_ROWS, n) else 0
    asked = request.schedule(steps=steps, batch_size=256, learning_rate=5e-3)
    # On textures the last two terms can cost more error than the flow gains, so they back off.
    terms = (
        _reconstruction(head, named, asked["steps"]),
        Whiteness(0.008),
        Edges(0.75, backoff=0.1, ks=(2, 4, 8, *[16] * 5, *[32] * 2, *[64] * 4)),
        Neighbours(0.09, backoff=0.1, ks=(8, *[16] * 3)),
    )
    schedule = Schedule(**asked, adam=Soap(clip_norm=2.0, weight_decay=0.1))
    density = Schedule(
        math.ceil(schedule.steps / 3),
        request.batch_size or 64,
        schedule.learning_rate,
        adam=Soap(weight_decay=0.05, widest=256),
    )
    manifold = _manifold(shape, head, seen)
    return Images(*request.basics, schedule, manifold, seen, terms, _scales(n), density)


def _reconstruction(head: int, named: int | None, steps: int) -> Reconstruction:
    """k = 1 and k = 2 compete for the same line of the plane, and people look at the plane.

    So k = 1 gets few rows, but enough over the whole run to stay ahead of PCA.
    """
    first = float(np.clip(128 / max(steps, 1), 0.032, 0.12)), 0.13, 0.04, 0.065
    share = 0.5 if named else 0.1
    return Reconstruction(top=head, offset=5, top_share=share, named=named, first_shares=first)


def _manifold(shape: tuple[int, ...], head: int, seen: int) -> Manifold:
    """The inner couplings split the code at ever smaller k, like a wavelet."""
    index, affine = np.arange(head), Monotone(None, reach=0.8)
    update = Coupling.of(np.arange(seen) >= head, Dense(192, gain=0.5), affine)
    masks = [index >= k for k in (48, 32, 16, 12, 8, 4, 2, 1)]
    masks = [side for keep in masks if 0 < keep.sum() < head for side in (keep, ~keep)]
    couplings = tuple(Coupling.of(keep, Dense(128, gain=0.5), affine) for keep in masks)
    inner = Couplings(couplings) if couplings else Stack()
    retouch = Retouch(shape, 40) if min(shape[:2]) >= 8 else None
    decoder = Dense(192, gain=0.3)
    return Manifold(math.prod(shape), head, Couplings((update,)), inner, decoder, retouch)


def _scales(pixels: int) -> tuple[Scale, ...]:
    """From the finest on, each takes three quarters of what is left. The last few go singly."""
    scales = []
    for groups, *networks in ((6, 64, 2, 32), (6, 128, 8, 48), *[(9, 128, 16, 64)] * 2):
        if pixels > 16:
            scales.append(Scale(groups, 3 * pixels // (4 * groups), *networks))
            pixels -= groups * scales[-1].size
    return (Scale(pixels, 1, 128, 32, 64), *scales[::-1])
