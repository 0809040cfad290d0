"""A file that is too large, or claims to be, is refused before it takes memory."""

import gzip
import io
import re
import zipfile

import numpy as np
import pytest
from helpers import finish, start


def oversized(folder):
    (folder / "wide.csv").write_text(("1.5," * 299_999 + "2\n") * 5)
    with gzip.open(folder / "line.csv.gz", "wb", compresslevel=1) as file:
        file.writelines([b"1," * 500_000] * 40)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**4)}
    )
    with zipfile.ZipFile(folder / "dense.npz", "w") as archive:
        archive.writestr("x.npy", claim.getvalue())
    np.savez(folder / "sparse.npz", format="coo", shape=[10**11, 5], data=[1], row=[0], col=[0])
    head = "%%MatrixMarket matrix coordinate real general\n"
    (folder / "rows.mtx").write_text(f"{head}{10**11} 5 1\n1 1 5\n")
    (folder / "values.mtx").write_text(f"{head}5 5 {10**11}\n1 1 5\n")
    (folder / "dense.mtx").write_text("%%MatrixMarket matrix array real general\n99999 99999\n1\n")


@pytest.mark.slow
def test_oversized_files_are_refused_in_one_line_without_tensorflow(tmp_path):
    oversized(tmp_path)
    script = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from tfnpca.__main__ import main
for name in os.listdir():
    assert main(["train", name]) == 1
assert "tensorflow" not in sys.modules
"""
    lines = finish(start("-c", script, cwd=tmp_path))[1].splitlines()
    assert len(lines) == 7 and all(re.match("error: .*(limit|claims)", line) for line in lines)
