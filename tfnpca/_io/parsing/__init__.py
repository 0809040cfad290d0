"""Finds a table among untyped cells, as delimited text and workbooks have them.

A text file is first made into rows of cells:

1. `lines` decodes it, and reads whole lines.
2. `separator` guesses what stands between the cells.
3. `splitting` splits the lines at it.

Then `layout.find_table` takes the rows of either format. From the first few hundred:

4. `row_types` learns what a row of data looks like.
5. `titles` finds where the table starts, `header` whether it has names, and `column_names` which.
6. `decimal_mark` tells `1.5` from `1,5`.

And on each pass over the table:

7. `blocks` parses many rows at a time, with the patterns in `numbers`.
8. `body` leaves out remarks and totals, which `summaries` finds.
"""
