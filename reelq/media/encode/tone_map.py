"""What each HDR or wide-gamut colour becomes in BT.709, as tables that any ffmpeg can apply.

Arrays hold Y, U and V or red, green and blue along their last axis.
"""

import numpy as np
from numpy.typing import NDArray

from reelq.planning.source import Picture

Colours = NDArray[np.floating]

TOP = 1023  # Levels have 10 bits.
NEUTRAL = 512
_DIFFUSE_WHITE_NITS = 203  # As BT.2408 defines it. This is 1 in linear light.
# Light below the knee stays as it is, and highlights above it roll off up to 1000 nits. The peak is
# fixed, so that every chunk gets the same curve.
_KNEE, _PEAK = 0.4, 1000 / _DIFFUSE_WHITE_NITS
_GAMMA = 2.4  # Of the display that BT.1886 describes.
_FAINT = 0.02  # A channel with less than this share of the brightest one's light is hardly seen.
_D65 = (0.3127, 0.3290)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES = {
    "bt709": ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    "bt2020": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    "smpte431": _P3,
    "smpte432": _P3,
}
_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


def convert(levels: Colours, picture: Picture, matrix: str) -> Colours:
    """Convert the source's Y, U and V levels to the output's. Both are limited range."""
    offsets, ranges = np.array([[64, NEUTRAL, NEUTRAL], [876, 896, 896]], levels.dtype)
    signal = _times(np.linalg.inv(_to_yuv(matrix)), (levels - offsets) / ranges)
    gamut = _to_xyz(picture.primaries if picture.primaries in _PRIMARIES else "bt2020")
    light = _times(np.linalg.solve(_to_xyz("bt709"), gamut), _light(signal.clip(0), picture))
    brightest = np.maximum(np.maximum(light[..., :1], light[..., 1:2]), light[..., 2:]).clip(1e-9)
    # Red, green and blue are scaled by one factor. A curve for each would turn a blue sky cyan.
    shown_at = _rolled_off(brightest) if picture.hdr else brightest
    # Leave gamut clipping to players. If the table clipped, its entries around a pure colour would
    # all err the same way, and make that colour paler.
    coded = (_gamma_encoded(light / brightest) * shown_at ** (1 / _GAMMA)).clip(-0.12, 1.02)
    shown = _times(_to_yuv("bt709"), coded)
    return np.asarray(shown * ranges + offsets)


def _gamma_encoded(share: Colours) -> Colours:
    """Gamma-encode a channel's light, given as a share of the brightest channel's.

    A pure power is infinitely steep at 0, where it would magnify noise in a vivid colour's weakest
    channel. This curve is a straight line there.
    """
    return np.asarray(share * (share**2 + _FAINT**2) ** ((1 / _GAMMA - 1) / 2))


def _times(matrix: Colours, colours: Colours) -> Colours:
    return np.asarray(np.einsum("ij,...j->...i", matrix.astype(colours.dtype), colours))


def _to_yuv(matrix: str) -> Colours:
    red, blue = _RED_AND_BLUE.get(matrix, _RED_AND_BLUE["bt709"])
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])


def _to_xyz(primaries: str) -> Colours:
    points = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*_PRIMARIES[primaries], _D65)]).T
    return np.asarray(points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3]))


def _light(signal: Colours, picture: Picture) -> Colours:
    """Convert a signal to linear light. The PQ and HLG curves and constants are from BT.2100."""
    if picture.transfer == "smpte2084":
        power = signal.clip(0, 1) ** (32 / 2523)
        ratio = (power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)
        return np.asarray(ratio ** (8192 / 1305) * 10_000 / _DIFFUSE_WHITE_NITS)
    if picture.hdr:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.asarray(np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2 * _PEAK)
    return signal**_GAMMA


def _rolled_off(light: Colours) -> Colours:
    """Compress highlights: a hyperbola that leaves the knee at slope 1 and is 1 at the peak."""
    above, softness = (light - _KNEE).clip(0), 1 / (1 - _KNEE) - 1 / (_PEAK - _KNEE)
    return np.asarray(np.minimum(light, _KNEE) + above / (1 + softness * above))


def greys(picture: Picture) -> Colours:
    """The output's Y for each level of a grey."""
    levels = np.full((TOP + 1, 3), float(NEUTRAL))
    levels[:, 0] = np.arange(TOP + 1)
    return convert(levels, picture, "bt709")[:, 0]
