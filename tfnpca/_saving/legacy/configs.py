"""Formats 1 and 2 hold a flat config, which the layers follow from, and weights without names."""

import math
from collections.abc import Iterable

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.specs import flatten, to_json
from tfnpca._layers.architectures import multiscale
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import ContinuousFlow, UserFlow
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._saving.legacy import flows
from tfnpca._saving.legacy.initializer import OldInitializer
from tfnpca._saving.manifest import Json

Arrays = dict[str, np.ndarray]

_CHANGED_BY_THE_FIT = {"architecture", "solver_steps"}


def old_flow(config: Json, shape: tuple[int, ...]) -> tuple[Layer, ...]:
    """The layers before the PCA block, for rows of this padded shape."""
    architecture = config["architecture"]
    if architecture == "identity":
        return ()
    if architecture == "custom":
        return (UserFlow(),)
    hidden = config["hidden"]
    if architecture == "multiscale":
        levels = config["levels"]
        blocks = config["blocks"]
        return (multiscale(shape, levels, config["couplings"], hidden, blocks, config["bins"]),)

    features = math.prod(shape)
    starts_at_pca = config["rotation"] == "running"
    if architecture == "continuous":
        training_steps = config["training_solver_steps"]
        steps = config["solver_steps"]
        return (ContinuousFlow(features, hidden, starts_at_pca, training_steps, steps),)

    has_subspace = starts_at_pca and features > 2 * config["subspace"]
    leading = config["subspace"] if has_subspace else features
    splines = config["spline_couplings"]
    affine = config["couplings"] - splines
    last = flows.ordered_couplings(
        leading, hidden, affine, splines, config["reach"], config["bins"]
    )
    if starts_at_pca:
        last = flows.subspace(features, leading, config["outer_hidden"], last)
    if architecture == "image" and features > 1:
        return (*flows.pixel_layers(shape, hidden, config["pixel_couplings"]), last)
    return (last,)


def first_weights(flow: tuple[Layer, ...]) -> dict[str, np.ndarray | None]:
    """Named weights in the old order. Those that come from the data are None."""
    return flatten(Stack(flow).init(OldInitializer(np.random.default_rng(0))))


def by_position(arrays: Arrays, prefix: str) -> list[np.ndarray]:
    return [arrays[name] for name in sorted(arrays) if name.startswith(prefix)]


def named(names: Iterable[str], values: list[np.ndarray]) -> Arrays:
    names = list(names)
    if len(names) != len(values):
        raise InputError("The model is damaged: its weights do not fit its config.")
    return dict(zip(names, values, strict=True))


def from_config(description: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """A model's description and arrays in today's format."""
    description = dict(description)
    config = description.pop("config")
    summary = dict(description["record"])
    _check_unedited(config, summary["identity"])
    flow = old_flow(config, tuple(description["padded_shape"]))
    spread = arrays["block.base_scale"]

    summary["steps"] = config["steps"]
    summary["batch_size"] = config["batch_size"]
    summary["variances"] = np.square(spread).tolist() if flow else summary["eigenvalues"]
    layers = (*flow, BatchNorm(), Rotation())
    description["record"] = summary
    description["layers"] = to_json(layers)
    description["density"] = to_json(Gaussian(start=0, stop=len(layers)))

    scaler = {name: value for name, value in arrays.items() if name.startswith("frame.")}
    weights = flatten(_named_weights(flow, arrays), "layers.")
    return description, scaler | weights | {"spread": spread}


def _check_unedited(config: Json, identity: Json) -> None:
    """These formats have no checksum, but hold each setting twice."""
    settings = {key for key in identity if " " not in key}  # a key with a space names the data
    if any(config.get(key) != identity[key] for key in settings - _CHANGED_BY_THE_FIT):
        raise InputError("The model is damaged: the config in its manifest has been edited.")


def _named_weights(flow: tuple[Layer, ...], arrays: Arrays) -> Arrays:
    stored = by_position(arrays, "flow.")
    if flow == (UserFlow(),):
        weights = {f"0.{place}": value for place, value in enumerate(stored)}
    else:
        weights = named(first_weights(flow), stored)
    for name in ("mean", "variance", "scale"):
        weights[f"{len(flow)}.{name}"] = arrays[f"block.{name}"]
    weights[f"{len(flow) + 1}.rotation"] = arrays["block.rotation"]
    weights["density.scale"] = arrays["block.base_scale"]
    return weights
