"""Brings the description of a model of formats 1 to 3 to today's format."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.specs import FORMAT_VERSION, flatten, nest, to_json
from tfnpca._layers.architectures import multiscale
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import ContinuousFlow, UserFlow
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca._saving.legacy import flows
from tfnpca._saving.legacy.initializer import OldInitializer
from tfnpca._saving.legacy.tags import with_tags

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]

_ASKED = "recipe variant seed standardize components steps batch_size learning_rate post_pca"


def old_flow(config: Json, shape: tuple[int, ...]) -> tuple[Layer, ...]:
    kind = config["architecture"]
    n = math.prod(shape)
    from_pca = config["rotation"] == "running"
    if kind in ("identity", "custom"):
        return (UserFlow(),) if kind == "custom" else ()
    if kind == "multiscale":
        sizes = (config[name] for name in ("levels", "couplings", "hidden", "blocks", "bins"))
        return (multiscale(shape, *sizes),)
    if kind == "continuous":
        steps = config["training_solver_steps"], config["solver_steps"]
        return (ContinuousFlow(n, config["hidden"], from_pca, *steps),)
    leading = config["subspace"] if from_pca and n > 2 * config["subspace"] else n
    counts = config["couplings"] - config["spline_couplings"], config["spline_couplings"]
    inner = flows.ordered_couplings(
        leading, config["hidden"], *counts, config["reach"], config["bins"]
    )
    pixels = (
        flows.pixel_layers(shape, config["hidden"], config["pixel_couplings"])
        if kind == "image"
        else ()
    )
    last = flows.subspace(n, leading, config["outer_hidden"], inner) if from_pca else inner
    return (*pixels, last) if n > 1 else (last,)


def first_weights(flow: tuple[Layer, ...]) -> dict[str, Any]:
    """Named weights in the old order. Those that come from the data are None."""
    return flatten(Stack(flow).init(OldInitializer(np.random.default_rng(0))))


def by_position(arrays: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    return [arrays[name] for name in sorted(arrays) if name.startswith(prefix)]


def named(names: Iterable[str], values: list[np.ndarray]) -> dict[str, np.ndarray]:
    if len(names := list(names)) != len(values):
        raise InputError("The model is damaged: its weights do not fit its config.")
    return dict(zip(names, values, strict=True))


def upgrade_identity(old: Json, version: int) -> Json:
    """`resolved` marks that it holds a value for each setting, not only for those asked for."""
    if "architecture" in old:
        kept = {k: v for k, v in old.items() if k.startswith("the ") or k in _ASKED.split()}
        flow = "ffjord" if old["architecture"] == "continuous" else "spline"
        old = kept | {"flow": flow, "resolved": True}
    return with_auto_flow(old) if version < 4 and old.get("recipe") == "default" else old


def with_auto_flow(settings: Json) -> Json:
    """Up to format 3, the default flow was called "spline"."""
    is_default = isinstance(settings.get("flow"), str) and settings["flow"] == "spline"
    return settings | {"flow": "auto"} if is_default else settings


def _with_own_centres(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """In the first pools of format 3 the kernels share their centres, and may lack their norms."""
    w = nest(arrays).get("layers", {}).get("density", {})
    if "centres" not in w or w["centres"].ndim == 3:
        return arrays
    whiten = w["whiten"][len(w["means"]) :]
    own = {"centres": np.tile(w["centres"], (len(whiten), 1, 1))}
    own["norms"] = np.square(w["centres"] @ whiten).sum(axis=2)
    return arrays | flatten(own, "layers.density.")


def upgrade(description: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """A model's description and arrays in today's format, with no path of the data."""
    version = description.get("format_version", 3)  # an older pickle does not say
    if version > FORMAT_VERSION:
        raise InputError(f"The model has the newer format {version}. Upgrade tfnpca.")
    if description.get("source"):
        description = description | {"source": without_paths(description["source"])}
    if version == FORMAT_VERSION or description.get("kind") == "autoencoder":
        return description, arrays
    migrate = _from_config if "config" in description else _from_format_3
    description, arrays = migrate(description, arrays)
    identity = upgrade_identity(description["record"]["identity"], version)
    description["record"] = description["record"] | {"identity": identity}
    if "parameters" in description:
        description["parameters"] = with_auto_flow(description["parameters"])
    return description, arrays


def without_paths(source: Json) -> Json:
    return {key: value for key, value in source.items() if key not in ("path", "data_dir")}


def _from_format_3(description: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    keys = "layers", "density", "table", "conditional"
    description = description | {key: with_tags(description.get(key)) for key in keys}
    arrays = dict(_with_own_centres(arrays))
    for place, column in enumerate((description["table"] or {}).get("labelled", [])):
        arrays[f"layers.offsets.{place}"] = np.array(column.pop("offsets"))
    return description, arrays


def _from_config(description: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Formats 1 and 2 hold a flat `config`, which the layers follow from, and unnamed weights."""
    config = description["config"]
    record = description["record"]
    asked, settled = record["identity"], {"architecture", "solver_steps"}  # the fit changes these
    if any(config.get(k) != asked[k] for k in asked.keys() - settled if " " not in k):
        raise InputError("The model is damaged: the config in its manifest has been edited.")
    flow = old_flow(config, tuple(description["padded_shape"]))
    stored = by_position(arrays, "flow.")
    names = map("0.{}".format, range(len(stored))) if flow == (UserFlow(),) else first_weights(flow)
    weights = named(names, stored)
    spread = arrays["block.base_scale"]
    weights |= {f"{len(flow)}.{k}": arrays[f"block.{k}"] for k in ("mean", "variance", "scale")}
    weights |= {f"{len(flow) + 1}.rotation": arrays["block.rotation"], "density.scale": spread}
    scaler = {name: value for name, value in arrays.items() if name.startswith("frame.")}
    record = record | {name: config[name] for name in ("steps", "batch_size")}
    record["variances"] = np.square(spread).tolist() if flow else record["eigenvalues"]
    changes = {"layers": (*flow, BatchNorm(), Rotation()), "density": Gaussian(0, len(flow) + 2)}
    description = {k: v for k, v in description.items() if k != "config"} | {"record": record}
    description |= {name: to_json(value) for name, value in changes.items()}
    return description, scaler | flatten(weights, "layers.") | {"spread": spread}
