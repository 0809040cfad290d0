"""`python -m evaluation.reproduce`, which is `tfnpca reproduce`."""

from functools import partial

from tfnpca._cli import main as commands

main = partial(commands.main, only="reproduce", prog="python -m evaluation.reproduce")

if __name__ == "__main__":
    raise SystemExit(main())
