"""`python -m evaluation.evaluate`, which is `tfnpca evaluate`."""

from functools import partial

from tfnpca._cli import main as commands

main = partial(commands.main, only="evaluate", prog="python -m evaluation.evaluate")

if __name__ == "__main__":
    raise SystemExit(main())
