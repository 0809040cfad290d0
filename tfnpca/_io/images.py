"""A folder of images of one size. The names of its subfolders, if any, are the labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tfnpca._errors import InputError
from tfnpca._io.dataset import Data, natural_order, number_labels
from tfnpca._io.table import listed
from tfnpca._rows import check_width, spool

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_DEEP = ("I", "I;16", "I;16L", "I;16B", "F")  # more than 8 bits of grey


@contextmanager
def _opened(folder: Path, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(folder / name) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as an image ({error}).") from error


def _common_mode(folder: Path, names: list[str]) -> str:
    """Reads only the headers, so that oversized images are refused before any is decoded."""
    modes: dict[str, str] = {}
    for name in names:
        with _opened(folder, name) as image:
            grey = image.mode in ("1", "L", "LA")
            if image.mode == "P":
                grey = bool(
                    np.ptp(np.reshape(image.getpalette() or [0] * 3, (-1, 3)), axis=1).max() == 0
                )
            mode = "F" if image.mode in _DEEP else "L" if grey else "RGB"
            check_width((*image.size, 3 if mode == "RGB" else 1))
            modes.setdefault(mode, name)
    if "F" in modes and len(modes) > 1:
        other = modes.get("L") or modes["RGB"]
        raise InputError(f"{modes['F']} has more than 8 bits of grey, and {other} does not.")
    return "RGB" if "RGB" in modes else next(iter(modes))


def read_images(folder: Path) -> Data:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = [p.as_posix() for p in found if not any(part.startswith(".") for part in p.parts)]
    names = sorted((n for n in visible if Path(n).suffix.lower() in _SUFFIXES), key=natural_order)
    if not names:
        raise InputError("The folder holds no images. For idx files, use --dataset and --data-dir.")
    mode, transparent = _common_mode(folder, names), []

    def pixels() -> Iterator[np.ndarray]:
        size = None
        for name in names:
            with _opened(folder, name) as stored:
                image = ImageOps.exif_transpose(stored)
                size = size or image.size
                if image.size != size:
                    sizes = [f"{width}×{height}" for width, height in (image.size, size)]
                    raise InputError(f"{name} is {sizes[0]} pixels, but {names[0]} is {sizes[1]}.")
                if mode != "F" and image.has_transparency_data:
                    image = image.convert("RGBA")
                    if image.getchannel("A").getextrema()[0] != 255:
                        transparent.append(name)
                    image = Image.alpha_composite(Image.new("RGBA", size, "white"), image)
                yield np.atleast_3d(np.asarray(image.convert(mode)))[np.newaxis]

    values, notes = spool(pixels()), []
    if skipped := sorted(set(visible) - set(names)):
        notes.append(f"Left out as not images: {listed(skipped)}.")
    if transparent:
        notes.append(f"Put on a white background: {listed(transparent)}.")
    labels, classes = number_labels([name.rpartition("/")[0] for name in names])
    return Data(values, None, labels if classes else None, classes, {"file": names}, notes=notes)
