"""Reads users' files, and writes the commands' results.

Reading
-------

`files.read_data(path, settings)` takes these steps. Whatever a step leaves out or assumes goes in
a list of notes for the user. Where a file is ambiguous, an `InputError` names the flag to use.

1. Unpack the file if it is an archive, and look its format up (`files`, `registry`).
2. Open it as a `Table`, which has column names and yields its rows in chunks (`formats`, `table`).
   Delimited text and workbooks do not say where their table starts, or which rows are data, so
   `parsing` works that out. Images and sparse matrices are not tables, and skip to step 7.
3. Apply `--drop-rows`, `--na-values` and `--transpose` (`filters`, `transposed`).
4. Select the columns that the user or the model asks for (`selection`).
5. Copy them to a matrix on disk in one pass, with each category as an integer code (`scan`).
6. Keep the columns that are features, check their cells, and deal with missing values
   (`matrix`, whose `read_table` lists steps 4 to 6).
7. Return `Data`: the values, with their names, labels and notes (`dataset`).

To train or evaluate, `sources` adds a test split, which makes a `Dataset`. It also finds data sets
by name, in idx files (`idx`) or in TensorFlow Datasets (`tfds_source`).

Writing
-------

A writer is given an `Output`, which offers its rows as text, Python objects, Arrow or NumPy.
There are two: a model's `ModelOutput` (`output`), and the input table with its missing values
imputed (`imputed`). `writers` picks the writer by the path's suffix, and replaces the file
atomically.

Adding a file format
--------------------

Write one module in `formats`, and add its reader or its writer to `registry`, which has an example.
That is the only list of formats in the code.
"""
