"""`python -m tfnpca`."""

from tfnpca._cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(prog="python -m tfnpca"))
