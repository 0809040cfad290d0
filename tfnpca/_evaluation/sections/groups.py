"""What sets the rows of each category apart."""

import numpy as np

from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Section, Table
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._summaries import Sums
from tfnpca.plot._text import numbers, percent
from tfnpca.plot._variables import Categories

_CLEAR = 0.4  # standard deviations between two means, that are worth a mention
_SURE = 2.5  # standard errors; a smaller difference could well be chance
_TRAITS = 3  # for each group


def groups(content: Content) -> Section | None:
    analysis = content.analysis
    categories = content.colouring
    if (
        not analysis.is_table
        or not isinstance(categories, Categories)
        or len(categories.labels) < 2
    ):
        return None
    sums = Sums.by_group(analysis, np.arange(len(analysis.rows)), categories.codes)
    spread = np.sqrt(sums.pooled().variances[0])
    is_own = np.array(analysis.names)[analysis.columns.feature_columns] == categories.name
    rows = []
    for group, label in enumerate(categories.labels):
        is_inside = np.arange(len(categories.labels)) == group
        inside = sums.pooled(is_inside)
        outside = sums.pooled(~is_inside)
        sizes = np.nan_to_num(np.abs(inside.means - outside.means)[0] / spread)
        error = np.sqrt(1 / np.maximum(inside.counts[0], 1) + 1 / np.maximum(outside.counts[0], 1))
        sizes[is_own | ~analysis.is_telling | (sizes < _SURE * error)] = 0
        features = [j for j in analysis.one_for_each_column(sizes, _TRAITS) if sizes[j] > _CLEAR]
        traits = [_trait(analysis, j, inside, outside) for j in features]
        count = np.count_nonzero(categories.codes == group)
        rows.append([label, f"{count:,}", "\n".join(traits) or "no single column, clearly"])
    caption = "Each group's means and shares, against those of the other groups together."
    table = Table(caption, [categories.name, "Rows", "Differs most in"], rows, prose=True)
    return Section("What sets the groups apart", items=[table])


def _trait(analysis: Analysis, feature: int, inside: Sums, outside: Sums) -> str:
    name = analysis.feature_names[feature]
    if analysis.columns.is_indicator[feature]:
        return f"{name} in {_share(inside, feature)}, against {_share(outside, feature)}"
    means = inside.means[0, feature], outside.means[0, feature]
    here, elsewhere = numbers(means, analysis.spread(analysis.columns.feature_columns[feature]))
    return f"{name} is {'high' if means[0] > means[1] else 'low'}: {here}, against {elsewhere}"


def _share(sums: Sums, indicator: int) -> str:
    """With its counts, since a column may be known in few of a group's rows."""
    count = round(sums.values[0, indicator])
    known = round(sums.counts[0, indicator])
    return f"{count:,} of {known:,} known cells ({percent(count / known)})"
