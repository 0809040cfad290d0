"""The sections on what the data is, how the model compares with linear PCA, and what k it needs."""

from tfnpca._evaluation.charts import panels
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Picture, Section
from tfnpca.plot._scree import ErrorCurve, draw_scree
from tfnpca.plot._text import counted, percent

_NEGLIGIBLE_SHARE = 1e-9  # a smaller share of the variation is rounding, and has no ratio
_DEFAULT_K = 2  # for a model that keeps all its components; these are the map's
_IS_LINEAR = "The model's components are those of linear PCA."


def summary(content: Content) -> Section:
    return Section("Summary", _about_the_data(content), [_against_linear_pca(content)])


def how_many(content: Content) -> Section | None:
    curve = _error_curve(content)
    if curve is None:
        return None
    share = curve.shares[curve.index_of(curve.suggested)]
    text = (
        f"Kaiser's rule suggests {counted(curve.suggested, 'component')}, with {percent(share)} of "
        "the variation left unexplained. Further components explain less than "
        f"1/{curve.rank:,} of the whole each, on average."
    )
    figure, (ax,) = panels(1, width=5.2, height=3.3)
    draw_scree(ax, curve)
    caption = f"The squared error with k components, on {content.noun}s that the fit held out."
    return Section("How many components you need", text, [Picture.of(figure, caption)])


def notes(content: Content) -> Section | None:
    if not content.notes:
        return None
    text = "Unless they say otherwise, these number the rows as an editor or a spreadsheet does."
    return Section("Notes on the data", text, content.notes)


def _error_curve(content: Content) -> ErrorCurve | None:
    """A model of one column has nothing to truncate."""
    estimator = content.analysis.estimator
    return ErrorCurve.of(estimator) if estimator._width > 1 else None


def _about_the_data(content: Content) -> str:
    analysis = content.analysis
    rows = counted(len(analysis.rows), content.noun)
    if not analysis.is_table:
        size = "×".join(map(str, analysis.rows.shape))
        return f"This page is about {rows} of {size} values. {content.scope}".strip()

    text = f"This page is about {rows}. The model reads {counted(len(analysis.names), 'column')}."
    cells = len(analysis.rows) * len(analysis.names)
    missing = cells - int(analysis.known_cells.sum())
    if missing:
        text += f" Missing cells: {missing:,} of {cells:,}. No mean or count below includes them."
    if analysis.model.standardized:
        return f"{text} The columns are standardised, so their units do not matter."
    return f"{text} The columns count in their own units, so one with a wide spread weighs more."


def _against_linear_pca(content: Content) -> str:
    estimator = content.analysis.estimator
    is_linear = content.analysis.model.linear
    curve = _error_curve(content)
    if curve is None:
        if is_linear:
            return _IS_LINEAR
        return "The fit held out no rows on which to compare the model with linear PCA."

    k = estimator.n_components_
    if k >= estimator._width:
        k = min(_DEFAULT_K, estimator._width - 1)
    index = curve.index_of(k)
    share = curve.shares[index]
    linear_share = curve.linear_shares[index]
    unexplained = (
        f"With {counted(int(curve.ks[index]), 'component')} it leaves {percent(share)} of the "
        f"variation unexplained, on {content.noun}s that the fit held out."
    )
    if is_linear:
        return f"{_IS_LINEAR} {unexplained}"
    text = f"The model is nonlinear. {unexplained} Linear PCA leaves {percent(linear_share)}."
    if linear_share < _NEGLIGIBLE_SHARE:
        return text
    reduction = 1 - share / linear_share
    direction = "less" if reduction >= 0 else "more"
    return f"{text} That is {abs(reduction):.0%} {direction} error."
