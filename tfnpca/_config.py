"""Every setting of a model and its training. Recipes and variants are tables of these values."""

import math
from dataclasses import dataclass, replace
from typing import Any

from tfnpca._errors import InputError

MAX_FEATURES = 4096
MIN_ROWS_TO_TRAIN = 100
EDITION = 2  # of the recipes' values; a run resumes under the edition that began it


@dataclass(frozen=True)
class Config:
    """Saved models hold these fields by name, so a default may not change what an old one means."""

    recipe: str = "default"
    variant: str = "neural-pca"
    edition: int = 1
    seed: int = 0
    standardize: bool = False
    components: int | None = None  # training concentrates on this many

    # The flow: identity, table, image, multiscale, continuous or custom.
    architecture: str = "table"
    hidden: int = 128
    outer_hidden: int = 128  # of the networks that see or set all of a wide row
    couplings: int = 6  # multiscale: for each level
    spline_couplings: int = 2  # the last few; those before them are affine
    pixel_couplings: int = 0
    subspace: int = 64  # leading directions that the couplings work on
    bins: int = 4
    reach: float = 1.5  # the limit on each coupling's log-scale
    levels: int = 3
    blocks: int = 3
    training_solver_steps: int = 12
    solver_steps: int = 24

    # The PCA block.
    batch_norm: bool = True
    batch_moments: bool = False  # each batch's own moments while training, else running ones
    rotation: str = "running"  # running, batch, householder or none
    base: str = "spectrum"  # spectrum, even or isotropic
    smallest_base_scale: float = 0.005  # of an even base
    scale_rate: float = 1.0  # how much faster than other weights BatchNorm's scale learns
    covariance_decay: float = 0.98
    refresh_every: int = 25
    post_pca: bool = False

    # The loss and the schedule.
    reconstruction_weight: float = 5.0
    max_truncation: int = 128
    truncation_offset: int = 0  # k plus this is log-uniform, so more of it favours larger k
    spectrum_weight: float = 0.0
    gap_weight: float = 0.0
    edge_weight: float = 0.0
    neighbour_weight: float = 0.0
    descriptor: str = "edges"  # of an image, for those two terms: edges or patches
    shape_backoff: float = 1.0  # their factor after each validation with more error than PCA's
    steps: int = 1500
    batch_size: int = 256
    chunk_size: int | None = None  # rows whose activations are held at once
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    second_moment_decay: float = 0.99
    clip_norm: float | None = 10.0
    weight_decay: float = 0.0  # of the networks' kernels, decoupled from the gradient

    @property
    def starts_as_pca(self) -> bool:
        """Whether step 0 is linear PCA, and the best checkpoint is kept."""
        return self.rotation == "running"


VARIANTS: dict[str, dict[str, Any]] = {
    "baseline": {"batch_norm": False, "rotation": "none", "base": "isotropic"},
    "baseline-nig": {"batch_norm": False, "rotation": "none"},
    "baseline-bn": {"rotation": "none"},
    "baseline-r": {"batch_norm": False, "rotation": "householder"},
    "baseline-bn-r": {"rotation": "householder"},
    "neural-pca-ig": {"base": "isotropic"},
    "neural-pca": {},
}
RECIPES = ("default", "paper")
FLOWS = ("spline", "ffjord")

_DEFAULT_IMAGES: dict[str, Any] = {
    "architecture": "image",
    "hidden": 192,
    "outer_hidden": 320,
    "couplings": 8,
    "pixel_couplings": 2,
    "batch_moments": True,
    "scale_rate": 5.0,
    "reconstruction_weight": 25.0,
    "reach": 0.8,
    "weight_decay": 0.05,
    "spectrum_weight": 5.0,
    "truncation_offset": 4,
    "descriptor": "patches",
    "shape_backoff": 0.1,
    "edge_weight": 18.0,
    "neighbour_weight": 3.0,
    "steps": 7000,
}
_PAPER: dict[str, Any] = {
    "batch_moments": True,
    "rotation": "batch",
    "base": "even",
    "reconstruction_weight": 0.0,
    "steps": 100_000,
    "batch_size": 1800,
    "learning_rate": 5e-4,
    "warmup_steps": 0,
    "second_moment_decay": 0.999,
    "clip_norm": None,
}
_PAPER_IMAGES: dict[str, Any] = {
    "architecture": "multiscale",
    "hidden": 96,
    "couplings": 7,
    "chunk_size": 100,
}
_SMALL_BUDGET: dict[str, Any] = {
    "hidden": 32,
    "couplings": 2,
    "blocks": 1,
    "steps": 2500,
    "chunk_size": None,
    "learning_rate": 3e-3,
}
# Where edition 1 differs.
_FIRST_DEFAULT_IMAGES: dict[str, Any] = {
    "descriptor": "edges",
    "shape_backoff": 1.0,
    "edge_weight": 7.0,
    "neighbour_weight": 2.0,
}
_FIRST_SMALL_BUDGET: dict[str, Any] = {"steps": 2000}
_PAPER_TABLES: dict[str, Any] = {"steps": 2000, "spline_couplings": 6, "learning_rate": 2e-3}
_PAPER_SPIRALS: dict[str, Any] = {
    "smallest_base_scale": math.sqrt(0.1),
    "batch_size": 100,
    "steps": 1500,  # more fit the density better, but mix the arms in the first component
}


def check_width(shape: tuple[int, ...]) -> None:
    """Refuses rows of this shape if their covariance would be too large to work with."""
    features = math.prod(shape)
    if features > MAX_FEATURES:
        raise InputError(
            f"The data has {features:,} dimensions, and the limit is {MAX_FEATURES:,}. "
            "Shrink the images, or reduce the columns with linear PCA first."
        )


def padded_shape(config: Config, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the flow sees: the multiscale flow halves each side once for each level."""
    if config.architecture != "multiscale":
        return shape
    block = 2**config.levels
    return (*(-(-side // block) * block for side in shape[:2]), shape[2])


def make_config(
    shape: tuple[int, ...],
    rows: int,
    *,
    recipe: str = "default",
    variant: str = "neural-pca",
    flow: str | None = None,
    dataset: str | None = None,
    budget: str | None = None,
    edition: int = EDITION,
    **overrides: Any,
) -> Config:
    """The settings for `rows` rows of `shape`. An override of None leaves the recipe's value."""
    check_width(shape)
    check_names(recipe, variant)
    features, images = math.prod(shape), len(shape) == 3
    spirals = recipe == "paper" and dataset == "two_spirals"
    flow = flow or ("ffjord" if spirals else "spline")
    if flow == "ffjord" and images:
        raise InputError("The FFJORD flow is for tables. Use the spline flow for images.")

    if recipe == "paper":
        values = _PAPER | (_PAPER_IMAGES if images else _PAPER_TABLES) | VARIANTS[variant]
        if not images:
            values["batch_size"] = min(max(256, 2 * features), rows)
        values |= _PAPER_SPIRALS if spirals else {}
        if images and budget == "small":
            padded = math.prod(padded_shape(Config(**values), shape))
            # As many rows for each dimension as the paper has, 1,800 for 1,024.
            values |= _SMALL_BUDGET | {"batch_size": padded * 1800 // 1024}
            values |= _FIRST_SMALL_BUDGET if edition == 1 else {}
    else:
        values = _sized_default(features, rows, images)
        values |= _FIRST_DEFAULT_IMAGES if edition == 1 and images else {}
    if flow != "spline":
        values |= {"architecture": "continuous" if flow == "ffjord" else flow, "hidden": 64}
    values |= {name: value for name, value in overrides.items() if value is not None}
    config = Config(recipe=recipe, variant=variant, edition=edition, **values)
    if config.starts_as_pca and config.batch_size < 32:
        config = replace(config, batch_moments=False)
    _check(config, shape, rows)
    return config


def check_names(recipe: str, variant: str) -> None:
    if recipe not in RECIPES:
        raise InputError(f"Unknown recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
    if variant not in VARIANTS:
        raise InputError(f"Unknown variant {variant!r}. Choose from: {', '.join(VARIANTS)}.")
    if variant != "neural-pca" and recipe != "paper":
        raise InputError(
            f"The variant {variant} belongs to the paper's method: add --recipe=paper."
        )


def _sized_default(features: int, rows: int, images: bool) -> dict[str, Any]:
    values = dict(_DEFAULT_IMAGES) if images else {}
    values["refresh_every"] = max(100 if images else 25, features // 8)
    values["batch_size"] = 128 if images or rows < 5000 else 256
    values["max_truncation"] = min(128, features if features <= 16 else max(16, features // 2))
    if rows < max(MIN_ROWS_TO_TRAIN, features):
        values["steps"] = 0  # too few rows to tell a gain from noise
    elif images:
        values["steps"] = min(values["steps"], max(300, rows // 4))
    else:
        values["steps"] = min(max(200, rows * 8 // min(max(features, 8), 20)), 4000)
        values["gap_weight"] = 2.0 if features <= 8 else 0.0
        values["hidden"] = 64 if features <= 16 or rows < 1000 else 128
    return values


def _check(config: Config, shape: tuple[int, ...], rows: int) -> None:
    check_width(padded_shape(config, shape))
    features = math.prod(padded_shape(config, shape))
    if rows < 2:
        raise InputError(f"Fitting needs at least 2 rows, got {rows} (n_samples={rows}).")
    if config.components is not None and not 1 <= config.components <= features:
        raise InputError(
            f"The number of components must be from 1 to {features}, got {config.components}."
        )
    if config.rotation == "batch" and min(config.batch_size, rows) <= features:
        raise InputError(
            f"The paper's recipe takes a rotation from each batch, which needs more rows than the "
            f"{features} dimensions; the batch size is {config.batch_size} and the data has {rows} "
            "rows. Use a larger batch, or the default recipe."
        )
    if config.batch_moments and config.batch_norm and config.batch_size < 2:
        raise InputError("The paper's BatchNorm needs a batch of at least 2 rows.")
