"""Tells the rows of data from the others below a header: remarks, summaries and second tables.

A row with no number is a remark if it does not have its columns' types. A row with numbers is
left out only if it is a summary at either end. Any other row that looks odd is asked about.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, pairwise, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._io.numbers import Block, Line, Spelling, is_number, is_text, parse
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

_REMARK = re.compile(r"(?i)#(?!n/a|[a-z/0]+[!?])|[%*]|```|[^\W\d][\w ]*:( |$)")  # not "#DIV/0!"
_CODE = re.compile(r"#\S*\d\S*")  # such as #1003, which names a row
_SURE = r"totale?s?|sum|summe|somme|gesamt|mean|average|avg|median|mittelwert|moyenne|std|stdev"
_UNSURE = r"min|max|minimum|maximum|count|n|sd|variance|all|overall|\d\d%"  # alone, may be data
_SUMMARY = re.compile(rf"(?i)(grand |sub)?((?P<sure>{_SURE})|{_UNSURE})[.:]?( \(.*\))?")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")
_SUBTOTAL = r"(?i)\b((sub-?)?totals?|(zwischen)?summe|sum)\b"

_NEAR_AN_END = 50  # rows, among which summaries are looked for
_LONGEST_GROUP = 1_000  # rows above a subtotal that has no name
_SUMMED_COLUMNS = 20  # are enough to tell one
_ROUNDING = 2e-3  # the share by which a printed sum may differ from that of its printed parts


def extent(cells: list[str]) -> int:
    """The row's length without its empty tail."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def shown(lines: Sequence[Line]) -> str:
    """The start of a few rows, each with its number, for a question about them."""
    starts = ((number, [cell[:20] for cell in cells[:5]]) for number, cells in lines[:6])
    return " ".join(f"[{number}: {' | '.join(cells)}]" for number, cells in starts)


def _is_remark(cells: list[str], is_long: bool) -> bool:
    """Of a row of uneven length. Numbers after an ID such as `#31` are data with an empty tail."""
    first = cells[0].strip()
    if not _REMARK.match(first):
        return False
    numbers = sum(is_number(cell.strip()) for cell in cells)
    return is_long or first[-1] in "#%*:" or 2 * numbers <= len(cells)


def block_of(lines: list[Line], width: int, reading: ReadSettings) -> Block:
    """Evens out rows of any length, but for those that the user drops."""
    numbers = np.array([number for number, _ in lines], int)
    kept = reading.keeps(numbers)
    rows = []
    for number, cells in compress(lines, kept):
        is_long = len(cells) > width and extent(cells) > width
        if (is_long or 0 < len(cells) < width) and _is_remark(cells, is_long):
            cells = [" ".join(map(str.strip, cells))]
        elif is_long:
            raise InputError(
                f"Row {number} has {extent(cells)} cells, and the table has {width} columns. "
                f"{shown([(number, cells)])} Mend it, or use --drop-rows={number}, --separator, "
                "--skip-rows or --row-names=yes."
            )
        rows.append(cells[:width] + [""] * (width - len(cells)))
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Block(numbers[kept], [pa.array(cells, pa.string()) for cells in columns])


def _first_cells(block: Block, wanted: np.ndarray) -> list[str]:
    """For each `wanted` row, its first cell that is not empty."""
    names = np.full(len(block.rows), "", object)
    unknown = np.flatnonzero(wanted)
    for column in block.columns:
        if not len(unknown):
            break
        cells = pc.utf8_trim_whitespace(column.take(unknown).cast(pa.string()).fill_null(""))
        names[unknown] = cells.to_pylist()
        unknown = unknown[names[unknown] == ""]
    return names.tolist()


def _sums_up(chunk: Chunk, i: int, rows: list[int]) -> bool:
    """Whether row `i` is the sum of the other `rows` or, if it has a name, their mean."""
    rest = np.ma.masked_invalid(chunk.values[[k for k in rows if k != i]])
    with np.errstate(all="ignore"):
        used = np.isfinite(chunk.values[i]) & (rest.count(0) > 3) & (rest.std(0).filled(0) > 0)
        row = chunk.values[i, used]
        rest = rest[:, used]
        slack = 0.01 * rest.std(0)
        is_sum = len(row) > 1 and (abs(row - rest.sum(0)) < slack).all()
        is_mean = len(row) > 2 and (abs(row - rest.mean(0)) < slack).all()
    stands_out = is_sum and (abs(row) > abs(rest).max(0)).any()
    return bool(stands_out or (is_mean and chunk.is_text[i].any()))


def _summaries(chunk: Chunk, names: list[str], bare: np.ndarray, ends: list[int]) -> Iterator[int]:
    """The rows that sum up the others. `ends` has 1 for the table's top, and -1 for its bottom."""
    if bare.all():  # among labels, only a word that stands alone can be a summary
        lone = (chunk.is_text.sum(axis=1) == 1) & (chunk.is_text.shape[1] > 1)
        names = [name if alone else "" for name, alone in zip(names, lone, strict=True)]
    rows = [i for i, name in enumerate(names) if not bare[i] or _SUMMARY.fullmatch(name)]
    for step in ends:
        run = list(takewhile(bool, (_SUMMARY.fullmatch(names[i]) for i in rows[::step])))
        sure = [match[0] for match in run if match and match["sure"]]
        closing = step < 0 and "total" in "".join(sure).lower()  # subtotals may share its name
        if closing or any(names.count(name) == 1 for name in sure):  # not a class
            yield from rows[::step][: len(run)]
            rows = rows[::step][len(run) :][::step]
    if len(ends) == 2 and len(rows) > 4:  # the table is all here, so arithmetic can tell too
        yield from (i for i in (rows[0], rows[-1]) if _sums_up(chunk, i, rows))


def _not_data(
    block: Block, chunk: Chunk, ends: list[int], reading: ReadSettings
) -> dict[int, tuple[str, str]]:
    """For the position of each row that is no data, the reason and its first cell."""
    rows = block.rows
    bare = np.isnan(chunk.values).all(axis=1)
    near_an_end = np.minimum(rows - rows[0], rows[-1] - rows) < _NEAR_AN_END
    if not ends and not bare.any():
        return {}
    names = _first_cells(block, bare | near_an_end)
    numeric = np.isfinite(chunk.values).sum(axis=0) > chunk.is_text.sum(axis=0)
    found = {}
    for i in _summaries(chunk, names, bare, ends) if ends else ():
        is_last_total = bare[i + 1 :].all() and _TOTAL.fullmatch(names[i])
        is_whole = not bare[i] and not np.isnan(chunk.values[i, numeric]).any()
        if is_last_total or not (reading.summaries and is_whole):
            found[i] = "a summary", names[i]

    words = chunk.is_text.sum(axis=1)
    is_labels = bare.all() & (words > 1) & (words >= np.median(words))  # a table with no numbers
    # If rows of data are named like #1003, so may one be that has no measurement.
    id_starts = {name[:1] for name, is_bare in zip(names, bare, strict=True) if not is_bare}
    for i in np.flatnonzero(bare & ~is_labels).tolist():
        name = names[i]
        if i in found or (not name and reading.empty_rows):
            continue
        if not name:
            found[i] = "blank", ""
            continue
        is_misplaced = chunk.is_text[i, numeric].any()
        is_id = (
            " " not in name and not is_misplaced and (name[0] in id_starts or _CODE.fullmatch(name))
        )
        if is_id and reading.drop_rows != "none":
            continue
        is_lone = words[i] == 1 < len(numeric) and is_text(name)
        is_apart = is_misplaced or i - 1 in found or (i > 0 and _follows_a_gap(block, i))
        if _REMARK.match(name) or (is_lone and is_apart):
            found[i] = "a remark", name
    for i in sorted(found, reverse=True):  # empty rows above a footnote or a total only set it off
        while (i := i - 1) >= 0 and bare[i] and not names[i] and i not in found:
            found[i] = "blank", ""
    return found


def _follows_a_gap(block: Block, i: int) -> bool:
    """Whether an empty row or an empty line is above row `i`."""
    above = block.line(i - 1)[1]
    is_text_file = block.typed is None  # whose rows are numbered by their lines
    height = 1 + "".join(above).count("\n") * is_text_file
    return not any(above) or block.rows[i] - block.rows[i - 1] > height


def _sums_of_groups(values: np.ndarray) -> list[int]:
    """The rows that each equal the sum of the rows since the last, if there are several."""
    values = values[:, np.isfinite(values[:_LONGEST_GROUP]).any(axis=0)][:, -_SUMMED_COLUMNS:]
    found: list[int] = []
    start = 0
    while len(group := values[start : start + _LONGEST_GROUP]) > 2:
        with np.errstate(all="ignore"):
            agrees = np.isclose(group[1:], np.nancumsum(group, axis=0)[:-1], _ROUNDING, 0)
        exceeds = np.abs(group[1:]) > np.fmax.accumulate(np.abs(group), axis=0)[:-1]
        is_sum = (agrees | np.isnan(group[1:])).all(axis=1) & (exceeds.sum(axis=1) > 1)
        is_sum[0] = False  # a group has at least two rows
        if not is_sum.any():
            break
        found.append(start + 1 + int(is_sum.argmax()))
        start = found[-1] + 1
    # Small integers add up by chance, but not again and again down the table.
    return found if len(found) > 1 and 2 * start > len(values) else []


def _named_totals(block: Block, chunk: Chunk) -> list[int]:
    """The rows that have a word such as "total" in them, and exceed the row above."""
    is_named = np.zeros(len(block.rows), bool)
    for j in np.flatnonzero(chunk.is_text.any(axis=0)).tolist():
        words = pc.unique(block.columns[j])
        totals = words.filter(pc.match_substring_regex(words, _SUBTOTAL))
        if len(totals):
            is_named |= np.array(pc.is_in(block.columns[j], totals))
    if 3 * is_named.sum() > len(is_named):  # a class
        return []
    found = []
    for i in np.flatnonzero(is_named[1:]).tolist():
        above, row = np.abs(chunk.values[i : i + 2])
        is_larger = np.sum(row > above) > np.sum(row < above)
        if is_larger or re.search("(?i)sub-?total", " ".join(block.line(i + 1)[1])):
            found.append(i + 1)
    return found


def _refuse_second_table(
    block: Block, chunk: Chunk, numeric: list[int], reading: ReadSettings
) -> None:
    """Its header has a different word in each numeric column."""
    if len(numeric) < 2 or reading.transpose or not chunk.is_text.any():
        return
    for i in np.flatnonzero(chunk.is_text[1:-1, numeric[1:]].all(axis=1)).tolist():
        number, cells = block.line(i + 1)
        words = {cells[j] for j in numeric if chunk.is_text[i + 1, j]}
        if len(words) >= max(2, len(numeric) - 1) and not _REMARK.match(cells[0]):
            raise InputError(
                f"A second table seems to start at row {number}. {shown([(number, cells)])} "
                f"Use --drop-rows={number}- for only the first, or --drop-rows={number} for both."
            )


def data_chunks(
    blocks: Iterable[Block],
    spelling: Spelling,
    sheet: Table,
    reading: ReadSettings,
    misnamed: Sequence[int],
) -> Iterator[Chunk]:
    """The rows of data. The others are named in the sheet's notes, or asked about at the end.

    `misnamed` has the numbers of the first rows, if only their numeric cells look like data.
    """
    left_out: dict[str, list[str]] = defaultdict(list)
    doubtful: list[Line] = []
    filled = (block for block in blocks if len(block.rows))
    for count, (block, following) in enumerate(pairwise(chain(filled, [None]))):
        assert block is not None
        chunk = parse(block, spelling)
        ends = [1] * (count == 0) + [-1] * (following is None)
        if reading.drop_rows != "none":
            _refuse_second_table(block, chunk, sorted(spelling.numeric), reading)
        keep = np.ones(len(block.rows), bool)
        for i, (reason, name) in sorted(_not_data(block, chunk, ends, reading).items()):
            keep[i] = False
            left_out[reason].append(f"row {block.rows[i]}" + f" ({name[:30]!r})" * bool(name))
        odd = _named_totals(block, chunk)
        if count == 0:
            has_numbers = np.flatnonzero(~np.isnan(chunk.values).all(axis=1))
            odd += has_numbers[_sums_of_groups(chunk.values[has_numbers])].tolist()
            odd += np.flatnonzero(np.isin(block.rows, misnamed)).tolist()
        doubtful += [block.line(i) for i in sorted(set(odd)) if keep[i]]
        if keep.any():
            yield chunk.only(keep)
    for reason in ("a summary", "a remark", "blank"):
        sheet.left_out(reason, left_out[reason])
    if doubtful:
        numbers = [number for number, _ in doubtful]
        sheet.ask(
            f"Row {listed(numbers)} could be a subtotal or a row of codes. {shown(doubtful[:3])}",
            f"Use --drop-rows={','.join(map(str, numbers))}, or --drop-rows=none if it is data.",
            settled=reading.drop_rows is not None or reading.applies_a_model,
        )
