"""Takes a table as it comes. The recipes see only numbers, and no gaps."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfnpca._errors import DataWarning, InputError
from tfnpca._fitting.run import Run
from tfnpca._model.columns import Columns
from tfnpca._model.model import Model
from tfnpca._names import listed
from tfnpca._recipes.base import Fit, Plan
from tfnpca._recipes.choice import choose_plan
from tfnpca._recipes.gaps import completed
from tfnpca._recipes.request import Request
from tfnpca._rows import Rows, spool

_SAMPLES, _ROUNDS = 4000, 60  # that set how often each label is drawn


def mixed_plan(request: Request, rows: Rows, columns: Columns | None, flow: object = None) -> Plan:
    """Beside labels, which have no units, the numbers are always standardised."""
    if columns is None or not columns.labelled:
        return choose_plan(request, rows.shape, len(rows), flow)
    return choose_plan(replace(request, standardize=True), columns.source.shape, len(rows), flow)


def fit_mixed(plan: Plan, rows: Rows, columns: Columns | None, run: Run) -> Fit:
    if columns is None:
        return plan.fit(rows, run)
    rows, gappy = _observed(rows, run.columns)
    run = replace(run, gaps=columns.gaps)
    if columns.labelled:
        expanded = spool(columns.expand(np, x) for x in Rows.of(rows.array).chunks())
        rows = replace(rows, array=expanded, indicators=columns.is_indicator)
        run = replace(run, columns=columns.feature_names(run.columns))
    fit = plan.fit(completed(rows, columns, plan) if gappy else rows, run)
    model, linear = (replace(m, columns=_with_shares(columns, m, rows)) for m in fit[:2])
    return fit._replace(model=model, linear=linear)


def _observed(rows: Rows, names: Sequence[str] | None) -> tuple[Rows, bool]:
    """The rows in which something is known, and whether they have any gap."""
    known, counts = np.zeros(rows.shape, bool), []
    for x in rows.chunks():
        known |= (seen := ~np.isnan(x)).any(axis=0)
        counts.append(seen.sum(axis=1))
    if not known.all():
        empty = [repr(names[j]) if names else j + 1 for j in np.flatnonzero(~known).tolist()]
        raise InputError(
            f"No cell of these columns is known in the rows to fit, so nothing can fill them: "
            f"{listed(empty)}. Leave them out."
        )
    cells = np.concatenate(counts)
    if not cells.all():
        message = "No cell of these rows is known, so the fit leaves them out"
        found = listed(rows.index[cells == 0] + 1)
        warnings.warn(f"{message}: {found}. Rows count from 1.", DataWarning, stacklevel=2)
    if np.count_nonzero(cells) < 2:
        raise InputError("Fitting needs at least 2 rows in which a cell is known.")
    return rows.subset(cells > 0), bool((cells[cells > 0] < len(known)).any())


def _with_shares(columns: Columns, model: Model, rows: Rows) -> Columns:
    """Sets each column's `offsets`: the largest indicator alone would favour common labels."""
    if not columns.labelled:
        return columns
    count = min(_SAMPLES, 2**23 // len(columns.source))
    drawn, labelled = np.concatenate(list(model.samples(count, seed=0))), []
    totals = sum(np.nansum(x, axis=0) for x in rows.chunks())
    for one in columns.labelled:
        x, wanted = drawn[:, columns.span(one)], np.asarray(totals)[columns.span(one)]
        offsets = np.zeros(one.indicators)
        for rate in np.geomspace(0.3, 0.01, _ROUNDS):
            found = np.bincount((x + offsets).argmax(axis=1), minlength=one.indicators)
            offsets += rate * np.tanh(np.log((wanted / wanted.sum() * count + 1) / (found + 1)))
        labelled.append(replace(one, offsets=tuple(offsets.tolist())))
    return replace(columns, labelled=tuple(labelled))
