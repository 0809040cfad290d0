"""What a page is made of, and how it is written as one self-contained HTML file.

The template escapes all text, and `map.js` never treats any as markup. So a user's names and cells
go into these records as they are.
"""

import base64
import hashlib
import io
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tfnpca._core.files import atomic_file

_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # a "$" in a user's column name is just a character
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.fonttype": "none",  # the browser then draws text, and has the glyphs of every script
    "svg.hashsalt": "tfnpca",  # so that the same data gives the same page
    "svg.image_inline": True,
}
_MAX_VECTOR_POINTS = 300  # an artist with more is drawn as pixels, so that a page stays small
_RASTER_DPI = 130
_FOLDER = Path(__file__).parent


@contextmanager
def style() -> Iterator[None]:
    """Figures are made and drawn within this."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@dataclass(frozen=True)
class Picture:
    """A matplotlib figure, as SVG."""

    caption: str
    svg: bytes

    @classmethod
    def of(cls, figure: Figure, caption: str) -> Self:
        for artist in figure.findobj(_has_many_points):
            artist.set_rasterized(True)
        buffer = io.BytesIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])  # None leaves each out
        figure.savefig(buffer, format="svg", dpi=_RASTER_DPI, transparent=True, metadata=metadata)
        return cls(caption, buffer.getvalue())

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def _has_many_points(artist: object) -> bool:
    if isinstance(artist, Line2D):
        return len(np.asarray(artist.get_xdata())) > _MAX_VECTOR_POINTS
    if isinstance(artist, Collection):
        return len(np.asarray(artist.get_offsets())) > _MAX_VECTOR_POINTS
    return False


@dataclass(frozen=True)
class PageTable:
    """Cells of text. They are aligned as numbers, unless they are `prose`."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: bool = False


@dataclass(frozen=True)
class Colouring:
    """One way to colour a map's points.

    Attributes:
        name: For the menu.
        classes: A letter for each point. `A` is the first of the `labels` and the `colours`.
        labels: For the legend.
        colours: As CSS takes them.
    """

    name: str
    classes: str
    labels: list[str]
    colours: list[str]

    @classmethod
    def of(cls, name: str, codes: np.ndarray, labels: list[str], colours: list[str]) -> Self:
        letters = (codes + ord("A")).astype(np.uint8).tobytes().decode()
        return cls(name, letters, labels, colours)


@dataclass(frozen=True)
class Map:
    """Named points, which `map.js` draws.

    Attributes:
        overlay: The axes and the curves, which lie over the points.
        fallback: Stands in for it all where scripts do not run.
        x: Each point's place, as a share of the overlay's width.
        y: The same of its height, from the top.
        radius: Of a point, as a share of the width.
        names: Of the points.
        colourings: The first is shown at the start.
    """

    overlay: Picture
    fallback: Picture
    x: list[float]
    y: list[float]
    radius: float
    names: list[str]
    colourings: list[Colouring]

    @property
    def data(self) -> dict[str, object]:
        """The JSON that the script reads."""
        return {
            "x": self.x,
            "y": self.y,
            "radius": self.radius,
            "names": self.names,
            "colourings": [asdict(colouring) for colouring in self.colourings],
        }


Item = str | Picture | PageTable | Map  # text is a paragraph


@dataclass(frozen=True)
class Section:
    """A heading, a first paragraph, and what follows. If it is `folded`, a click shows it."""

    title: str
    text: str = ""
    items: Sequence[Item] = ()
    folded: bool = False


class Report(NamedTuple):
    """A page, and the figures behind it as JSON can hold them."""

    title: str
    sections: list[Section]
    metrics: Mapping[str, object]


def write_page(path: Path, title: str, sections: list[Section]) -> Path:
    """The page loads nothing, and its content security policy lets no script run but `map.js`."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    template = environment.get_template("report.html.jinja")
    script = (_FOLDER / "map.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    _write_text(path, template.render(title=title, sections=sections, script=script, digest=digest))
    return path


def write_report(folder: Path, report: Report) -> Path:
    """Writes `metrics.json` and `report.html`, and returns the path of the page."""
    # JSON has no NaN or infinity, so they become null.
    metrics = json.loads(json.dumps(report.metrics), parse_constant=lambda _: None)
    _write_text(folder / "metrics.json", json.dumps(metrics, indent=1) + "\n")
    return write_page(folder / "report.html", report.title, report.sections)


def _write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
