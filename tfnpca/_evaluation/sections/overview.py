"""What the data is, what the model gained on linear PCA, and how many components it needs."""

from tfnpca import plot
from tfnpca._evaluation.charts import panels
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Picture, Section
from tfnpca.plot._scree import ErrorCurve
from tfnpca.plot._text import counted, percent

_NO_ERROR = 1e-9  # a smaller share of the variation is rounding, and has no ratio


def summary(content: Content) -> Section:
    return Section("Summary", _data(content), [_gain(content)])


def _data(content: Content) -> str:
    analysis = content.analysis
    rows = counted(len(analysis.rows), content.noun)
    if not analysis.is_table:
        size = "×".join(map(str, analysis.rows.shape))
        return f"This page is about {rows} of {size} values. {content.scope}".strip()
    columns = counted(len(analysis.names), "column")
    text = f"This page is about {rows}. The model reads {columns}."
    cells = len(analysis.rows) * len(analysis.names)
    if missing := cells - int(analysis.known_cells.sum()):
        text += f" Missing cells: {missing:,} of {cells:,}. No mean or count below includes them."
    if analysis.model.standardized:
        return f"{text} The columns are standardised, so their units do not matter."
    return f"{text} The columns count in their own units, so one with a wide spread weighs more."


def _gain(content: Content) -> str:
    estimator = content.analysis.estimator
    is_linear = content.analysis.model.linear
    curve = ErrorCurve.of(estimator)
    width = estimator._width
    if curve is None or width == 1:
        if is_linear:
            return "The model's components are those of linear PCA."
        return "The fit held out no rows on which to compare the model with linear PCA."
    wanted = estimator.n_components_ if estimator.n_components_ < width else min(2, width - 1)
    place = curve.place(wanted)
    share = curve.shares[place]
    linear_share = curve.linear_shares[place]
    leaves = (
        f"With {counted(int(curve.ks[place]), 'component')} it leaves {percent(share)} of the "
        f"variation unexplained, on {content.noun}s that the fit held out."
    )
    if is_linear:
        return f"The model's components are those of linear PCA. {leaves}"
    text = f"The model is nonlinear. {leaves} Linear PCA leaves {percent(linear_share)}."
    if linear_share < _NO_ERROR:
        return text
    change = 1 - share / linear_share
    return f"{text} That is {abs(change):.0%} {'less' if change >= 0 else 'more'} error."


def how_many(content: Content) -> Section | None:
    estimator = content.analysis.estimator
    curve = ErrorCurve.of(estimator)
    if curve is None or estimator._width == 1:
        return None
    share = curve.shares[curve.place(curve.suggested)]
    text = (
        f"Kaiser's rule suggests {counted(curve.suggested, 'component')}, with {percent(share)} of "
        "the variation left unexplained. Further components explain less than "
        f"1/{curve.rank:,} of the whole each, on average."
    )
    figure, (ax,) = panels(1, height=3.3, width=5.2)
    plot.scree(estimator, ax=ax)
    caption = f"The squared error with k components, on {content.noun}s that the fit held out."
    return Section("How many components you need", text, [Picture.of(figure, caption)])


def notes(content: Content) -> Section | None:
    text = "Unless they say otherwise, these number the rows as an editor or a spreadsheet does."
    return Section("Notes on the data", text, content.notes) if content.notes else None
