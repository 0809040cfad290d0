"""A Parquet file, or a folder of them. Subfolders such as `year=2024` add columns of text."""

from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfnpca._core.errors import InputError
from tfnpca._core.names import plain
from tfnpca._core.rows import chunk_rows
from tfnpca._io.table import Chunk, Table

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
_STRINGS = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)


def _chunk(columns: list[pa.Array], start: int) -> Chunk:
    values = np.full((len(columns), len(columns[0])), np.nan)
    is_text = np.zeros(values.shape, bool)
    for j, column in enumerate(columns):
        if any(test(column.type) for test in _NUMERIC):
            values[j] = column.cast(pa.float64(), safe=False).to_numpy(False)
        else:
            is_text[j] = column.is_valid()

    def text(j: int) -> list[str]:
        try:
            return list(map(plain, columns[j].to_pylist()))
        except ValueError:  # without pandas, Python's times cannot hold nanoseconds
            return list(map(plain, columns[j].cast(pa.string()).to_pylist()))

    return Chunk(np.arange(values.shape[1]) + start, values.T, is_text.T, text, columns.__getitem__)


def open_parquet(root: Path, paths: list[Path]) -> Table:
    def keys(path: Path) -> dict[str, str]:
        pairs = (part.partition("=") for part in path.relative_to(root).parts[:-1])
        found = {name: unquote(value) for name, mark, value in pairs if mark}
        return {name: value for name, value in found.items() if name not in schema.names}

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        start, size = 1, chunk_rows(len(names))
        for path in paths:
            file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
            if [*file.schema_arrow.names, *keys(path)] != names:
                raise InputError(f"{path} and {paths[0]} differ in their columns.")
            cells = ["" if v == "__HIVE_DEFAULT_PARTITION__" else v for v in keys(path).values()]
            for group in range(file.num_row_groups):  # or the reader would buffer them all
                for batch in file.iter_batches(size, [group], use_threads=False):
                    yield _chunk(batch.columns + [pa.repeat(c, len(batch)) for c in cells], start)
                    start += len(batch)

    schema = pq.read_schema(paths[0])
    names = [*schema.names, *keys(paths[0])]
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [names.index(name) for name in index if name in names]
    declared = {  # what strings hold shows only in their cells
        j: pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)
        for j, kind in enumerate(schema.types)
        if not any(test(kind) for test in _STRINGS)
    }
    return Table(names, chunks, header=names, index_columns=index, declared=declared, schema=schema)
