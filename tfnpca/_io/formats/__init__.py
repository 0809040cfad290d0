"""One module for each file format, with its reader and, if it is written too, its writer.

`tfnpca._io.registry` lists them, and says how to add one.
"""
