"""The section on what sets the rows of each category apart from the others."""

import numpy as np

from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import PageTable, Section
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._summaries import Sums
from tfnpca.plot._text import numbers, percent
from tfnpca.plot._variables import Categorical

# A difference between two means is mentioned if it is both large and unlikely to be chance.
_MIN_STANDARD_DEVIATIONS = 0.4
_MIN_STANDARD_ERRORS = 2.5
_MAX_DIFFERENCES = 3  # for each group


def groups(content: Content) -> Section | None:
    analysis = content.analysis
    variable = content.colouring
    if not analysis.is_table or not isinstance(variable, Categorical):
        return None
    if len(variable.categories) < 2:
        return None

    sums = Sums.by_group(analysis, np.arange(len(analysis.rows)), variable.codes)
    std = np.sqrt(sums.pooled().variances[0])
    column_names = np.array(analysis.names)[analysis.schema.feature_columns]
    may_mention = analysis.is_informative & (column_names != variable.name)
    rows = []
    for code, category in enumerate(variable.categories):
        is_inside = np.arange(len(variable.categories)) == code
        inside = sums.pooled(is_inside)
        outside = sums.pooled(~is_inside)
        sizes = np.where(may_mention, _effect_sizes(inside, outside, std), 0)
        differences = [
            _describe_difference(analysis, feature, inside, outside)
            for feature in analysis.strongest_features(sizes, _MAX_DIFFERENCES)
            if sizes[feature] > _MIN_STANDARD_DEVIATIONS
        ]
        count = np.count_nonzero(variable.codes == code)
        rows.append([category, f"{count:,}", "\n".join(differences) or "no single column, clearly"])

    caption = "Each group's means and shares, against those of the other groups together."
    table = PageTable(caption, [variable.name, "Rows", "Differs most in"], rows, prose=True)
    return Section("What sets the groups apart", items=[table])


def _effect_sizes(inside: Sums, outside: Sums, std: np.ndarray) -> np.ndarray:
    """`[features]`: the means' difference in standard deviations, or 0 if it may be chance."""
    sizes = np.nan_to_num(np.abs(inside.means - outside.means)[0] / std)
    inside_counts = np.maximum(inside.counts[0], 1)
    outside_counts = np.maximum(outside.counts[0], 1)
    standard_errors = np.sqrt(1 / inside_counts + 1 / outside_counts)
    return np.where(sizes < _MIN_STANDARD_ERRORS * standard_errors, 0, sizes)


def _describe_difference(analysis: Analysis, feature: int, inside: Sums, outside: Sums) -> str:
    name = analysis.feature_names[feature]
    if analysis.schema.is_indicator[feature]:
        return f"{name} in {_share(inside, feature)}, against {_share(outside, feature)}"
    inside_mean = inside.means[0, feature]
    outside_mean = outside.means[0, feature]
    std = analysis.robust_std(analysis.schema.feature_columns[feature])
    here, elsewhere = numbers([inside_mean, outside_mean], std)
    level = "high" if inside_mean > outside_mean else "low"
    return f"{name} is {level}: {here}, against {elsewhere}"


def _share(sums: Sums, indicator: int) -> str:
    """With its counts, since a column may be known in few of a group's rows."""
    count = round(sums.values[0, indicator])
    known = round(sums.counts[0, indicator])
    return f"{count:,} of {known:,} known cells ({percent(count / known)})"
