"""What an estimator remembers of the data that it was fitted on, apart from the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Self, cast

from tfnpca._columns.column import Name
from tfnpca._saving.manifest import Json, Manifest, Source

_ALWAYS_SAVED = ("columns", "source")


@dataclass(frozen=True)
class DataInfo:
    """The fitted data's column names and types. The fields' names are keys of the manifest.

    Attributes:
        columns: The names of the model's columns, if they are text.
        source: How `tfnpca train` read the data, as JSON. It is None after `fit`.
        left_out: The columns that the model ignores, such as identifiers and dates.
        dtypes: The type of each of `columns`, if they came from a DataFrame.
        library: That DataFrame's library, in which samples come back.
        numbered_columns: The names of a DataFrame's columns, if they are not text.
    """

    columns: list[str] | None = None
    source: Source | None = None
    left_out: Sequence[Name] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    library: str | None = None
    numbered_columns: list[Name] | None = None

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        keys = [entry.name for entry in fields(cls)]
        saved: Json = {key: value for key, value in manifest.items() if key in keys}
        return cls(**saved)

    def to_manifest(self) -> Manifest:
        saved = {key: value for key, value in vars(self).items() if value or key in _ALWAYS_SAVED}
        return cast(Manifest, saved)

    @property
    def has_users_names(self) -> bool:
        """Whether `columns` came from the user's table, and so later tables must have them too.

        Those of a named data set did not, nor did `column_1` and so on for a file with no header.
        """
        if not self.columns or "dataset" in (self.source or {}):
            return False
        return not all(name.startswith("column_") for name in self.columns)
