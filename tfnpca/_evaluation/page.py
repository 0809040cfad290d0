"""One self-contained HTML page, and the JSON beside it."""

import base64
import hashlib
import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tfnpca._core.files import atomic_file

_STYLE: Any = {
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
    caption: str
    svg: bytes

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        for artist in figure.findobj(lambda one: _count_points(one) > _MAX_VECTOR_POINTS):
            artist.set_rasterized(True)
        buffer = io.BytesIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=_RASTER_DPI, transparent=True, metadata=metadata)
        return cls(caption, buffer.getvalue())

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def _count_points(artist: object) -> int:
    if isinstance(artist, Line2D):
        return len(np.asarray(artist.get_xdata()))
    return len(np.asarray(artist.get_offsets())) if isinstance(artist, Collection) else 0


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: bool = False  # its cells are words, and not figures


@dataclass(frozen=True)
class Colouring:
    """One way to colour a map's points.

    Attributes:
        classes: A letter for each point. `A` is the first of the `labels` and the `colours`.
    """

    name: str
    classes: str
    labels: list[str]
    colours: list[str]

    @classmethod
    def of(cls, name: str, codes: np.ndarray, labels: list[str], colours: list[str]) -> "Colouring":
        return cls(name, (codes + ord("A")).astype(np.uint8).tobytes().decode(), labels, colours)


@dataclass(frozen=True)
class Map:
    """Named points, which `map.js` draws.

    Attributes:
        frame: Lies over the points.
        still: Stands in for it all where scripts do not run.
        x: Each point's place, as a share of the frame's width.
        y: The same of its height, from the top.
        radius: Of a point, as a share of the width.
        colourings: The first is shown at the start.
    """

    frame: Picture
    still: Picture
    x: list[float]
    y: list[float]
    radius: float
    names: list[str]
    colourings: list[Colouring]

    @property
    def data(self) -> dict[str, object]:
        """The JSON that the script reads."""
        colourings = list(map(asdict, self.colourings))
        places = {"x": self.x, "y": self.y, "radius": self.radius}
        return places | {"names": self.names, "colourings": colourings}


Item = str | Picture | Table | Map  # text is a paragraph


@dataclass
class Section:
    title: str
    text: str = ""
    items: Sequence[Item] = ()
    folded: bool = False


def _write(path: Path, text: str) -> Path:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return path


def write_page(path: Path, title: str, sections: list[Section]) -> Path:
    """The page loads nothing, and its policy lets no script run but our own."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script = (_FOLDER / "map.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template("report.html.jinja")
    return _write(
        path, template.render(title=title, sections=sections, script=script, digest=digest)
    )


def write_report(folder: Path, title: str, sections: list[Section], metrics: Any) -> Path:
    # JSON has no NaN or infinity, so they become null.
    strict = json.loads(json.dumps(metrics), parse_constant=lambda _: None)
    _write(folder / "metrics.json", json.dumps(strict, indent=1) + "\n")
    return write_page(folder / "report.html", title, sections)
