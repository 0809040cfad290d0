"""`python -m training.train`, which is `tfnpca train`."""

from functools import partial

from tfnpca._cli import main as commands

main = partial(commands.main, only="train", prog="python -m training.train")

if __name__ == "__main__":
    raise SystemExit(main())
