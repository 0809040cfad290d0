"""One self-contained HTML page, and the JSON beside it."""

import base64
import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from tfnpca._files import atomic_file

_STYLE: Any = {
    "text.parse_math": False,  # a "$" in a user's column name is just a character
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def style() -> Iterator[None]:
    """Figures are made and drawn within this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130)
        return cls(caption, buffer.getvalue())

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: bool = False  # its cells are words, and not figures


@dataclass
class Section:
    title: str
    text: str = ""
    items: list[Picture | Table] = field(default_factory=list)
    folded: bool = False


def _write(path: Path, text: str) -> Path:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return path


def write_page(path: Path, title: str, sections: list[Section]) -> Path:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html.jinja")
    return _write(path, template.render(title=title, sections=sections))


def write_report(folder: Path, title: str, sections: list[Section], metrics: Any) -> Path:
    # JSON has no NaN or infinity, so they become null.
    strict = json.loads(json.dumps(metrics), parse_constant=lambda _: None)
    _write(folder / "metrics.json", json.dumps(strict, indent=1) + "\n")
    return write_page(folder / "report.html", title, sections)
