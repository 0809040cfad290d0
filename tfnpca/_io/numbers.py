"""Numbers as people write them: either decimal mark, grouped thousands, and missing cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", *"?-–—.", "--")
_SPACES = " '\u2019\u00a0\u202f\u2009"
CHOOSE = "Name the decimal mark with --decimal=point or --decimal=comma."


def _pattern(mark: str, group: str) -> str:
    """In the syntax that Python and Arrow share."""
    whole = rf"([0-9]+|[1-9][0-9]?[0-9]?([{group}{_SPACES}][0-9]{{3}})+)"
    body = rf"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+−-]?[0-9]+)?"
    return rf"(?i)^[+−-]?({body}|inf|infinity)$"


# Until a mark is proved (None), a comma is not taken for either.
_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", "."), None: _pattern(".", "")}


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(re.match(_PATTERNS["point"], cell) or re.match(_PATTERNS["comma"], cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def _joined(columns: list[pa.Array]) -> pa.Array:
    """One trimmed array, since Arrow compiles a pattern anew for each call."""
    cells = pc.utf8_trim_whitespace(pa.concat_arrays(columns).fill_null(""))
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    odd = pc.match_substring_regex(cells, "[\uff10-\uff19]")  # full-width digits
    return pc.replace_substring(pc.if_else(odd, pc.utf8_normalize(cells, "NFKC"), cells), "−", "-")


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def parse(columns: list[pa.Array], decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """`[rows, columns]`: the values (NaN unless a number), and which cells are text."""
    values = np.empty((len(columns), len(columns[0])))
    texts, slow = np.zeros(values.shape, bool), []
    for j, column in enumerate(columns):
        try:
            values[j] = column.cast(pa.float64()).to_numpy(False)
        except pa.ArrowInvalid:
            slow.append(j)
    if slow := list(range(len(columns))) if decimal == "comma" else slow:
        cells = _joined([columns[j] for j in slow])
        number = _matches(cells, _PATTERNS[decimal])
        missing = np.asarray(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)))
        group = "." if decimal == "comma" else ","
        bare = pc.replace_substring_regex(
            pc.if_else(number, cells, None), f"[{group}{_SPACES}]", ""
        )
        found = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(False)
        values[slow], texts[slow] = (x.reshape(len(slow), -1) for x in (found, ~number & ~missing))
    return values.T, texts.T


def detect_decimal(
    columns: list[pa.Array], rows: np.ndarray, separator: str, notes: list[str]
) -> str | None:
    """The decimal mark that the cells prove, if any. `1,234` and `1.234` prove nothing."""
    cells = _joined(columns)

    def where(pattern: str) -> np.ndarray:
        return _matches(cells, pattern).reshape(len(columns), -1)

    def first(mask: np.ndarray) -> str:
        i, j = divmod(int(mask.T.argmax()), len(columns))
        return f"Row {rows[i]}: {cells[j * len(rows) + i].as_py()!r}"

    point, comma = where(_PATTERNS["point"]), where(_PATTERNS["comma"])
    if (point > comma).any() and (comma > point).any():
        proofs = f"{first(point > comma)}; {first(comma > point)}"
        raise InputError(f"The file mixes decimal marks ({proofs}). Mend it. {CHOOSE}")
    if (point != comma).any():
        return "point" if (point > comma).any() else "comma"
    dotted = point & where("[.]")
    # Semicolons go with decimal commas, and 722 beside 1.030 looks like grouped thousands.
    grouped = where("^-?[1-9][0-9][0-9]$").any(axis=1, keepdims=True) | (separator == ";")
    if (doubtful := point & where(",") | dotted & grouped).any():
        doubt = f"{first(doubtful)} could hold a decimal mark or a thousands separator."
        raise InputError(f"{doubt} {CHOOSE}")
    if dotted.any():
        notes.append(f"{first(dotted)} is read as a fraction. For thousands, use --decimal=comma.")
    return None
