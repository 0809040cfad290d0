"""The table of file formats: it decides which can be read and written.

To add Feather, for example, write `formats/feather.py`:

    def open_feather(path: Path, settings: ReadSettings) -> Table:
        stored = pyarrow.feather.read_table(path)
        return Table.from_arrow(stored.schema, stored.to_batches)

    def write_feather(path: Path, output: Output) -> None:
        pyarrow.feather.write_feather(pyarrow.concat_tables(output.arrow_tables()), path)

Then add `Reader(feather.open_feather, suffixes=(".feather",))` to `READERS`, and
`".feather": feather.write_feather` to `WRITERS`. Archives, the reading flags, categories, missing
values and `impute` then work with it.

No other code has to change. The commands' help names only a few common formats, and the error for
an output's unknown suffix lists `WRITERS`. Users find the readers in docs/files.md, and the writers
in docs/applying.md, so name the format there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfnpca._io.dataset import Data
from tfnpca._io.formats import arff, delimited, numpy_files, parquet, sparse, workbook
from tfnpca._io.output import Output
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table


@dataclass(frozen=True)
class Reader:
    """How to recognise a format, and how to open it. Any one of the three signs is enough.

    Attributes:
        open: Returns a `Table` or, for what is not a dense table, the finished `Data`. It raises
            `InputError` for a damaged file.
        suffixes: In lower case, with the dot.
        magic: The bytes that such a file starts with, whatever it is called.
        recognizes: A test of the file, for a format that neither of those identifies.
        transposes: Whether `open` applies `--transpose` itself. If not, that is done for it.
    """

    open: Callable[[Path, ReadSettings], Table | Data]
    suffixes: tuple[str, ...] = ()
    magic: bytes = b""
    recognizes: Callable[[Path], bool] | None = None
    transposes: bool = False

    def reads(self, path: Path) -> bool:
        if path.suffix.lower() in self.suffixes:
            return True
        if self.magic and starts_with(path, self.magic):
            return True
        return self.recognizes is not None and self.recognizes(path)


# The first that matches is used. A file that matches none is taken for delimited text.
READERS = (
    Reader(sparse.open_matrix_market, suffixes=(".mtx",), magic=b"%%MatrixMarket", transposes=True),
    Reader(sparse.open_sparse_npz, recognizes=sparse.is_sparse_npz, transposes=True),
    Reader(numpy_files.open_numpy, suffixes=(".npy", ".npz"), transposes=True),
    Reader(parquet.open_parquet, suffixes=parquet.SUFFIXES, magic=b"PAR1"),
    Reader(workbook.refuse_xls, magic=b"\xd0\xcf\x11\xe0"),
    Reader(workbook.open_workbook, suffixes=(".xlsx", ".xlsm"), magic=b"PK\x03\x04"),
    Reader(arff.open_arff, suffixes=(".arff",)),
)

WRITERS: dict[str, Callable[[Path, Output], None]] = {
    ".csv": delimited.write_csv,
    ".tsv": delimited.write_tsv,
    ".txt": delimited.write_spaced,
    ".npy": numpy_files.write_npy,
    ".npz": numpy_files.write_npz,
    ".parquet": parquet.write_parquet,
    ".xlsx": workbook.write_workbook,
}


def find_reader(path: Path) -> Reader:
    for reader in READERS:
        if reader.reads(path):
            return reader
    return Reader(delimited.open_delimited)


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic
