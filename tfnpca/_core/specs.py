"""The two forms that a model is saved in: settings, and weights.

Settings are `Spec`s, frozen values that JSON can hold. Weights are nested dictionaries of arrays,
which `flatten` gives the dotted names that they have in a file.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform

from tfnpca._core.arrays import Array

# A tree, as in JAX: each value is an array, or again such a dictionary.
Tree = dict[str, Any]

# What a tree may hold. The names are for the reader: a type checker takes them for the same.
Weights = Tree  # of a layer or a model
State = Tree  # what changes in training, but not by gradient: a loss term's or an optimizer's
Batch = Tree  # the arrays of one step, each with one entry for each row
Losses = Tree  # a scalar for each loss term, by its name

FORMAT_VERSION = 4  # of saved models, pickles and checkpoints

_KINDS: dict[str, type["Spec"]] = {}  # each class that can be saved, by its tag


def saved_as(key: str, *, default: object = MISSING) -> Any:
    """A field of a `Spec` that has this key in saved files."""
    return field(default=default, metadata={"key": key})


@dataclass_transform(frozen_default=True, field_specifiers=(saved_as,))
class Spec:
    """Each subclass is a frozen dataclass. One that can be saved has a `tag`:

        class Spline(Spec, tag="spline"):
            bins: int = 4

    A saved file holds the tag and the keys of the fields, so these never change. A class may be
    renamed freely, and a field by keeping its key with `saved_as`. A field with `repr=False` is not
    saved.
    """

    tag: ClassVar[str | None] = None

    def __init_subclass__(cls, tag: str | None = None) -> None:
        dataclass(frozen=True)(cls)
        cls.tag = tag
        if tag:
            _KINDS[tag] = cls


def saved_fields(kind: Any) -> dict[str, str]:
    """The name of each saved field of a `Spec` or its class, by the field's key."""
    return {
        entry.metadata.get("key", entry.name): entry.name for entry in fields(kind) if entry.repr
    }


def to_json(value: object) -> Any:
    """A `Spec` as a dictionary with its tag under "kind", and a tuple as a list, at any depth."""
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if not isinstance(value, Spec):
        return value
    if value.tag is None:
        raise TypeError(f"{type(value).__name__} has no tag, so it cannot be saved.")
    saved = {key: to_json(getattr(value, name)) for key, name in saved_fields(value).items()}
    return {"kind": value.tag} | saved


def from_json(value: object) -> Any:
    """Undoes `to_json`. A tag is known once the file of its class has been imported."""
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if not isinstance(value, dict):
        return value
    kind = _KINDS[value["kind"]]
    names = saved_fields(kind)
    arguments = {names[key]: from_json(item) for key, item in value.items() if key != "kind"}
    return kind(**arguments)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The arrays by their dotted names, in order: `{"a": {"b": x}}` gives `{"a.b": x}`."""
    flat: dict[str, Array] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def nest(flat: Mapping[str, Array]) -> Weights:
    """Undoes `flatten`, except that a branch with no arrays does not come back."""
    tree: Weights = {}
    for name, value in flat.items():
        *path, leaf = name.split(".")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[leaf] = value
    return tree


def mapped(function: Callable[[Any], object], tree: Mapping[str, Any]) -> Weights:
    """The same tree, with `function` of each array."""
    result: Weights = {}
    for key, value in tree.items():
        result[key] = mapped(function, value) if isinstance(value, Mapping) else function(value)
    return result
