"""Named data sets, readers of files, and preprocessing."""
