"""The picture for `tables.py`: each method's error at k = 2, and one table's map beside PCA's."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfnpca._evaluation.page import style


def draw(results: list[dict[str, Any]], methods: list[str], path: Path) -> None:
    """The map is of `digits`, or else of the first table."""
    shown = next((result for result in results if result["table"] == "digits"), results[0])
    ordered = sorted(results, key=lambda result: -result["tfnpca"]["error"])
    with style():
        figure = Figure(figsize=(10.5, 3.5))
        chart, *maps = figure.subplots(1, 3, width_ratios=[1.25, 1, 1])
        names = [result["table"] for result in ordered]
        for method, look in zip(methods, ("C0o", "C1x", "C2+"), strict=False):
            chart.plot([result[method]["error"] for result in ordered], names, look, label=method)
        chart.axvline(1, color="black", linestyle="--", linewidth=1, label="PCA")
        chart.set(title="Test error at k = 2, over PCA's", xlim=(0, None))
        chart.grid(alpha=0.25)
        chart.legend(loc="upper center", bbox_to_anchor=(0.45, -0.08), ncols=4, columnspacing=0.8)
        for panel, key, title in zip(maps, ("linear_map", "map"), ("PCA", "tfnpca"), strict=True):
            z = np.array(shown[key])
            panel.scatter(*z.T, c=shown["labels"], cmap="tab10", s=8, linewidths=0)
            low, high = np.quantile(z, [0.005, 0.995], axis=0) * 1.15
            panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[])
            panel.set_title(f"{title}: test rows of {shown['table']}, by class")
        figure.savefig(path, dpi=110)
