"""The fit that keeps neighbours together, for tables and images."""

from tfnpca._recipes.request import Request
from tfnpca._recipes.tables import Tables


def map_plan(request: Request, shape: tuple[int, ...], rows: int) -> Tables:
    raise NotImplementedError
