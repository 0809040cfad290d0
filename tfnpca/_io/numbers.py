"""Numbers as people write them: either decimal mark, grouped thousands, and missing cells."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._errors import InputError
from tfnpca._io.table import Chunk

CHOOSE = "Name the decimal mark with --decimal=point or --decimal=comma."
_MISSING = ("none", "", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "--", *"?-–—.")
_SPACES = " '\u2019\u00a0\u202f\u2009"
_WHOLE = "([0-9]+|[1-9][0-9]?[0-9]?([{1}" + _SPACES + "][0-9][0-9][0-9])+)"
_NUMBER = "(?i)^[+−-]?((" + _WHOLE + "([{0}][0-9]*)?|[{0}][0-9]+)(e[+−-]?[0-9]+)?|inf|infinity)$"
_POINT, _COMMA = _NUMBER.format(".", ","), _NUMBER.format(",", ".")
_PATTERNS = {"point": _POINT, "comma": _COMMA, None: _NUMBER.format(".", "")}  # None: not proved


class Block(NamedTuple):
    """Consecutive rows, as text. Where `typed` is not NaN, it holds the cell's stored number."""

    rows: np.ndarray
    columns: list[pa.Array]
    typed: np.ndarray | None = None  # [columns, rows]

    def only(self, keep: np.ndarray) -> "Block":
        typed = None if self.typed is None else self.typed[:, keep]
        return Block(self.rows[keep], [column.filter(keep) for column in self.columns], typed)

    def untyped(self, j: int) -> pa.Array:
        column = self.columns[j]
        return column if self.typed is None else pc.if_else(np.isnan(self.typed[j]), column, None)

    def joined(self, wanted: list[int]) -> pa.Array:
        """One trimmed array, since Arrow compiles a pattern anew for each call."""
        cells = pa.concat_arrays([self.untyped(j) for j in wanted]).fill_null("")
        if pc.any(wide := pc.match_substring_regex(cells, "[\uff10-\uff19]")).as_py():
            cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)  # full-width digits
        return pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")

    def text(self, j: int) -> list[str]:
        cells = pc.utf8_trim_whitespace(self.columns[j].fill_null(""))
        absent = pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING[1:]))  # "none" is often a label
        return list(pc.if_else(absent, "", cells).to_pylist())


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(re.match(_POINT, cell) or re.match(_COMMA, cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in _MISSING and not is_number(cell)


def parse(block: Block, decimal: str | None) -> Chunk:
    values = np.empty((len(block.columns), len(block.rows)))
    texts, slow = np.zeros(values.shape, bool), dict.fromkeys(range(len(values)))
    for j in range(len(values)) if decimal != "comma" else ():
        with suppress(pa.ArrowInvalid):
            values[j] = block.untyped(j).cast(pa.float64()).to_numpy(False)
            del slow[j]
    if rest := list(slow):
        cells, group = block.joined(rest), "." if decimal == "comma" else ","
        number = pc.match_substring_regex(cells, _PATTERNS[decimal])
        known = pc.or_(number, pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING)))
        bare = pc.replace_substring_regex(
            pc.if_else(number, cells, None), f"[{group}{_SPACES}]", ""
        )
        found = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(False)
        values[rest], texts[rest] = (x.reshape(len(rest), -1) for x in (found, ~np.array(known)))
    values = values if block.typed is None else np.fmax(values, block.typed)
    return Chunk(block.rows, values.T, texts.T, block.text)


def detect_decimal(
    block: Block, columns: list[int], separator: str | None, notes: list[str]
) -> str | None:
    """The decimal mark that the cells prove, if any. `1,234` and `1.234` prove nothing."""
    if not columns:
        return None
    cells = block.joined(columns)

    def first(mask: np.ndarray) -> str:
        i, j = divmod(int(mask.T.argmax()), len(columns))
        return f"Row {block.rows[i]}: {cells[j * len(block.rows) + i].as_py()!r}"

    def where(pattern: str) -> np.ndarray:
        return np.array(pc.match_substring_regex(cells, pattern)).reshape(len(columns), -1)

    point, comma = where(_POINT), where(_COMMA)
    proofs = {
        m: first(x) for m, x in (("point", point > comma), ("comma", comma > point)) if x.any()
    }
    if len(proofs) == 2:
        raise InputError(f"The file mixes decimal marks ({'; '.join(proofs.values())}). {CHOOSE}")
    dotted = point & where("[.]")
    # Semicolons go with decimal commas, and 722 beside 1.030 looks like grouped thousands.
    grouped = where("^-?[1-9][0-9][0-9]$").any(axis=1, keepdims=True) | (separator == ";")
    if not proofs and (doubt := point & where(",") | dotted & grouped).any():
        raise InputError(f"{first(doubt)} could hold a decimal mark, or group thousands. {CHOOSE}")
    if not proofs and dotted.any():
        notes.append(f"{first(dotted)} is read as a fraction. For thousands, use --decimal=comma.")
    return next(iter(proofs), None)
