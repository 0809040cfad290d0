"""Guesses what a column is for, from its name and its values.

Only measurements and categories belong in a model. Identifiers, counters, dates and free text do
not. Files and DataFrames share these rules, which need only NumPy.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tfnpca._core.rows import Rows

NO_VALUE = "a formula with no stored value"  # what such a cell of a spreadsheet is read as
NONE = ""  # the category of the blank cells, in a column of text that is mostly blank


class Role(StrEnum):
    """What a column is for. The values are shown to the user, and are saved."""

    MEASUREMENT = "measurement"
    CATEGORY = "category"
    IDENTIFIER = "identifier"
    COUNTER = "counter"
    DATE = "date"
    FREE_TEXT = "free text"
    AMOUNT = "number with unit"
    EMPTY = "empty"


@dataclass(frozen=True)
class Profile:
    """How one column of a file was read, as `tfnpca train` shows it.

    Attributes:
        name: The column's.
        role: What it is for.
        is_used: Whether the model takes it.
        extent: Its range, or some of its values.
        missing: How many of its values are missing.
    """

    name: str
    role: Role
    is_used: bool
    extent: str
    missing: int


@dataclass(frozen=True)
class RoleSettings:
    """The thresholds of the guesses.

    Attributes:
        enough_values: Fewer measurements than this can count up, or all differ, by chance.
        counting_share: Of a counter's steps that are 1. The rest allow for restarts and lost rows.
        long_integer: From here on, integers may be codes or dates rather than counts.
        long_code_share: Of a nameless column's values that are long, and distinct, if it is an ID.
        few_single_rows: This many categories of one row each never make a column an identifier.
        sentence_words: Texts that average this many words are sentences.
        phrase_words: This many are enough if the column's name says that it holds prose.
        unrepeated_share: Of free text's sentences, more than this occur once. A questionnaire's
            fixed answers are sentences too, but they repeat.
    """

    enough_values: int = 20
    counting_share: float = 0.8
    long_integer: int = 10_000
    long_code_share: float = 0.9
    few_single_rows: int = 4
    sentence_words: int = 4
    phrase_words: int = 2
    unrepeated_share: float = 0.25


ROLES = RoleSettings()

# What the last word of a column's name says about it.
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_SERIAL_WORDS = {"number", "no", "nr", "num", "code", "key", "serial"}
_TIME_WORDS = {"date", "time", "datetime", "timestamp"}
_PROSE_WORDS = {"comment", "note", "remark", "description", "text", "feedback"}
_DATE_IN_NAME = re.compile(r"(?i)(?<![a-z])date(?![a-z])")


def _last_word(name: str) -> str:
    """Of `customer_id`, `PassengerId` or `Sample No.`, in lower case."""
    words = re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+", name)
    return words[-1].lower() if words else ""


# Columns of text

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_WEEKDAY = r"([a-z]+,? )?"
_DAY_AND_MONTH = rf"(\d\d?(st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH}[- ]\d\d?[a-z]*)"
_DATE_FORMS = (
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}.*",  # 2024-01-31, 31.1.24 08:00
    r"\d\d?:\d\d.*",  # 8:30
    r"\d{8}T\d.*",  # 20240131T0830
    r"\d{4}[-/](0\d|1[0-2])",  # 2024-01
    r"\d\d?/\d{4}",  # 1/2024
    rf"{_WEEKDAY}{_DAY_AND_MONTH},?[- ]?\d\d.*",  # Wed, 31st Jan 2024; Jan 31, 2024
    rf"{_MONTH}[- ]\d{{4}}",  # January 2024
)
_DATE = re.compile("|".join(_DATE_FORMS), re.IGNORECASE)

_DIGITS = r"[-+−(]?\d[\d.,'\s]*"
_AMOUNT_FORMS = (
    rf"{_DIGITS}[%‰°$€£¥]\S*",  # 12%, 20°C, 5 €
    rf"{_DIGITS}(?<=\s)[^\W\d][^\d\s]{{0,7}}",  # any short word after a space: 3 mmol/L
    rf"{_DIGITS}([kcmµn]?[mgls]|h|min|lbs?|oz|ft|in|[kmgt]b|k?hz)",  # a well-known unit: 70kg
    rf"[-(]?([$€£¥]|usd|eur|gbp|chf)\s?{_DIGITS}\)?",  # $5, (EUR 1,200)
    NO_VALUE,
)
_AMOUNT = re.compile("|".join(_AMOUNT_FORMS), re.IGNORECASE)

_NUMBER_OR_BOOLEAN = re.compile(r"True|False|[-+.,\d]*\d")


def is_date(cell: str) -> bool:
    """Whether the text is written as a date or a time of day."""
    return bool(_DATE.fullmatch(cell))


def role_by_form(cells: Iterable[str]) -> Role | None:
    """`DATE` or `AMOUNT`, if most of the distinct cells are written as such. Otherwise None."""
    distinct = set(cells) - {""}
    dates = set(filter(is_date, distinct))
    amounts = set(filter(_AMOUNT.fullmatch, distinct - dates))
    if len(dates) + len(amounts) <= len(distinct) / 2:
        return None
    return Role.DATE if len(dates) >= len(amounts) else Role.AMOUNT


def role_of_text(name: str, counts: Mapping[str, int]) -> Role:
    """`FREE_TEXT`, `IDENTIFIER`, `CATEGORY` or `EMPTY`, given how many rows have each text."""
    counts = {text: count for text, count in counts.items() if text and count}
    if not counts:
        return Role.EMPTY
    if _is_free_text(name, counts):
        return Role.FREE_TEXT
    is_many = len(counts) >= ROLES.enough_values
    hardly_repeats = len(counts) > sum(counts.values()) / 2
    if is_many and (hardly_repeats or _last_word(name) in _ID_WORDS):
        return Role.IDENTIFIER
    return Role.IDENTIFIER if names_the_rows(counts.values()) else Role.CATEGORY


def _is_free_text(name: str, counts: Mapping[str, int]) -> bool:
    mean_words = np.mean([len(text.split()) for text in counts])
    unrepeated_share = list(counts.values()).count(1) / len(counts)
    if mean_words >= ROLES.sentence_words and unrepeated_share > ROLES.unrepeated_share:
        return True
    is_named_as_prose = _last_word(name).removesuffix("s") in _PROSE_WORDS
    return bool(is_named_as_prose and mean_words >= ROLES.phrase_words)


def names_the_rows(counts: Iterable[int]) -> bool:
    """Whether most rows have a category that no other row has, given each category's count."""
    sizes = list(counts)
    return sizes.count(1) > max(sum(sizes) / 2, ROLES.few_single_rows)


def is_mostly_blank(categories: Iterable[object], blanks: int, rows: int) -> bool:
    """Whether this is a column of words in which a blank means "none", and not "unknown"."""
    has_words = any(
        isinstance(category, str) and not _NUMBER_OR_BOOLEAN.fullmatch(category)
        for category in categories
    )
    return has_words and blanks > rows / 2


# Columns of numbers


def roles_of_numbers(names: Sequence[str], rows: np.ndarray) -> list[Role]:
    """The role of each column of numbers.

    Args:
        names: Of the columns. One that has no name has an empty one.
        rows: `[rows, columns]`, consecutive, since a counter shows in their order.
    """
    roles = [Role.MEASUREMENT] * len(names)
    holds_integers = ((rows == np.rint(rows)) | np.isnan(rows)).all(axis=0)
    for j, name in enumerate(names):
        if name.lower() in _TIME_WORDS and _only_rises(rows[:, j].astype(float)):
            roles[j] = Role.DATE
        elif holds_integers[j]:
            roles[j] = _role_of_integers(name, rows[:, j].astype(float))
    if names and not names[0] and holds_integers[0] and _starts_with_long_codes(rows):
        roles[0] = Role.IDENTIFIER
    return roles


def _only_rises(column: np.ndarray) -> bool:
    return len(column) >= ROLES.enough_values and bool((np.diff(column) > 0).all())


def _role_of_integers(name: str, column: np.ndarray) -> Role:
    values = column[~np.isnan(column)]
    word = _last_word(name)
    if word in _ID_WORDS:
        return Role.IDENTIFIER
    if _DATE_IN_NAME.search(name) and (values >= ROLES.long_integer).all():
        return Role.DATE  # as a spreadsheet counts days, or as 20240131
    if len(values) < ROLES.enough_values:
        return Role.MEASUREMENT
    if np.mean(np.diff(values) == 1) >= ROLES.counting_share:
        return Role.COUNTER
    if word in _SERIAL_WORDS and len(np.unique(values)) > len(values) / 2:
        return Role.IDENTIFIER
    return Role.MEASUREMENT


def _starts_with_long_codes(rows: np.ndarray) -> bool:
    """Whether the first column has distinct, long numbers, and no other column has long ones."""
    long_share = (rows >= np.float64(ROLES.long_integer)).mean(axis=0)
    is_long = long_share > ROLES.long_code_share
    fewest_distinct = max(ROLES.long_code_share * len(rows), ROLES.enough_values)
    is_distinct = len(np.unique(rows[:, 0])) > fewest_distinct
    return bool(is_long[0] and not is_long[1:].any() and is_distinct)


# The measurements' units


@dataclass(frozen=True)
class UnitSettings:
    """When a table's columns count as being in different units, and so need standardising.

    Attributes:
        spread_ratio: A column with this many times a typical one's standard deviation has 100
            times its variance, and would decide everything.
        typical_quantile: Of the standard deviations. It is not the smallest, since even among
            pixels a few columns hardly vary.
        sample_rows: Enough to measure them.
        one_instrument: More columns than this are pixels, wavelengths or genes, in one unit.
    """

    spread_ratio: float = 10
    typical_quantile: float = 0.25
    sample_rows: int = 5_000
    one_instrument: int = 256


UNITS = UnitSettings()
_UNIT_IN_NAME = re.compile(r"[(\[]([^\d()\[\]][^()\[\]]*)[)\]]$")  # mass (g), speed [m/s]


def in_different_units(names: Sequence[str], rows: Rows) -> bool:
    """Whether the columns' names give different units, or their spreads plainly differ."""
    matches = map(_UNIT_IN_NAME.search, names)
    units = {match[1] for match in matches if match}
    if len(units) > 1:
        return True
    if len(names) > UNITS.one_instrument:
        return False

    sample = rows.sample(UNITS.sample_rows).take().astype(float)
    with np.errstate(all="ignore"):
        spreads = np.ma.masked_invalid(sample).std(axis=0).filled(0)
    spreads = spreads[spreads > 0]
    if len(spreads) < 2:
        return False
    typical = np.quantile(spreads, UNITS.typical_quantile, method="lower")
    return bool(spreads.max() > UNITS.spread_ratio * typical)
