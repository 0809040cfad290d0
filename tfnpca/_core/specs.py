"""Settings as frozen values that JSON can hold, and weights as nested dictionaries of arrays."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform

from tfnpca._core.arrays import Array

# A tree, as in JAX: each value is an array, or again such a dictionary.
Weights = dict[str, Any]

FORMAT_VERSION = 4  # of saved models, pickles and checkpoints

_KINDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True)
class Spec:
    """Subclasses are frozen dataclasses. One that can be saved has a `tag`.

    A saved file holds the tag and the keys of the fields, so these never change. A class may be
    renamed freely, and a field by keeping its key with `saved_as`.
    """

    tag: ClassVar[str | None] = None

    def __init_subclass__(cls, tag: str | None = None) -> None:
        dataclass(frozen=True)(cls)
        cls.tag = tag
        if tag:
            _KINDS[tag] = cls


def saved_as(key: str, default: object = MISSING) -> Any:
    """A field of a `Spec` that has this key in saved files."""
    return field(default=default, metadata={"key": key})


def saved_fields(kind: Any) -> dict[str, str]:
    """The name of each field of a `Spec`, by its key."""
    return {one.metadata.get("key", one.name): one.name for one in fields(kind) if one.repr}


def to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if not isinstance(value, Spec):
        return value
    if value.tag is None:
        raise TypeError(f"{type(value).__name__} has no tag, so it cannot be saved.")
    saved = {key: to_json(getattr(value, name)) for key, name in saved_fields(value).items()}
    return {"kind": value.tag} | saved


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if not isinstance(value, dict):
        return value
    kind = _KINDS[value["kind"]]
    names = saved_fields(kind)
    return kind(**{names[key]: from_json(item) for key, item in value.items() if key != "kind"})


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The arrays by their dotted names, in order."""
    flat: dict[str, Array] = {}
    for key, value in tree.items():
        name = prefix + key
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest(flat: Mapping[str, Array]) -> Weights:
    tree: Weights = {}
    for name, value in flat.items():
        *path, last = name.split(".")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = value
    return tree


def mapped(function: Callable[[Any], Any], tree: Mapping[str, Any]) -> Weights:
    return {
        k: mapped(function, v) if isinstance(v, Mapping) else function(v) for k, v in tree.items()
    }
