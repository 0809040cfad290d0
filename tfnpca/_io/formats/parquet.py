"""Reads and writes Parquet. A folder of such files is read as one table."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from tfnpca._core.errors import InputError
from tfnpca._core.rows import chunk_rows
from tfnpca._io.output import Output
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table

SUFFIXES = (".parquet", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # in a folder's name, for a missing value
_BUFFER_SIZE = 2**16  # bytes of each column that are read at a time


def open_parquet(path: Path, settings: ReadSettings) -> Table:
    return open_partitions(path, [path])


def is_partition(name: str) -> bool:
    """For a file's path within a folder. A leading underscore marks metadata, and not data."""
    is_metadata = any(part.startswith("_") for part in name.split("/"))
    return name.lower().endswith(SUFFIXES) and not is_metadata


def open_partitions(root: Path, paths: list[Path]) -> Table:
    """The rows of all the files. Subfolders of `root` such as `year=2024` add columns of text."""
    schema = pq.read_schema(paths[0])
    stored_names = schema.names
    for name in _folder_columns(root, paths[0], stored_names):
        schema = schema.append(pa.field(name, pa.string()))
    names = schema.names

    def batches() -> Iterator[pa.RecordBatch]:
        for path in paths:
            file = pq.ParquetFile(path, buffer_size=_BUFFER_SIZE, pre_buffer=False)
            folder_columns = _folder_columns(root, path, stored_names)
            if [*file.schema_arrow.names, *folder_columns] != names:
                raise InputError(f"{path} and {paths[0]} differ in their columns.")
            for batch in _read_batches(file, chunk_rows(len(names))):
                for name, value in folder_columns.items():
                    batch = batch.append_column(name, pa.repeat(value, len(batch)))
                yield batch

    return Table.from_arrow(schema, batches)


def _folder_columns(root: Path, path: Path, stored_names: list[str]) -> dict[str, str]:
    """The value of each column that the folders above `path` give, and the file does not."""
    columns = {}
    for folder in path.relative_to(root).parts[:-1]:
        name, equals, quoted = folder.partition("=")
        if equals and name not in stored_names:
            value = unquote(quoted)
            columns[name] = "" if value == _NULL_PARTITION else value
    return columns


def _read_batches(file: pq.ParquetFile, size: int) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):  # one at a time, or Arrow would buffer them all
        yield from file.iter_batches(size, [group], use_threads=False)


def write_parquet(path: Path, output: Output) -> None:
    tables = output.arrow_tables()
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
