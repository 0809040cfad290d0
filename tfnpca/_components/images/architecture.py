"""The layers of an image model, and their sizes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.image_autoencoder import ConvolutionalDecoder, ImageAutoencoder
from tfnpca._layers.networks import Dense
from tfnpca._layers.pixel_flow import PixelLevel
from tfnpca._layers.spline import Monotone

# The components


@dataclass(frozen=True)
class AutoencoderSizes:
    """How large the invertible autoencoder is.

    Attributes:
        smallest_code: The code is half the features, but no smaller than this.
        largest_code: The code is no larger than this, unless the user asks for more components.
        further_coordinates: How many principal coordinates the encoder reads after the code's.
        splits: The code is split at each of these k by a pair of couplings, like a wavelet. The
            error tends to be worst between two splits.
        max_log_scale: Bounds each coupling's scale, and so how far decoding can magnify an error.
        encoder_units: The units in the network that updates the code from the further coordinates.
        split_units: The units in each network of a split.
        decoder_units: The units in the dense decoder.
        convolution_channels: The channels of the convolutional decoder, which corrects the dense
            one's picture.
        convolution_side: An image with a shorter side has no convolutional decoder.
        coupling_gain: Scales the output of a coupling's network, and so the pace of its learning.
        decoder_gain: Scales the dense decoder's output in the same way.
    """

    smallest_code: int = 16
    largest_code: int = 64
    further_coordinates: int = 192
    splits: tuple[int, ...] = (48, 32, 16, 12, 8, 4, 2, 1)
    max_log_scale: float = 0.8
    encoder_units: int = 192
    split_units: int = 128
    decoder_units: int = 192
    convolution_channels: int = 40
    convolution_side: int = 8
    coupling_gain: float = 0.5
    decoder_gain: float = 0.3


SIZES = AutoencoderSizes()


def choose_code_size(features: int, components: int | None) -> int:
    """How many components are nonlinear. At least one feature is left over."""
    usual = int(np.clip(features // 2, SIZES.smallest_code, SIZES.largest_code))
    return min(max(usual, components or 0), features - 1)


def choose_coordinates(features: int, code_size: int) -> int:
    """How many principal coordinates the encoder reads."""
    return min(features, code_size + SIZES.further_coordinates)


def autoencoder(shape: tuple[int, ...], code_size: int, coordinates: int) -> ImageAutoencoder:
    """The invertible autoencoder for images of this shape."""
    is_further = np.arange(coordinates) >= code_size
    encoder = Couplings((_affine_coupling(is_further, SIZES.encoder_units),))
    decoder = Dense(SIZES.decoder_units, gain=SIZES.decoder_gain)
    convolution = None
    if min(shape[:2]) >= SIZES.convolution_side:
        convolution = ConvolutionalDecoder(shape, SIZES.convolution_channels)
    return ImageAutoencoder(
        math.prod(shape), code_size, encoder, _splits(code_size), decoder, convolution
    )


def _splits(code_size: int) -> Layer:
    """At each k, the first k are updated from the others, and then the others from them."""
    couplings = []
    for k in SIZES.splits:
        if k < code_size:
            is_later = np.arange(code_size) >= k
            couplings.append(_affine_coupling(is_later, SIZES.split_units))
            couplings.append(_affine_coupling(~is_later, SIZES.split_units))
    return Couplings(tuple(couplings)) if couplings else Stack()


def _affine_coupling(is_unchanged: np.ndarray, units: int) -> Coupling:
    network = Dense(units, gain=SIZES.coupling_gain)
    return Coupling.of(is_unchanged, network, Monotone(None, max_log_scale=SIZES.max_log_scale))


# The density


class LevelNetworks(NamedTuple):
    """The widths of one level's networks, which `PixelLevel` describes."""

    hidden: int
    hints: int
    local: int

    def level(self, groups: int, pixels_per_group: int) -> PixelLevel:
        return PixelLevel(groups, pixels_per_group, self.hidden, self.hints, self.local)


# Each level's groups and networks, from the finest on. A finer level has more pixels, and smaller
# networks.
_LEVELS = (
    (6, LevelNetworks(hidden=64, hints=2, local=32)),
    (6, LevelNetworks(hidden=128, hints=8, local=48)),
    (9, LevelNetworks(hidden=128, hints=16, local=64)),
    (9, LevelNetworks(hidden=128, hints=16, local=64)),
)
_COARSEST = LevelNetworks(hidden=128, hints=32, local=64)
_FEW_PIXELS = 16  # so few need no further level


def pixel_levels(pixels: int) -> tuple[PixelLevel, ...]:
    """The levels of the density's flow, from the coarsest, which maps its pixels one at a time.

    From the finest on, each takes three quarters of what is left, as halving both sides would.
    """
    levels = []
    for groups, networks in _LEVELS:
        if pixels > _FEW_PIXELS:
            pixels_per_group = 3 * pixels // (4 * groups)
            levels.append(networks.level(groups, pixels_per_group))
            pixels -= groups * pixels_per_group
    levels.append(_COARSEST.level(groups=pixels, pixels_per_group=1))
    return tuple(reversed(levels))
