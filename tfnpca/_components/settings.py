"""What the user asked for. It needs no TensorFlow, so that the commands can check it at once."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, check_width

RECIPES = ("default", "paper")
FLOWS = ("auto", "spline", "ffjord")
_WARM_RATE = 0.25  # of the usual learning rate; at the full one the components would wander


@dataclass(frozen=True)
class FitSettings:
    """None leaves a value to the recipe. `spirals` asks for the paper's Two-Spiral settings."""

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
        if self.neighbors and (self.recipe, self.flow) != ("default", "auto"):
            raise InputError("Neighbours are kept together only by the default recipe and flow.")

    @property
    def basics(self) -> tuple[int, bool, int | None]:
        """The first fields of every plan."""
        return self.seed, self.standardize, self.components

    def schedule(self, **values: Any) -> dict[str, Any]:
        """A recipe's `values` for a schedule, under any that were asked for."""
        if self.warm_start:
            values["learning_rate"] *= _WARM_RATE
        asked = {name: getattr(self, name) for name in ("steps", "batch_size", "learning_rate")}
        return values | {name: value for name, value in asked.items() if value is not None}

    def check(self, shape: tuple[int, ...], rows: int) -> None:
        check_width(shape, square=(self.recipe, self.flow) != ("default", "auto"))
        if self.flow == "ffjord" and len(shape) == 3:
            raise InputError("The FFJORD flow is for tables. Use the spline flow for images.")
        if rows < 2:
            raise InputError(f"Fitting needs at least 2 rows, got {rows} (n_samples={rows}).")
        if (self.components or 0) > (most := math.prod(shape)):
            raise InputError(f"The components must be from 1 to {most}, got {self.components}.")

    def identity(self, rows: Rows) -> dict[str, Any]:
        """All that decides a run's result, within one release."""
        data = {"the data's fingerprint": rows.fingerprint, "the row count": len(rows)}
        return data | asdict(self)
