"""A folder of images of one size. The names of its subfolders, if any, are the labels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import check_width, spool
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.settings import ReadSettings

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_DEEP = ("I", "I;16", "I;16L", "I;16B", "F")  # more than 8 bits of grey


def check_no_columns(reading: ReadSettings) -> None:
    if reading.label_column or reading.drop_columns or reading.keep_columns:
        raise InputError("Images have no columns to choose. Subfolders' names are their labels.")
    if reading.transpose or reading.categorical:
        raise InputError("--transpose and --categorical are for tables, and these are images.")


@contextmanager
def _opened(folder: Path, name: str) -> Iterator[ImageFile.ImageFile]:
    try:  # given a path, Pillow maps an uncompressed TIFF, and scrambles it if it is rotated
        with (folder / name).open("rb") as file, Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as an image ({error}).") from error


def _common_mode(folder: Path, names: list[str], changed: dict[str, list[str]]) -> str:
    """Reads only the headers, so that oversized images are refused before any is decoded."""
    modes: dict[str, str] = {}
    for name in names:
        with _opened(folder, name) as image:
            palette = np.reshape((image.mode == "P" and image.getpalette()) or [0] * 3, (-1, 3))
            grey = image.mode in ("1", "L", "LA", "P") and not np.ptp(palette, axis=1).any()
            mode = "F" if image.mode in _DEEP else "L" if grey else "RGB"
            check_width((*image.size, 3 if mode == "RGB" else 1))
            modes.setdefault(mode, name)
            # Pillow has no mode for deep colour. Only its decoder's arguments tell of it.
            stored = f"{image.format} {[tile[3] for tile in image.tile]}"
            if mode != "F" and re.search(r";16[BLN]|^PPM.*, (?!255|1?\d?\d\b)\d", stored):
                changed["Cut from 16 bits to 8 (an .npy file keeps them)"].append(name)
            if getattr(image, "is_animated", False):
                changed["Left out all but the first page or frame of"].append(name)
    if "F" in modes and len(modes) > 1:
        other = modes.get("L") or modes["RGB"]
        raise InputError(f"{modes['F']} has more than 8 bits of grey, and {other} does not.")
    return "RGB" if "RGB" in modes else next(iter(modes))


def read_images(folder: Path, names: list[str], reading: ReadSettings) -> Data:
    check_no_columns(reading)
    changed: dict[str, list[str]] = defaultdict(list)
    mode = _common_mode(folder, names, changed)

    def pixels() -> Iterator[np.ndarray]:
        size = None
        for name in names:
            with _opened(folder, name) as stored:
                image = ImageOps.exif_transpose(stored)
            if image.size != (size := size or image.size):
                sizes = [f"{width}×{height}" for width, height in (image.size, size)]
                raise InputError(f"{name} is {sizes[0]} pixels, but {names[0]} is {sizes[1]}.")
            if mode != "F" and image.has_transparency_data:
                image = image.convert("RGBA")
                if image.getchannel("A").getextrema()[0] != 255:
                    changed["Put on a white background"].append(name)
                image = Image.alpha_composite(Image.new("RGBA", size, "white"), image)
            if not np.isfinite(values := np.asarray(image.convert(mode))).all():
                raise InputError(f"{name} holds NaN or infinity.")
            yield np.atleast_3d(values)[np.newaxis]

    values = spool(pixels())
    notes = [f"{change}: {listed(found)}." for change, found in changed.items()]
    labels, classes = number_labels([name.rpartition("/")[0] for name in names])
    return Data(values, None, labels if classes else None, classes, {"file": names}, notes=notes)
