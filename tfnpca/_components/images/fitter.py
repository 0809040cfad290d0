"""The fitter of images: components from an invertible autoencoder, and then a density."""

import math
from dataclasses import dataclass

import numpy as np

from tfnpca._components.base import MIN_ROWS, Fit, Fitter
from tfnpca._components.images import architecture
from tfnpca._components.images.autoencoder_stage import ImageAutoencoderStage
from tfnpca._components.images.density_stage import with_density
from tfnpca._components.outcome import Outcome, linear_fallback, summarize, untrained
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import saved_as
from tfnpca._core.splitting import Split
from tfnpca._layers.image_autoencoder import ImageAutoencoder
from tfnpca._layers.pixel_flow import PixelLevel
from tfnpca._training.loop import train
from tfnpca._training.losses.base import LossTerm
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.losses.neighbors import Neighbors
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.losses.whiteness import Whiteness
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule, SoapSettings


class ImageFitter(Fitter, tag="images"):
    """Trains the components and the density apart, since one flow for both did neither well.

    Attributes:
        autoencoder: The components' layer, which trains on `schedule`.
        coordinates: How many principal coordinates its encoder reads.
        terms: The terms of its loss.
        levels: The levels of the density's flow, which trains on `density_schedule`.
    """

    autoencoder: ImageAutoencoder = saved_as("manifold")
    coordinates: int = saved_as("seen")
    terms: tuple[LossTerm, ...]
    levels: tuple[PixelLevel, ...] = saved_as("scales")
    density_schedule: Schedule

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        if not self.schedule.steps or not data.can_validate:
            return summarize(data, untrained(data, run), run)
        outcome = self.fit_components(data, run)
        outcome = with_density(outcome, self.levels, self.density_schedule, data, run)
        return summarize(data, outcome, run)

    def fit_components(self, data: TrainingData, run: Run) -> Outcome:
        """The best checkpoint's model, or else linear PCA with a warning."""
        if self.autoencoder.code_size:  # an image of one pixel has no code
            stage = ImageAutoencoderStage(self.autoencoder, self.coordinates, self.terms, data, run)
            weights = train(stage, run)
            if stage.best_step:
                return Outcome(
                    model=stage.build_model(weights, data.rows),
                    validated=stage.build_model(weights),
                    kept_step=stage.best_step,
                )
        return linear_fallback(data, "no checkpoint clearly beat it on the held-out rows")


@dataclass(frozen=True)
class Budget:
    """How long the two stages train. They have the same learning rate.

    Attributes:
        images_per_step: The components get one step for so many training images.
        fewest_steps: The fewest steps of the components.
        most_steps: The most steps of the components. Many more would take over 15 minutes on two
            cores.
        steps_per_density_step: The density gets one step for so many of those.
    """

    images_per_step: int = 8
    fewest_steps: int = 300
    most_steps: int = 4000
    steps_per_density_step: int = 3
    batch_size: int = 256
    density_batch_size: int = 64
    learning_rate: float = 5e-3


@dataclass(frozen=True)
class Losses:
    """The components' loss terms. Reconstruction has a weight of 1.

    Attributes:
        k_offset: `k + k_offset` is log-uniform, so a larger offset favours larger k.
        asked_share: The share of the rows that keep just the components that the user asked for.
        whole_code_share: The share of the rows that keep the whole code if the user asked for no
            number.
        first_k_steps: k = 1 and k = 2 compete for one line of the plane, and people look at the
            plane. So k = 1 gets only so many whole batches in a run, which keep it ahead of PCA.
        first_k_shares: The least and the most of the rows that this may come to.
        next_k_shares: The shares of the rows that take k = 2, 3 and 4.
        descriptor_ks: The k at which the descriptor is predicted. One listed twice counts double.
        neighbors_ks: The k at which neighbours are kept together, counted in the same way.
        backoff: On textures the descriptor and the neighbours can cost more error than the flow
            gains. So this multiplies their weights whenever the error is above PCA's.
    """

    k_offset: int = 5
    asked_share: float = 0.5
    whole_code_share: float = 0.1
    first_k_steps: int = 128
    first_k_shares: tuple[float, float] = (0.032, 0.12)
    next_k_shares: tuple[float, ...] = (0.13, 0.04, 0.065)
    whiteness_weight: float = 0.008
    descriptor_weight: float = 0.75
    descriptor_ks: tuple[int, ...] = (2, 4, 8, 16, 16, 16, 16, 16, 32, 32, 64, 64, 64, 64)
    neighbors_weight: float = 0.09
    neighbors_ks: tuple[int, ...] = (8, 16, 16, 16)
    backoff: float = 0.1


BUDGET = Budget()
LOSSES = Losses()
# On two cores, images need more progress from each step than Adam gives.
OPTIMIZER = SoapSettings(clip_norm=2.0, weight_decay=0.1)
DENSITY_OPTIMIZER = SoapSettings(weight_decay=0.05, widest=256)


def image_fitter(settings: FitSettings, shape: tuple[int, ...], rows: int) -> ImageFitter:
    """The fitter for so many images of this shape."""
    features = math.prod(shape)
    code_size = architecture.choose_code_size(features, settings.components)
    coordinates = architecture.choose_coordinates(features, code_size)

    steps = _usual_steps(rows, features)
    usual = Schedule(steps, BUDGET.batch_size, BUDGET.learning_rate, optimizer=OPTIMIZER)
    schedule = settings.applied_to(usual)
    density_schedule = Schedule(
        steps=math.ceil(schedule.steps / BUDGET.steps_per_density_step),
        batch_size=settings.batch_size or BUDGET.density_batch_size,
        learning_rate=schedule.learning_rate,
        optimizer=DENSITY_OPTIMIZER,
    )
    return ImageFitter(
        seed=settings.seed,
        standardize=settings.standardize,
        components=settings.components,
        schedule=schedule,
        autoencoder=architecture.autoencoder(shape, code_size, coordinates),
        coordinates=coordinates,
        terms=loss_terms(code_size, settings.components, schedule.steps),
        levels=architecture.pixel_levels(features),
        density_schedule=density_schedule,
    )


def loss_terms(code_size: int, components: int | None, steps: int) -> tuple[LossTerm, ...]:
    """What the autoencoder minimises."""
    return (
        _reconstruction(code_size, components, steps),
        Whiteness(LOSSES.whiteness_weight),
        Descriptor(LOSSES.descriptor_weight, LOSSES.backoff, ks=LOSSES.descriptor_ks),
        Neighbors(LOSSES.neighbors_weight, LOSSES.backoff, ks=LOSSES.neighbors_ks),
    )


def _usual_steps(rows: int, features: int) -> int:
    """The default steps. They are 0 with too few images, or with fewer images than pixels."""
    if rows < max(MIN_ROWS, features):
        return 0
    return int(np.clip(rows // BUDGET.images_per_step, BUDGET.fewest_steps, BUDGET.most_steps))


def _reconstruction(code_size: int, components: int | None, steps: int) -> Reconstruction:
    least_share, most_share = LOSSES.first_k_shares
    first_share = float(np.clip(LOSSES.first_k_steps / max(steps, 1), least_share, most_share))
    favoured_k = min(components, code_size) if components else None
    return Reconstruction(
        max_k=code_size,
        offset=LOSSES.k_offset,
        favoured_k=favoured_k,
        favoured_share=LOSSES.asked_share if favoured_k else LOSSES.whole_code_share,
        first_shares=(first_share, *LOSSES.next_k_shares),
    )
