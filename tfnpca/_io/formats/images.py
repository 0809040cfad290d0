"""Reads and writes a folder of images of one size. Its subfolders' names are the class labels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageFile, ImageOps

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import check_width, spool
from tfnpca._io.dataset import Data, encode_labels
from tfnpca._io.output import ModelOutput
from tfnpca._io.settings import ReadSettings

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_MAX_8_BITS = 255
_MAX_16_BITS = 65_535

# Pillow's modes in which images are read.
_GREY = "L"
_DEEP_GREY = "F"  # of more than 8 bits
_COLOUR = "RGB"

_Changes: TypeAlias = dict[str, list[str]]  # for each way in which images lost something, which


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def refuse_table_flags(settings: ReadSettings) -> None:
    if settings.label_column or settings.drop_columns or settings.keep_columns:
        raise InputError("Images have no columns to choose. Subfolders' names are their labels.")
    if settings.transpose or settings.categorical:
        raise InputError("--transpose and --categorical are for tables, and these are images.")


def read_images(folder: Path, names: list[str], settings: ReadSettings) -> Data:
    """The images at the relative paths `names`, as `[rows, height, width, channels]`."""
    refuse_table_flags(settings)
    changes: _Changes = defaultdict(list)
    mode = _common_mode(folder, names, changes)
    values = spool(_read_pixels(folder, names, mode, changes))
    labels, classes = encode_labels([name.rpartition("/")[0] for name in names])
    return Data(
        values,
        labels=labels if classes else None,
        classes=classes,
        carried={"file": names},
        notes=[f"{change}: {listed(changed)}." for change, changed in changes.items()],
    )


@contextmanager
def _opened(folder: Path, name: str) -> Iterator[ImageFile.ImageFile]:
    try:  # given a path, Pillow maps an uncompressed TIFF, and scrambles it if it is rotated
        with (folder / name).open("rb") as file, Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as an image ({error}).") from error


def _common_mode(folder: Path, names: list[str], changes: _Changes) -> str:
    """Reads only the headers, so that oversized images are refused before any is decoded."""
    first_with_mode: dict[str, str] = {}
    for name in names:
        with _opened(folder, name) as image:
            mode = _mode_of(image)
            check_width((*image.size, Image.getmodebands(mode)))
            first_with_mode.setdefault(mode, name)
            if mode != _DEEP_GREY and _is_stored_in_16_bits(image):
                changes["Cut from 16 bits to 8 (an .npy file keeps them)"].append(name)
            if getattr(image, "is_animated", False):
                changes["Left out all but the first page or frame of"].append(name)

    if _DEEP_GREY in first_with_mode and len(first_with_mode) > 1:
        deep = first_with_mode[_DEEP_GREY]
        shallow = first_with_mode.get(_GREY) or first_with_mode[_COLOUR]
        raise InputError(f"{deep} has more than 8 bits of grey, and {shallow} does not.")
    return _COLOUR if _COLOUR in first_with_mode else next(iter(first_with_mode))


def _mode_of(image: Image.Image) -> str:
    if image.mode in ("I", "I;16", "I;16L", "I;16B", "F"):
        return _DEEP_GREY
    if image.mode in ("1", "L", "LA"):
        return _GREY
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return _COLOUR if np.ptp(palette, axis=1).any() else _GREY
    return _COLOUR


def _is_stored_in_16_bits(image: ImageFile.ImageFile) -> bool:
    """Pillow has no mode for deep colour. Only its decoder's arguments tell of it."""
    arguments = str([tile[3] for tile in image.tile])
    if re.search(r";16[BLN]", arguments):
        return True
    has_level_above_255 = re.search(r", (?!255|1?\d?\d\b)\d", arguments)
    return image.format == "PPM" and bool(has_level_above_255)


def _read_pixels(
    folder: Path, names: list[str], mode: str, changes: _Changes
) -> Iterator[np.ndarray]:
    """Each image as `[1, height, width, channels]`, upright and opaque."""
    first_size = None
    for name in names:
        with _opened(folder, name) as stored:
            image = ImageOps.exif_transpose(stored)
        size = f"{image.width}×{image.height}"
        first_size = first_size or size
        if size != first_size:
            raise InputError(f"{name} is {size} pixels, but {names[0]} is {first_size}.")

        if mode != _DEEP_GREY and image.has_transparency_data:
            image = image.convert("RGBA")
            least_opacity = image.getchannel("A").getextrema()[0]
            if least_opacity != _MAX_8_BITS:
                changes["Put on a white background"].append(name)
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)

        pixels = np.asarray(image.convert(mode))
        if not np.isfinite(pixels).all():
            raise InputError(f"{name} holds NaN or infinity.")
        yield np.atleast_3d(pixels)[np.newaxis]


def write_images(folder: Path, result: ModelOutput) -> list[str]:
    """Writes a numbered PNG file for each row, and returns notes for the user."""
    low, high = result.levels or (0, _MAX_8_BITS)
    is_grey = result.shape[-1] == 1
    white = _MAX_16_BITS if is_grey and high > _MAX_8_BITS else _MAX_8_BITS  # no deep colour
    keeps_levels = low >= 0 and 1 < high <= white  # otherwise they are stretched to the full range
    black = 0 if keeps_levels else low
    scale = 1 if keeps_levels else white / (high - low or 1)

    digits = len(str(result.count))
    for number, image in enumerate(chain.from_iterable(result.chunks), 1):
        levels = np.rint(np.clip((image - black) * scale, 0, white))
        pixels = levels.astype(np.min_scalar_type(white))
        if image.shape[-1] == 1:
            pixels = pixels[..., 0]
        Image.fromarray(pixels).save(folder / f"{number:0{digits}}.png")

    if keeps_levels:
        return []
    bits = white.bit_length()
    return [f"Values from {low:g} to {high:g} were cut to {bits} bits; .npy keeps them."]
