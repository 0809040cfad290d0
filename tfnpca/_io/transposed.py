"""Turns a table that has its features as rows, as gene counts do."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import chunk_rows, spool
from tfnpca._io.table import Chunk, Table

SAMPLE = "sample"  # the column that the file's header becomes
_NAMING = re.compile(r"(?i)(gene|probe|feature|entrez|wave(length|number))s?[ _.]?(id)?|id|name")
_TOTAL = re.compile(r"(?i)(grand )?total|sum|mean|average")


def _distinct(names: list[str], notes: list[str]) -> list[str]:
    """A repeated name gains `.1`, `.2` and so on, as in R and pandas."""
    taken, seen, result, renamed = set(names), Counter[str](), [], []
    for name in names:
        new = name
        while seen[name] and new in taken:
            new = f"{name}.{seen[name]}"
            seen[name] += new in taken
        seen[name] += 1
        taken.add(new)
        result.append(new)
        renamed += [new] * (new != name)
    if renamed:
        notes.append(f"Numbered the features whose names repeat: {listed(renamed)}.")
    return result


def transposed(sheet: Table, dropped: Collection[str]) -> Table:
    """One pass, to a temporary file. `dropped` may name samples, in the file's header."""
    lead, first = (sheet.index_columns or [0])[0], list[str]()
    words: dict[int, dict[int, str]] = defaultdict(dict)  # by the file's column, then its row
    numbers = np.zeros(len(sheet.names), int)

    def parts() -> Iterator[np.ndarray]:
        for chunk in sheet.chunks([lead]):
            for j in np.flatnonzero(chunk.is_text.any(axis=0)).tolist():
                cells, rows = chunk.text(j), np.flatnonzero(chunk.is_text[:, j]).tolist()
                words[j].update({len(first) + i: cells[i] for i in rows})
            first.extend(chunk.text(lead))
            numbers[:] += (~np.isnan(chunk.values)).sum(axis=0)
            yield chunk.values

    matrix, notes = spool(parts()), sheet.notes
    texts = {j for j, cells in words.items() if len(cells) > numbers[j]}
    named = lead in (*texts, *sheet.index_columns) or bool(_NAMING.fullmatch(sheet.names[lead]))
    if not named and texts:
        lead, named = min(texts), True
        first = [words[lead].get(i) or plain(cell) for i, cell in enumerate(matrix[:, lead])]
    if not named:
        advice = "If the first column names them, call it `id`."
        notes.append(f"The features have no names, so they are column_1 and so on. {advice}")
    gone = set(dropped) & set(sheet.header or ())
    rest = [j for j in range(len(sheet.names)) if j != lead or not named]
    rest = [j for j in rest if sheet.names[j] not in gone]
    reasons = {  # where no column is mostly numbers, the features are labels
        "text about the features": texts if set(rest) - texts else set(),
        "a summary": {j for j in rest[-1:] if _TOTAL.fullmatch(sheet.names[j])},
        "empty": {j for j in rest if not numbers[j] and j not in words},
    }
    for reason, found in reasons.items():
        sheet.left_out(reason, [sheet.names[j] for j in rest if j in found])
        rest = [j for j in rest if j not in found]
    if not rest:
        raise InputError("With --transpose, no column is left to be a sample.")
    extra, fallback = int(bool(sheet.header)), unnamed(len(first))
    given = (" ".join(name.split()) if named else "" for name in first)
    features = [name or other for name, other in zip(given, fallback, strict=True)]
    names = _distinct([SAMPLE] * extra + features, notes)

    def chunk(start: int) -> Chunk:
        samples = rest[start : start + size]
        values = np.full((len(samples), len(names)), np.nan)
        values[:, extra:] = matrix[:, samples].T
        is_text = np.zeros(values.shape, bool)
        is_text[:, :extra] = True
        for i, j in enumerate(samples):
            is_text[i, [extra + row for row in words.get(j, ())]] = True

        def stored(k: int) -> list[Any]:
            if k < extra:
                return [sheet.names[j] for j in samples]
            cells = (None if value != value else value for value in values[:, k].tolist())
            pairs = zip(samples, cells, strict=True)
            return [words.get(j, {}).get(k - extra, cell) for j, cell in pairs]

        rows = np.array(samples) + 1  # an error's "row" is the sample's column in the file
        return Chunk(rows, values, is_text, lambda k: list(map(plain, stored(k))), stored)

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        return map(chunk, range(0, len(rest), size))

    size = chunk_rows(len(names))
    header = names if named else None
    return Table(names, chunks, notes, header, index_columns=range(extra), gone=gone)
