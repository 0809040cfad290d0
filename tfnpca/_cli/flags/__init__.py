"""Each command's flags, and the checks that need no data. `--help` imports nothing else."""
