"""What the user asked for. It needs no TensorFlow, so that the commands can check it at once."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict

from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, check_width, is_image
from tfnpca._training.schedule import Schedule

RECIPES = ("default", "paper")
FLOWS = ("auto", "spline", "ffjord")
_WARM_RATE = 0.25  # of the usual learning rate; at the full one the components would wander

# The keys are saved, and the message that refuses to resume another run quotes them.
_DataIdentity = TypedDict(
    "_DataIdentity", {"the data's fingerprint": str, "the row count": int}, total=False
)


class Identity(_DataIdentity, total=False):
    """The rows and the `FitSettings` of a fit, as JSON. An old model's may lack some keys."""

    recipe: str
    variant: str
    flow: str
    budget: str
    spirals: bool
    seed: int
    standardize: bool
    components: int | None
    steps: int | None
    batch_size: int | None
    learning_rate: float | None
    post_pca: bool
    neighbors: int | None
    warm_start: bool


@dataclass(frozen=True)
class FitSettings:
    """The arguments of `NeuralPCA`, or the flags of `tfnpca train`. None leaves one to the fitter.

    Attributes:
        recipe: One of `RECIPES`.
        variant: With the paper's recipe, its method or one of its ablations.
        flow: One of `FLOWS`, or "custom" if the user gave a bijector, which is passed separately.
        budget: The size of the paper's image model.
        spirals: Asks for the paper's Two-Spiral settings.
        seed: The seed of every random draw.
        standardize: Whether each column's error is measured in its own standard deviations.
        components: The k at which the error matters most.
        steps: The number of training steps.
        batch_size: The rows in a step.
        learning_rate: The peak learning rate.
        post_pca: With the paper's recipe, whether PCA of the trained codes follows.
        neighbors: Asks for a map that keeps this many of each row's neighbours near it.
        warm_start: Whether training starts from an earlier model.
    """

    recipe: str = "default"
    variant: str = "neural-pca"
    flow: str = "auto"
    budget: str = "paper"
    spirals: bool = False
    seed: int = 0
    standardize: bool = False
    components: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    post_pca: bool = False
    neighbors: int | None = None
    warm_start: bool = False

    def __post_init__(self) -> None:
        if self.variant != "neural-pca" and self.recipe != "paper":
            raise InputError(f"The variant {self.variant} is the paper's: add --recipe=paper.")
        if self.neighbors and not self._is_default:
            raise InputError("Neighbours are kept together only by the default recipe and flow.")

    @property
    def _is_default(self) -> bool:
        return self.recipe == "default" and self.flow == "auto"

    def applied_to(self, schedule: Schedule) -> Schedule:
        """A fitter's usual schedule, with whatever the user asked for in its place."""
        if self.steps is not None:
            schedule = replace(schedule, steps=self.steps)
        if self.batch_size is not None:
            schedule = replace(schedule, batch_size=self.batch_size)
        if self.learning_rate is not None:
            schedule = replace(schedule, learning_rate=self.learning_rate)
        elif self.warm_start:
            schedule = replace(schedule, learning_rate=schedule.learning_rate * _WARM_RATE)
        return schedule

    def check(self, shape: tuple[int, ...], rows: int) -> None:
        """Raises `InputError` unless these settings can fit so many rows of that shape."""
        check_width(shape, square=not self._is_default)
        if self.flow == "ffjord" and is_image(shape):
            raise InputError("The FFJORD flow is for tables. Use the spline flow for images.")
        if rows < 2:
            raise InputError(f"Fitting needs at least 2 rows, got {rows} (n_samples={rows}).")
        features = math.prod(shape)
        if self.components and self.components > features:
            raise InputError(f"The components must be from 1 to {features}, got {self.components}.")

    def identity(self, rows: Rows) -> dict[str, Any]:
        """All that decides a run's result within one release, with the keys of `Identity`."""
        data = {"the data's fingerprint": rows.fingerprint, "the row count": len(rows)}
        return data | asdict(self)
