"""Tables that have a row for each feature, or very long rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

COUNTS = np.array([[0, 5, 0, 1], [2, 0, 0, 0], [0, 0, 7, 1]])
GENES = pd.DataFrame(COUNTS.T, ["TP53", "MAX", "TP53", "TP53.1"], ["s1", "s2", "s3"])


@pytest.mark.parametrize("name", ["t.csv", "r.txt", "t.parquet", "t.xlsx", "last.csv"])
def test_genes_as_rows(table_file, name):
    frame = GENES.assign(about="a gene")
    forms = {"t.csv": frame.to_csv(), "r.txt": frame.to_csv(sep="\t")[1:], "t.parquet": frame}
    forms["last.csv"] = GENES.assign(symbol=GENES.index).to_csv(index=False)
    path = table_file(forms.get(name, frame.reset_index()), name)
    data = read_data(path, ReadSettings(transpose=True, keep_columns=["sample"]))
    assert data.columns == ["TP53", "MAX", "TP53.2", "TP53.1"]
    assert (data.values.tolist(), data.carried) == (COUNTS.tolist(), {"sample": list(GENES)})
    data = read_data(path, ReadSettings(transpose=True, drop_columns=["s2", "MAX"]))
    assert data.values.tolist() == [[0, 0, 1], [0, 7, 1]]


@pytest.mark.parametrize("mark", ",\t ")
def test_a_line_longer_than_the_csv_modules_limit(table_file, mark):
    values = np.random.default_rng(0).normal(size=(3, 500))
    frame = pd.DataFrame(values).add_prefix("g" * 270)
    assert_array_equal(
        read_data(table_file(frame.to_csv(sep=mark, index=False)), ReadSettings()).values, values
    )
