"""The `tfnpca` command. It may change the whole process, so the library never imports it.

`main` has the table of commands. Each command has two halves: its `flags`, which are quick to
import, and its job in `jobs`, which is imported only when the command is run.
"""
