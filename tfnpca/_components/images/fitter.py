"""The default fit for images: components from an invertible autoencoder, then a density."""

import math

import numpy as np

from tfnpca._components.base import MIN_ROWS, Fit, Fitter
from tfnpca._components.images.autoencoder_stage import ImageAutoencoderStage
from tfnpca._components.images.density_stage import with_density
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import warn_linear
from tfnpca._core.rows import Rows
from tfnpca._core.specs import saved_as
from tfnpca._core.splitting import Split
from tfnpca._layers.base import Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.image_autoencoder import ConvolutionalDecoder, ImageAutoencoder
from tfnpca._layers.networks import Dense
from tfnpca._layers.pixel_flow import PixelLevel
from tfnpca._layers.spline import Monotone
from tfnpca._training.loop import train
from tfnpca._training.losses.base import LossTerm
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.losses.neighbours import Neighbours
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.losses.whiteness import Whiteness
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule, SoapSettings


class ImageFitter(Fitter, tag="images"):
    """`schedule` is that of the components. The encoder reads `seen` principal coordinates."""

    autoencoder: ImageAutoencoder = saved_as("manifold")
    coordinates: int = saved_as("seen")
    terms: tuple[LossTerm, ...] = saved_as("terms")
    levels: tuple[PixelLevel, ...] = saved_as("scales")
    density_schedule: Schedule = saved_as("density_schedule")

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        outcome = Outcome.linear(data)
        if not self.schedule.steps or not data.can_validate:
            return summarize(data, outcome, run)
        if self.autoencoder.head:
            stage = ImageAutoencoderStage(self.autoencoder, self.coordinates, self.terms, data, run)
            weights = train(stage, run)
            if kept_step := int(stage.progress["best_step"]):
                model, validated = stage.calibrate(weights, rows), stage.calibrate(weights)
                outcome = Outcome(model, validated, kept_step)
        if not outcome.kept_step:
            warn_linear("no checkpoint clearly beat it on the held-out rows")
        outcome = with_density(outcome, self.levels, self.density_schedule, data, run)
        return summarize(data, outcome, run)


def image_fitter(settings: FitSettings, shape: tuple[int, ...], rows: int) -> ImageFitter:
    n = math.prod(shape)
    head = min(max(settings.components or 0, min(64, max(n // 2, 16))), n - 1)
    seen, named = min(n, head + 192), settings.components and min(settings.components, head)
    steps = min(4000, max(300, rows // 8)) if rows >= max(MIN_ROWS, n) else 0
    schedule = settings.applied_to(
        Schedule(steps, 256, 5e-3, optimizer=SoapSettings(clip_norm=2.0, weight_decay=0.1))
    )
    # On textures the last two terms can cost more error than the flow gains, so they back off.
    terms = (
        _reconstruction(head, named, schedule.steps),
        Whiteness(0.008),
        Descriptor(0.75, backoff=0.1, ks=(2, 4, 8, *[16] * 5, *[32] * 2, *[64] * 4)),
        Neighbours(0.09, backoff=0.1, ks=(8, *[16] * 3)),
    )
    density = Schedule(
        math.ceil(schedule.steps / 3),
        settings.batch_size or 64,
        schedule.learning_rate,
        optimizer=SoapSettings(weight_decay=0.05, widest=256),
    )
    manifold = _manifold(shape, head, seen)
    return ImageFitter(
        settings.seed,
        settings.standardize,
        settings.components,
        schedule,
        manifold,
        seen,
        terms,
        _scales(n),
        density,
    )


def _reconstruction(head: int, named: int | None, steps: int) -> Reconstruction:
    """k = 1 and k = 2 compete for the same line of the plane, and people look at the plane.

    So k = 1 gets few rows, but enough over the whole run to stay ahead of PCA.
    """
    first = float(np.clip(128 / max(steps, 1), 0.032, 0.12)), 0.13, 0.04, 0.065
    share = 0.5 if named else 0.1
    return Reconstruction(
        max_k=head, offset=5, favoured_share=share, favoured_k=named, first_shares=first
    )


def _manifold(shape: tuple[int, ...], head: int, seen: int) -> ImageAutoencoder:
    """The inner couplings split the code at ever smaller k, like a wavelet."""
    index, affine = np.arange(head), Monotone(None, max_log_scale=0.8)
    update = Coupling.of(np.arange(seen) >= head, Dense(192, gain=0.5), affine)
    masks = [index >= k for k in (48, 32, 16, 12, 8, 4, 2, 1)]
    masks = [side for keep in masks if 0 < keep.sum() < head for side in (keep, ~keep)]
    couplings = tuple(Coupling.of(keep, Dense(128, gain=0.5), affine) for keep in masks)
    inner = Couplings(couplings) if couplings else Stack()
    retouch = ConvolutionalDecoder(shape, 40) if min(shape[:2]) >= 8 else None
    decoder = Dense(192, gain=0.3)
    return ImageAutoencoder(math.prod(shape), head, Couplings((update,)), inner, decoder, retouch)


def _scales(pixels: int) -> tuple[PixelLevel, ...]:
    """From the finest on, each takes three quarters of what is left. The last few go singly."""
    scales = []
    for groups, *networks in ((6, 64, 2, 32), (6, 128, 8, 48), *[(9, 128, 16, 64)] * 2):
        if pixels > 16:
            scales.append(PixelLevel(groups, 3 * pixels // (4 * groups), *networks))
            pixels -= groups * scales[-1].size
    return (PixelLevel(pixels, 1, 128, 32, 64), *scales[::-1])
