"""The sections that explain one model to someone who came with data, and not with a method."""

import numpy as np

from tfnpca._evaluation import story_charts as charts
from tfnpca._evaluation.charts import image_grid
from tfnpca._evaluation.page import Picture, Section, Table
from tfnpca._evaluation.shown import Shown
from tfnpca._names import plain

_CLEAR = 0.4  # a loading, or a difference in standard deviations, that is worth a mention
_BLAMED = 4.0  # as much as two standard deviations


def story(shown: Shown) -> list[Section]:
    table = len(shown.model.shape) == 1
    sections = [_opening(shown), *([_meaning(shown)] if table else [])]
    if len(shown.gain.ks) > 1:
        caption = f"The squared error with k components, measured on {shown.gain.rows}."
        chart = Picture.of(charts.unexplained(shown.gain), caption)
        sections.append(Section("How many components you need", items=[chart]))
    return sections + ([_odd(shown)] if len(shown.oddest) else [])


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def _gained(shown: Shown) -> str:
    gain, n = shown.gain, shown.model.frame.features
    k = shown.named if shown.named and shown.named < n else min(2, n - 1)
    if k not in gain.ks or not k or not gain.linear_errors[0]:
        return "No rows were held out, or there is one column, so there is nothing to compare."
    ours, linear = (
        e[gain.ks.index(k)] / gain.linear_errors[0] for e in (gain.errors, gain.linear_errors)
    )
    start = f"With {k} component{'s' * (k > 1)}, the model leaves {_percent(ours)} of the variation"
    if shown.model.linear:
        return f"{start} unexplained, on {gain.rows}. It is linear PCA, so it gains nothing."
    change = 1 - ours / max(linear, 1e-300)
    return (
        f"{start} unexplained, where linear PCA leaves {_percent(linear)}: that is "
        f"{abs(change):.0%} {'less' if change >= 0 else 'more'} error, on {gain.rows}."
    )


def _opening(shown: Shown) -> Section:
    caption = "The rows, or a few thousand of them, in the first two components"
    if (colours := shown.colours) and (colours.groups or colours.values is not None):
        unseen = ", which training never saw" * (colours.name not in shown.names)
        caption += f", coloured by {colours.name}{unseen}"
    table = len(shown.model.shape) == 1
    caption += "." + " The oddest rows are ringed." * (table and bool(len(shown.oddest)))
    section = Section("What was gained", _gained(shown), [Picture.of(charts.maps(shown), caption)])
    if table and colours and len(colours.groups) > 1:
        section.items.append(_groups(shown))
    elif not table and shown.count > 1:
        rows = {" " * i: row for i, row in enumerate(charts.decoded_map(shown))}
        caption = "Each picture is decoded from the two components of its place on the model's map."
        section.items.append(Picture.of(image_grid({"": rows}, shown.x), caption))
    return section


def _number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _groups(shown: Shown) -> Table:
    assert shown.colours
    colours, x, rows = shown.colours, np.ma.masked_invalid(shown.features), []
    own = np.array(shown.names)[shown.columns.source] == colours.name
    for i, label in enumerate(colours.groups):
        inside = colours.index == i
        if not inside.any():
            continue
        here, others = (x[side].mean(axis=0) for side in (inside, ~inside & (colours.index >= 0)))
        sizes = np.where(own, 0, np.ma.filled(np.abs(here - others) / x.std(axis=0), 0))
        traits = []
        for j in (j for j in np.argsort(-sizes, kind="stable")[:3] if sizes[j] > _CLEAR):
            name, pair = shown.feature_names[j], (here[j], others[j])
            if shown.columns.is_indicator[j]:
                traits.append("{} in {:.0%}, against {:.0%}".format(name, *pair))
            else:
                way = "high" if pair[0] > pair[1] else "low"
                traits.append(f"{name} is {way}: {_number(pair[0])}, against {_number(pair[1])}")
        rows.append([label, f"{inside.sum():,}", "; ".join(traits) or "no single column"])
    caption = "What sets each group apart: its means, against those of the other rows."
    return Table(caption, [colours.name, "Rows", "Differs most in"], rows, prose=True)


def _meaning(shown: Shown) -> Section:
    def strongest(values: np.ndarray) -> str:
        found = [j for j in np.argsort(-values, kind="stable")[:4] if values[j] > _CLEAR]
        return ", ".join(shown.feature_names[j] for j in found) or "–"

    rows = [[str(i), strongest(row), strongest(-row)] for i, row in enumerate(shown.loadings, 1)]
    header = ["Component", "Rises with", "Falls with"]
    loadings = (
        "Loadings: by how many standard deviations a column changes, on average, when a component "
        "rises by one. They are close to correlations. At most the 24 strongest columns are shown."
    )
    trends = (
        "The columns that change most along each component. The line is their running mean; "
        "where it bends, a single loading tells only part of the story."
    )
    items: list[Picture | Table] = [Table("The clearest loadings.", header, rows, prose=True)]
    items += [
        Picture.of(charts.loadings(shown), loadings),
        Picture.of(charts.trends(shown), trends),
    ]
    return Section("What the components mean", items=items)


def _reasons(shown: Shown, x: np.ndarray, expected: np.ndarray, blame: np.ndarray) -> str:
    labels = {one.column: [*one.labels, "an unseen label"] for one in shown.columns.labelled}

    def cell(j: int, value: float) -> str:
        return plain(labels[j][int(value)]) if j in labels else _number(value)

    worst = [j for j in np.argsort(-blame, kind="stable")[:2] if blame[j] > _BLAMED]
    reasons = (
        f"{shown.names[j]} is {cell(j, x[j])}, where {cell(j, expected[j])} was expected"
        for j in worst
    )
    return "; ".join(reasons) or "no single cell: the row as a whole is rare"


def _odd(shown: Shown) -> Section:
    assert shown.p_values is not None
    p, rows, colours = shown.p_values, shown.oddest, shown.colours
    text = (
        f"A p-value of 0.01 means that 1 ordinary row in 100 is as unlikely. Of these {len(p):,} "
        f"rows, that level flags {np.sum(p < 0.01):,}, where chance gives about "
        f"{len(p) / 100:,.0f} among new rows. Fitted rows are judged by each other, so about that "
        "many of them are flagged at most, however many are odd."
    )
    if len(shown.model.shape) == 3:
        grid = image_grid({"": {"": shown.x[rows]}}, shown.x)
        return Section("The oddest images", text, [Picture.of(grid, "The least likely, first.")])
    grouped = colours and colours.groups
    lines = [
        [
            str(shown.row_names[row]),
            *([[*grouped, ""][colours.index[row]]] if colours and grouped else []),
            f"{p[row]:.2g}" if p[row] >= 1e-4 else "< 0.0001",
            _reasons(shown, shown.x[row], expected, blame),
        ]
        for row, expected, blame in zip(rows, *shown.blamed, strict=True)
    ]
    header = ["Row", *([colours.name] if colours and grouped else []), "p", "Why"]
    caption = (
        f"{shown.numbering} An expected value comes from the rest of its row, so if two cells "
        "are named, mending either may be enough."
    )
    return Section("The oddest rows", text, [Table(caption, header, lines, prose=True)])
