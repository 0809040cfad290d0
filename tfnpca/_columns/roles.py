"""What a column is for. Files and DataFrames share these rules, which need only NumPy."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tfnpca._core.rows import Rows

NO_VALUE = "a formula with no stored value"
NONE = ""  # the category of the blank cells, in a column of text that is mostly blank

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    r"(?i)(\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|\d\d?:\d\d|\d{8}T\d).*"
    r"|\d{4}[-/](0\d|1[0-2])|\d\d?/\d{4}"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH}[- ]\d\d?[a-z]*),?[- ]?\d\d.*"
    rf"|{_MONTH}[- ]\d{{4}}"
)
_DIGITS = r"[-+−(]?\d[\d.,'\s]*"
_UNIT = r"[%‰°$€£¥]\S*|(?<=\s)[^\W\d][^\d\s]{0,7}|[kcmµn]?[mgls]|h|min|lbs?|oz|ft|in|[kmgt]b|k?hz"
_AMOUNT = re.compile(
    rf"(?i){_DIGITS}({_UNIT})|[-(]?([$€£¥]|usd|eur|gbp|chf)\s?{_DIGITS}\)?|{NO_VALUE}"
)
_UNIT_IN_NAME = re.compile(r"[(\[]([^\d()\[\]][^()\[\]]*)[)\]]$")

# What the last word of a column's name says about it.
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_SERIAL_WORDS = {"number", "no", "nr", "num", "code", "key", "serial"}
_TIME_WORDS = {"date", "time", "datetime", "timestamp"}
_PROSE_WORDS = {"comment", "note", "remark", "description", "text", "feedback"}

_ENOUGH_ROWS = 20  # in fewer, measurements can count up, or all differ, by chance
_COUNTING_SHARE = 0.8  # of a counter's steps are 1; the rest allow for restarts and lost rows
_LONG_ID = 10_000  # from here on, integers may be codes or dates rather than counts
_SENTENCE_WORDS = 4
_SPREAD_RATIO = 10  # then the widest column has 100 times the variance, and decides everything
_SPREAD_ROWS = 5_000  # are enough to measure that
_ONE_INSTRUMENT = 256  # more columns than these are pixels, wavelengths or genes, in one unit


class Role(StrEnum):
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
    """How one column of a file was read. `extent` is its range, or some of its values."""

    name: str
    role: Role
    is_used: bool
    extent: str
    missing: int


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def _last_word(name: str) -> str:
    """Of `customer_id`, `PassengerId` or `Sample No.`, in lower case."""
    words = re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+", name)
    return words[-1].lower() if words else ""


def role_by_form(cells: Iterable[str]) -> Role | None:
    """A date or an amount, if most of the distinct cells are written as such."""
    distinct = set(cells) - {""}
    dates = set(filter(is_date, distinct))
    amounts = set(filter(_AMOUNT.fullmatch, distinct - dates))
    if 2 * (len(dates) + len(amounts)) <= len(distinct):
        return None
    return Role.DATE if len(dates) >= len(amounts) else Role.AMOUNT


def names_the_rows(counts: Iterable[int]) -> bool:
    """Whether most rows have a category that no other row has, given each category's count."""
    sizes = list(counts)
    return sizes.count(1) > max(sum(sizes) / 2, 4)


def role_of_text(name: str, counts: Mapping[str, int]) -> Role:
    """Free text, an identifier or a category, given the number of rows that have each text."""
    counts = {text: count for text, count in counts.items() if text and count}
    if not counts:
        return Role.EMPTY
    words = np.mean([len(text.split()) for text in counts])
    said_once = Counter(counts.values())[1] / len(counts)
    if words >= _SENTENCE_WORDS and said_once > 1 / 4:
        return Role.FREE_TEXT
    if words >= 2 and _last_word(name).removesuffix("s") in _PROSE_WORDS:
        return Role.FREE_TEXT
    hardly_repeats = 2 * len(counts) > sum(counts.values())
    is_many = len(counts) >= _ENOUGH_ROWS
    if is_many and (hardly_repeats or _last_word(name) in _ID_WORDS):
        return Role.IDENTIFIER
    return Role.IDENTIFIER if names_the_rows(counts.values()) else Role.CATEGORY


def roles_of_numbers(names: Sequence[str], rows: np.ndarray) -> list[Role]:
    """The role of each column of these consecutive rows. A column with no name has an empty one."""
    roles = [Role.MEASUREMENT] * len(names)
    is_whole = ((rows == np.rint(rows)) | np.isnan(rows)).all(axis=0)
    for j, name in enumerate(names):
        is_time = name.lower() in _TIME_WORDS
        if is_time and len(rows) >= _ENOUGH_ROWS and (np.diff(rows[:, j].astype(float)) > 0).all():
            roles[j] = Role.DATE
        elif is_whole[j]:
            roles[j] = _role_of_integers(name, rows[:, j].astype(float))
    if names and not names[0] and is_whole[0] and _starts_with_long_codes(rows):
        roles[0] = Role.IDENTIFIER
    return roles


def _role_of_integers(name: str, column: np.ndarray) -> Role:
    values = column[~np.isnan(column)]
    word = _last_word(name)
    if word in _ID_WORDS:
        return Role.IDENTIFIER
    if re.search(r"(?i)(?<![a-z])date(?![a-z])", name) and (values >= _LONG_ID).all():
        return Role.DATE  # as a spreadsheet counts days, or as 20240131
    if len(values) < _ENOUGH_ROWS:
        return Role.MEASUREMENT
    if np.mean(np.diff(values) == 1) >= _COUNTING_SHARE:
        return Role.COUNTER
    if word in _SERIAL_WORDS and 2 * len(np.unique(values)) > len(values):
        return Role.IDENTIFIER
    return Role.MEASUREMENT


def _starts_with_long_codes(rows: np.ndarray) -> bool:
    """Whether the first column has distinct, long numbers, and no other column has long ones."""
    is_long = (rows >= np.float64(_LONG_ID)).mean(axis=0) > 0.9
    is_distinct = len(np.unique(rows[:, 0])) > max(0.9 * len(rows), _ENOUGH_ROWS)
    return bool(is_long[0] and not is_long[1:].any() and is_distinct)


def is_mostly_blank(labels: Iterable[object], blanks: int, rows: int) -> bool:
    """Whether this is a column of text in which blank means "none", and not "unknown"."""
    has_words = any(
        isinstance(label, str) and not re.fullmatch(r"True|False|[-+.,\d]*\d", label)
        for label in labels
    )
    return has_words and 2 * blanks > rows


def in_different_units(names: Sequence[str], rows: Rows) -> bool:
    """Whether the columns' names give different units, or their spreads plainly differ."""
    units = {found[1] for name in names if (found := _UNIT_IN_NAME.search(name))}
    if len(units) > 1:
        return True
    if len(names) > _ONE_INSTRUMENT:
        return False
    sample = rows.sample(_SPREAD_ROWS).take().astype(float)
    with np.errstate(all="ignore"):
        spreads = np.ma.masked_invalid(sample).std(axis=0).filled(0)
    spreads = spreads[spreads > 0]
    if len(spreads) < 2:
        return False
    # The lower quartile, since even among pixels a few columns hardly vary.
    return bool(spreads.max() > _SPREAD_RATIO * np.quantile(spreads, 0.25, method="lower"))
