"""Brings the description of a model of formats 1 to 3 to today's format."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.specs import FORMAT_VERSION, flatten, nest
from tfnpca._saving.legacy.configs import Arrays, from_config
from tfnpca._saving.legacy.tags import with_tags
from tfnpca._saving.manifest import Json, Manifest

_ASKED = (
    "recipe",
    "variant",
    "seed",
    "standardize",
    "components",
    "steps",
    "batch_size",
    "learning_rate",
    "post_pca",
)


# An identity that is marked "resolved" has values for these even if the user gave none.
_RESOLVED_SETTINGS = ("steps", "batch_size", "learning_rate")


def comparable_identity(before: Mapping[str, object], now: Mapping[str, object]) -> Json:
    """An earlier run's identity, without the values that an old format chose for the user."""
    ignored = {"resolved"}
    if before.get("resolved"):
        ignored.update(name for name in _RESOLVED_SETTINGS if now.get(name) is None)
    return {name: value for name, value in before.items() if name not in ignored}


def upgrade_identity(old: Json, version: int) -> Json:
    """`resolved` marks that it holds a value for each setting, not only for those asked for."""
    if "architecture" in old:
        kept = {k: v for k, v in old.items() if k.startswith("the ") or k in _ASKED}
        flow = "ffjord" if old["architecture"] == "continuous" else "spline"
        old = kept | {"flow": flow, "resolved": True}
    return with_auto_flow(old) if version < 4 and old.get("recipe") == "default" else old


def with_auto_flow(settings: Json) -> Json:
    """Up to format 3, the default flow was called "spline"."""
    is_default = isinstance(settings.get("flow"), str) and settings["flow"] == "spline"
    return settings | {"flow": "auto"} if is_default else settings


def _with_own_centres(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Early in format 3 the kernels share their centres, and may lack their norms."""
    w = nest(arrays).get("layers", {}).get("density", {})
    if "centres" not in w or w["centres"].ndim == 3:
        return arrays
    whiten = w["whiten"][len(w["means"]) :]
    own = {"centres": np.tile(w["centres"], (len(whiten), 1, 1))}
    own["norms"] = np.square(w["centres"] @ whiten).sum(axis=2)
    return arrays | flatten(own, "layers.density.")


def upgrade(description: Manifest, arrays: Arrays) -> tuple[Manifest, Arrays]:
    """A model's description and arrays in today's format, with no path of the data."""
    upgraded, arrays = _upgrade(dict(description), arrays)
    return cast(Manifest, upgraded), arrays


def _upgrade(description: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    version = description.get("format_version", 3)  # an older pickle does not say
    if version > FORMAT_VERSION:
        raise InputError(f"The model has the newer format {version}. Upgrade tfnpca.")
    if description.get("source"):
        description = description | {"source": without_paths(description["source"])}
    if version == FORMAT_VERSION or description.get("kind") == "autoencoder":
        return description, arrays
    migrate = from_config if "config" in description else _from_format_3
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
