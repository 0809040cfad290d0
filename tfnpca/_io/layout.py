"""Finds the table among the cells of text or of a workbook: its header, and which rows are data."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate, chain, islice, pairwise, takewhile

import numpy as np
import pyarrow as pa

from tfnpca._errors import InputError
from tfnpca._io.numbers import Block, Form, detect_decimal, is_number, is_text, parse
from tfnpca._io.table import Chunk, Reading, Sheet
from tfnpca._names import listed, natural_order, unnamed

Line = tuple[int, list[str]]  # a row's number in the file, and its cells
Blocks = Callable[[Form], Iterator[Block]]
_WHICH = "so it could be names or data. Say which with --header=yes or --header=no."
_REMARK = re.compile(r"(?i)#(?!n/a|[a-z/0]+[!?])|[%*]|```|[^\W\d][\w ]*:( |$)")  # not "#DIV/0!"
_UNIT = re.compile(r"[(\[].*[)\]]$|([kcmµn]?[mgls]|%|°[CF]?|h|min)$")
_SURE = r"totale?s?|sum|summe|somme|gesamt|mean|average|avg|median|mittelwert|moyenne|std|stdev"
_UNSURE = r"min|max|minimum|maximum|count|n|sd|variance|all|overall|\d\d%"  # alone, may be data
_SUMMARY = re.compile(rf"(?i)(grand |sub)?((?P<sure>{_SURE})|{_UNSURE})[.:]?( \(.*\))?")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


def _extent(cells: list[str]) -> int:
    """The row's length without its empty tail."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def _is_remark(cells: list[str], long: bool) -> bool:
    """Of a row of uneven length. Numbers after an ID such as `#31` are data with an empty tail."""
    if not _REMARK.match(cells[0]):
        return False
    return long or cells[0][-1] in "#%*:" or 2 * sum(map(is_number, cells)) <= len(cells)


def block_of(lines: list[Line], width: int) -> Block:
    """Evens out rows of any length."""
    rows = []
    for number, cells in lines:
        long = _extent(cells) > width
        if (long or 0 < len(cells) < width) and _is_remark(cells, long):
            cells = [" ".join(cells)]
        elif long:
            fault = f"Row {number} has {_extent(cells)} cells, and the table has {width} columns."
            raise InputError(f"{fault} Mend it, or use --separator or --skip-rows.")
        rows.append(cells[:width] + [""] * (width - len(cells)))
    columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    return Block(np.array([number for number, _ in lines]), columns)


def _numeric_columns(lines: list[Line]) -> list[int]:
    balance: Counter[int] = Counter()  # over about 5,000 cells, and at least 8 rows
    for _, cells in lines[:: 1 + min(sum(len(c) for _, c in lines) // 5000, len(lines) // 8)]:
        balance.update({j: is_number(cell) or -is_text(cell) for j, cell in enumerate(cells)})
    return sorted(+balance)


def _below_titles(sample: list[Line], reading: Reading, notes: list[str]) -> list[Line]:
    """Drops the titles above the table, and makes one header of two rows that belong together."""
    half = sample[len(sample) // 2 :]
    usual = Counter(sum(map(bool, cells)) for _, cells in half).most_common(1)[0][0]
    numeric, start, named = _numeric_columns(half), 0, list[int]()  # rows that could be names
    others = set(range(len(sample[-1][1]))) - set(numeric)
    labels = {(j, row[j]) for _, row in half[1:] for j in others if j < len(row) and row[j]}
    for i, (_, cells) in enumerate(sample if numeric else ()):
        probes, filled = [cells[j] for j in numeric if j < len(cells)], sum(map(bool, cells))
        numbers, texts = sum(map(is_number, probes)), sum(map(is_text, probes))
        heading = filled <= 2 and is_text(cells[0]) and (2 * filled <= usual or cells[0][-1] == ":")
        spoiled = named and numbers and labels.intersection(enumerate(cells))  # data, with a typo
        if not heading and (numbers > texts or spoiled or (not texts and filled == usual > 1)):
            start = named[0 if reading.transpose else -1] if named else i  # turned, text is data
            break
        wide = filled > min(max(1, usual // 2), usual - 1)
        named += [i] if texts and wide and (filled == usual or cells[0][:1] != "#") else []
    if not numeric:  # a table of labels starts at its first row that is more than half full
        counts = ((sum(map(bool, cells)), cells[0][:1] == "#") for _, cells in sample)
        start = [n == usual or (2 * n > usual and not remark) for n, remark in counts].index(True)
    kept, known = sample[start:], set(reading.wanted or ())  # a model's names settle any doubt
    if start in named[1:] and not (known and known <= set(kept[0][1])):
        (above, upper), (number, lower) = sample[named[-2]], kept[0]
        words = list(filter(None, lower))
        proper = len(set(upper) - {""}) >= len(words) and not any(map(is_number, upper))
        repeats = len(set(words)) < len(words) and not any(map(is_number, words))
        partly = len(words) < len(set(upper) - {""}) and all(map(_UNIT.match, words))
        headed = proper or bool(known & set(upper))
        if all(word[0] in "([" for word in words) or ((repeats or partly) and headed):
            notes.append(f"Left out as units: row {number} ({', '.join(words[:5])}).")
            kept[0] = above, upper
        elif repeats:
            notes.append(f"Joined rows {above} and {number} into the columns' names.")
            groups: Iterable[str] = accumulate(upper + [""] * len(lower), lambda a, b: b or a)
            kept[0] = above, [c and f"{group} {c}" for group, c in zip(groups, lower, strict=False)]
        elif proper and above == number - 1 and not re.match("#|.*:", upper[0]):
            if reading.header:
                kept.insert(0, (above, upper))
            elif not known & set(words):
                flags = f"--skip-rows={above} for the lower, or --header=yes for the upper"
                raise InputError(f"Rows {above} and {number} could each be names. Use {flags}.")
    elif start in named and len(kept) > 2 and not reading.transpose:
        number, lower = kept[1]  # units, which only some of the columns have
        units = {j: cell for j, cell in enumerate(lower) if cell}
        if len(units) > 1 and set(units) <= set(numeric) and all(map(_UNIT.match, units.values())):
            notes.append(f"Left out as units: row {number} ({listed([*units.values()], 5)}).")
            del kept[1]
    if kept[0][0] > sample[0][0]:
        notes.append(f"Left out as a title: what stands above row {kept[0][0]}.")
    return kept


def _is_an_axis(rows: list[list[str]]) -> bool:
    """Whether the first row runs one way, as years or wavelengths do, and is unlike the rest."""
    plain = [[cell.replace(",", ".") for cell in row] for row in rows]
    values = parse(block_of(list(enumerate(plain)), len(rows[0])), "point").values
    first, rest = values[0], values[1:][np.isfinite(values[1:]).all(axis=1)]
    if len(rest) < 4 or abs(np.sign(np.diff(first)).sum()) != len(first) - 1:
        return False
    far = abs(first - rest.mean(0)) > 1.5 * np.ptp(rest, 0)
    whole = (first % 1 == 0) & ((rest % 1 != 0).mean(0) > 0.5) & (len(first) > 2)
    return bool((far | whole).all() or abs(first - 2000).max() < 100 < abs(rest - 2000).max())


def _has_header(lines: list[Line], reading: Reading, notes: list[str]) -> bool:
    number, cells = lines[0]
    columns = [j for j in _numeric_columns(lines[1:]) if j < len(cells)]
    texts = [cells[j] for j in columns if is_text(cells[j])]
    numbers = [j for j in columns if is_number(cells[j])]
    if texts and len(numbers) > len(texts):
        raise InputError(f"Row {number} holds both text ({texts[0]!r}) and numbers, {_WHICH}")
    counted = [cells[j] for j in columns if j or cells[0]]  # pandas puts nothing above its index
    if len(columns) > 2 and counted == [str(i) for i in range(len(counted))]:
        notes.append(f"Row {number} counts from 0, so it is taken as names; see --header.")
        return True
    rows = [[row[j] for j in numbers[:4096] if j < len(row)] for _, row in lines]
    if not texts and len(numbers) > 1 and _is_an_axis(rows):
        if reading.wanted or reading.prefix:  # unless it names a model's columns, it is an odd row
            return bool(set(reading.wanted or ()) & {cells[j] for j in numbers})
        raise InputError(f"Row {number} holds numbers in order, unlike the rest, {_WHICH}")
    if columns or any(map(is_number, cells)):
        return bool(texts)
    below = {pair for _, row in lines[1:] for pair in enumerate(row) if pair[1]}
    return 2 * len(below & set(enumerate(cells))) <= len(cells)  # labels recur, and names do not


def _named(
    header: list[str] | None, body: list[list[str]], turned: bool, notes: list[str]
) -> Sheet:
    """A sheet that has its names, and no chunks yet."""
    lengths = Counter(map(_extent, body))
    usual = lengths.most_common(1)[0][0]
    if header is None:  # empty cells at the end still count, where every row has room for them
        notes.append("There is no header (see --header), so the columns are column_1 and so on.")
        return Sheet(unnamed(max(usual, min(max(lengths), *map(len, body)))), notes=notes)
    given = [" ".join(cell.split()) for cell in header[: _extent(header)]]
    leading = [cells[0] for cells in body if _extent(cells) >= usual]
    whole = all(re.fullmatch(r"\d+([.,]0)?", cell) for cell in leading)
    row_names = (turned or len(set(leading)) == len(leading)) and all(map(is_text, leading))
    row_names |= whole and leading == sorted(set(leading), key=natural_order)
    if row_names and len(header) == len(given) == usual - 1:  # as R writes them
        notes.append("The header is one name short, so the first column is taken as row names.")
        given.insert(0, "")
    index = [j for j, n in enumerate(given) if re.match(r"Unnamed: 0\b", n) or not (j or n)]
    names = [name or fallback for name, fallback in zip(given, unnamed(len(given)), strict=True)]
    return Sheet(names, notes=notes, header=given, index_columns=index if whole else [])


def _sums_up(chunk: Chunk, i: int, rows: list[int]) -> bool:
    """Whether row `i` is the sum of the other `rows` or, if it has a name, their mean."""
    row, rest = chunk.values[i], np.ma.masked_invalid(chunk.values[[k for k in rows if k != i]])
    used = np.isfinite(row) & (rest.count(0) > 3) & (rest.std(0).filled(0) > 0)
    row, rest = row[used], rest[:, used]
    total, mean = ((abs(row - x) < 0.01 * rest.std(0)).all() for x in (rest.sum(0), rest.mean(0)))
    total = len(row) > 1 and total and (abs(row) > abs(rest).max(0)).any()
    return bool(total or (len(row) > 2 and mean and chunk.is_text[i].any()))


def _summaries(chunk: Chunk, names: list[str], ends: list[int]) -> Iterator[int]:
    """The rows that sum up the others. `ends` has 1 for the table's top, and -1 for its bottom."""
    numeric = ~np.isnan(chunk.values).all(axis=1)
    if not numeric.any():  # among labels, only a word that stands alone can be a summary
        lone = (chunk.is_text.sum(axis=1) == 1) & (chunk.is_text.shape[1] > 1)
        names = [name if alone else "" for name, alone in zip(names, lone, strict=True)]
    rows = [i for i, name in enumerate(names) if numeric[i] or _SUMMARY.fullmatch(name)]
    for step in ends:
        run = list(takewhile(bool, (_SUMMARY.fullmatch(names[i]) for i in rows[::step])))
        sure = [match[0] for match in run if match and match["sure"]]
        closing = step < 0 and "total" in "".join(sure).lower()  # subtotals may share its name
        if closing or any(names.count(name) == 1 for name in sure):  # not a class
            yield from rows[::step][: len(run)]
            rows = rows[::step][len(run) :][::step]
    if len(ends) == 2 and len(rows) > 4:  # the table is all here, so arithmetic can tell too
        yield from (i for i in (rows[0], rows[-1]) if _sums_up(chunk, i, rows))


def data_chunks(
    blocks: Iterable[Block], decimal: str | None, sheet: Sheet, *, summaries: bool
) -> Iterator[Chunk]:
    """Leaves out, and names, summaries at either end, remarks and blank rows.

    With `summaries`, those that lack no number stay, but for a last row named "Total".
    """
    left: dict[int, tuple[str, str]] = {}  # for a row's number, the reason and its first cell
    for count, (block, following) in enumerate(pairwise(chain(blocks, [Block(np.ones(0), [])]))):
        chunk, rows = parse(block, decimal), block.rows
        ends = [1] * (not count) + [-1] * (not following.columns)
        bare, keep = np.isnan(chunk.values).all(axis=1), np.ones(len(rows), bool)
        if (odd := bare | (np.minimum(rows - rows[0], rows[-1] - rows) < 50 * bool(ends))).any():
            names = np.full(len(rows), "", object)  # each one's first cell
            for column in block.columns:
                if all(known := names[odd]):
                    break
                if column.null_count < len(rows):
                    cells = Block(rows, [column]).only(odd).text(0, [""])
                    names[odd] = np.where(known == "", np.array(cells, object), known)
            numeric = np.isfinite(chunk.values).sum(axis=0) > chunk.is_text.sum(axis=0)
            for i in _summaries(chunk, list(names), ends) if ends else ():
                total = bare[i + 1 :].all() and _TOTAL.fullmatch(names[i])
                if not summaries or total or bare[i] or np.isnan(chunk.values[i, numeric]).any():
                    keep[i], left[rows[i]] = False, ("a summary", names[i])
            words = chunk.is_text.sum(axis=1)
            data = bare.all() & (words > 1) & (words >= np.median(words))  # in a table of labels
            for i in np.flatnonzero(bare & keep & ~data).tolist():
                lone = words[i] == 1 < len(numeric) and is_text(names[i])
                apart = lone and (rows[i] - 1 in left or chunk.is_text[i, numeric].any())
                if apart or not names[i] or _REMARK.match(names[i]):
                    keep[i], left[rows[i]] = False, ("a remark" if names[i] else "blank", names[i])
            chunk = chunk if keep.all() else parse(block.only(keep), decimal)
        yield from [chunk] if len(chunk.rows) else []
    for reason in ("a summary", "a remark", "blank"):
        found = sorted((row, name) for row, (why, name) in left.items() if why == reason)
        sheet.left_out(reason, [f"row {row}" + f" ({n[:30]!r})" * bool(n) for row, n in found])


def sheet_of(lines: Iterable[Line], blocks: Blocks, reading: Reading, notes: list[str]) -> Sheet:
    """The table that starts in `lines`. Its first rows decide its layout and its decimal mark."""
    filled = (line for line in lines if line[0] > reading.skip_rows and any(line[1]))
    if not (sample := list(islice(filled, 16))):
        raise InputError("The file has no rows.")
    sample += islice(filled, min(34, 200_000 // len(sample[-1][1])))
    sample += islice(filled, min(150, 20_000 // len(sample[-1][1])))
    kept = _below_titles(sample, reading, notes)
    header = reading.header == "yes" if reading.header else _has_header(kept, reading, notes)
    if not (body := kept[header:]):
        raise InputError("The file has no rows below its header.")
    rows = [cells for _, cells in body]
    sheet = _named(kept[0][1] if header else None, rows, reading.transpose, notes)
    form = Form(body[0][0], len(sheet.names))
    numeric = {j for j in _numeric_columns(body) if j < form.width}
    if not reading.transpose:
        numeric -= set(map(Sheet(sheet.names).locate, reading.drop_columns))
    if not (decimal := reading.decimal) and numeric:
        decimal = detect_decimal(next(blocks(form)), sorted(numeric), reading.separator, notes)

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        found = blocks(form._replace(floats=sorted(numeric.difference(spelled)), decimal=decimal))
        return data_chunks(found, decimal, sheet, summaries=reading.summaries)

    sheet.chunks, sheet.separator, sheet.decimal = chunks, reading.separator, decimal
    return sheet
