"""Matrix Market files and SciPy's sparse `.npz`."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.settings import ReadSettings

NAN = np.nan
AUTO = ReadSettings(categorical="auto", missing="impute")


COUNTS = np.array([[0, 5, 0, 1], [2, 0, 0, 0], [0, 0, 7, 1]])


@pytest.mark.parametrize("name", ["t.mtx", "t.mtx.gz", "t.npz"])
def test_sparse_files_stay_sparse(tmp_path, name):
    mmwrite(tmp_path / "t.mtx", sparse.coo_array(COUNTS))
    (tmp_path / "t.mtx.gz").write_bytes(gzip.compress((tmp_path / "t.mtx").read_bytes()))
    sparse.save_npz(tmp_path / "t.npz", sparse.csc_matrix(COUNTS))
    data = read_data(tmp_path / name, ReadSettings("-1", ["1"]))
    assert isinstance(data.values, sparse.csr_array) and data.labels.tolist() == [1, 0, 1]
    assert_array_equal(data.values.toarray(), COUNTS[:, 1:3])
    turned = read_data(tmp_path / name, ReadSettings(transpose=True, wanted=list("abc")))
    assert_array_equal(turned.values.toarray(), COUNTS.T)
    with pytest.raises(InputError, match="sparse"):
        write_imputed(tmp_path / name, ReadSettings(), data, [], {}, tmp_path / "o.csv")


def test_a_stored_nan_is_a_missing_cell(tmp_path):
    sparse.save_npz(path := tmp_path / "t.npz", sparse.csr_array([[0, 0], [1, NAN], [0, 6]]))
    results = {"impute": [[0, 0], [1, NAN], [0, 6]], "mean": [[0, 0], [1, 3], [0, 6]]}
    for missing, expected in (results | {"drop": [[0, 0], [0, 6]]}).items():
        assert_array_equal(
            read_data(path, ReadSettings(missing=missing)).values.toarray(), expected
        )
    with pytest.raises(InputError, match=r"Row 2, column column_2: .*--missing=impute"):
        read_data(path, ReadSettings())
    sparse.save_npz(path, sparse.csr_array([[0, 0], [np.inf, 1]]))
    with pytest.raises(InputError, match="Row 2, column column_1: the cell is not finite"):
        read_data(path, AUTO)


def test_dense_and_damaged_matrix_files(tmp_path):
    mmwrite(path := tmp_path / "t.mtx", COUNTS)
    assert_array_equal(read_data(path, ReadSettings(transpose=True)).values, COUNTS.T)
    head = "%%MatrixMarket matrix coordinate real general\n"
    for text, message in [
        (head + "2 2 3\n1 1 5\n", "not a whole Matrix Market"),
        (head + "2 2 1\n3 1 5\n", "not a whole Matrix Market"),
        (head + "2 900000000 1\n1 1 5\n", "limit"),
        ("a,b\n1,2\n", "not a whole Matrix Market"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_data(path, ReadSettings())
    np.savez(tmp_path / "t.npz", format="csr", shape=[1, 2], data=[1], indices=[9], indptr=[0, 1])
    with pytest.raises(InputError, match="not a whole sparse"):
        read_data(tmp_path / "t.npz", ReadSettings())
