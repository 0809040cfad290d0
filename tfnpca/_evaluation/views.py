"""What one model does to the data: grids of images, or for tables a plane of two columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from tfnpca._core.names import unnamed
from tfnpca._evaluation.charts import image_grid, legend, panels
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.page import Picture
from tfnpca._evaluation.probes import Splits
from tfnpca._evaluation.subjects import Subject
from tfnpca.plot._text import short_names, shortened

_SWEEP = np.linspace(0.02, 0.98, 9)  # quantiles
_BLEND = np.linspace(0, 1, 11)[:, np.newaxis]


@dataclass(frozen=True)
class Encoded:
    subject: Subject
    codes: Splits

    def sweep(self, component: int) -> np.ndarray:
        """The rows along one component, with the others at their means."""
        z = np.tile(self.codes.train.mean(axis=0), (len(_SWEEP), 1))
        z[:, component] = np.quantile(self.codes.train[:, component], _SWEEP)
        return self.subject.decode(z)

    def blends(self) -> list[np.ndarray]:
        """Straight lines between the codes of five pairs of test rows."""
        pairs = self.codes.test[np.arange(10) % len(self.codes.test)].reshape(5, 2, -1)
        return [self.subject.decode((1 - _BLEND) * first + _BLEND * last) for first, last in pairs]

    def truncated(self, k: int, rows: int) -> np.ndarray:
        return self.subject.decode(self.codes.test[:rows, :k])


def picture_shape(material: EvaluationData) -> tuple[int, ...] | None:
    if material.dataset.source.get("dataset") == "digits":
        return 8, 8, 1
    return material.rows.test.shape[1:] if material.rows.test.ndim == 4 else None


def _image_views(
    pair: Sequence[Encoded], material: EvaluationData, ks: list[int]
) -> dict[str, Figure]:
    leading = range(min(8, pair[0].subject.components))
    blocks = {
        "sweeps": lambda e: {f"component {i + 1}": e.sweep(i) for i in leading},
        "blends": lambda e: {" " * i: row for i, row in enumerate(e.blends())},
        "samples": lambda e: {" " * i: x for i, x in enumerate(np.split(e.subject.sample(50), 5))},
    }
    if pair[0].subject.model is None:
        del blocks["samples"]
    grids = {k: {e.subject.name: block(e) for e in pair} for k, block in blocks.items()}
    original = {"original": material.rows.test[:10]}
    cuts = {e.subject.name: original | {f"k = {k}": e.truncated(k, 10) for k in ks} for e in pair}
    like = material.rows.train.reshape(-1, *picture_shape(material) or ())
    return {k: image_grid(v, like) for k, v in ({"reconstructions": cuts} | grids).items()}


def _table_views(
    pair: Sequence[Encoded], material: EvaluationData, ks: list[int]
) -> dict[str, Figure]:
    x = material.rows.test[:1000]
    names = short_names(material.dataset.data.columns or unnamed(x.shape[1]), 30)
    mean, spread = material.rows.train.mean(axis=0), material.rows.train.std(axis=0)
    widest = np.argsort(-spread / pair[1].subject.coder.error_unit, kind="stable")
    plane = sorted([widest[0], widest[min(1, len(widest) - 1)]])

    def planes(layers: dict[str, list[np.ndarray]], look: str) -> Figure:
        count = len(layers)
        figure, axes = panels(count, 3.4 if count < 4 else 2.6, min(4.2, 9.5 / count))
        for panel, (title, parts) in zip(axes, layers.items(), strict=True):
            panel.plot(*x[:, plane].T, ".", color="0.8", markersize=4)
            for part in parts:
                panel.plot(*part[:, plane].T, look, markersize=3)
            panel.set(title=shortened(title, 50), xlabel=names[plane[0]], ylabel=names[plane[1]])
        return figure

    cuts = {
        f"{e.subject.name[:20]}, k = {k}": [e.truncated(k, len(x))] for k in ks[:2] for e in pair
    }
    figures = {"reconstructions": planes(cuts, ".")}
    figure, axes = panels(min(3, pair[0].subject.components), width=3.1, height=3.4)
    shown = widest[:8]
    for i, panel in enumerate(axes):
        for encoded, look in zip(pair[::-1], ("--", "-"), strict=True):
            change = (encoded.sweep(i) - mean) / np.where(spread > 0, spread, 1)
            panel.set_prop_cycle(None)
            handles = panel.plot(_SWEEP, change[:, shown], look, lw=1.6 if look == "-" else 0.8)
        panel.set(title=f"component {i + 1}", xlabel="quantile", ylabel="standard deviations")
    legend(figure, handles, [names[j] for j in shown])
    figures["sweeps"] = figure
    figures["blends"] = planes({e.subject.name[:50]: e.blends() for e in pair}, ".-")
    if pair[0].subject.model is not None:
        samples = {e.subject.name[:50]: [e.subject.sample(len(x))] for e in pair}
        figures["samples"] = planes(samples, ".")
    return figures


def views(model: Encoded, linear: Encoded, material: EvaluationData) -> list[Picture]:
    """Reconstructions, sweeps, interpolations and samples, each beside linear PCA's."""
    most = min(model.subject.components, linear.subject.components - 1)
    ks = [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= most] or [1]
    images = picture_shape(material) is not None
    figures = (_image_views if images else _table_views)((model, linear), material, ks)
    plane = "" if images else " Shown in the two widest columns, over the test rows in grey."
    captions = {
        "reconstructions": "The first test rows, rebuilt from k components." + plane,
        "sweeps": "What each leading component changes, from its 2nd to its 98th percentile, with "
        "the others at their means." + ("" if images else " Dashed lines are linear PCA's."),
        "blends": "Straight lines between the full codes of pairs of test rows." + plane,
        "samples": "Seeded samples, unselected. Linear PCA's come from its Gaussian." + plane,
    }
    return [Picture.of(figure, captions[name]) for name, figure in figures.items()]
