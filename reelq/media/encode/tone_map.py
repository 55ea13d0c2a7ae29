"""The maths that converts HDR or wide-gamut colours to BT.709, used to fill lookup tables.

Arrays hold Y, U and V or red, green and blue along their last axis.
"""

import numpy as np
from numpy.typing import NDArray

from reelq.planning.source import Picture

Colours = NDArray[np.floating]

TOP = 1023  # The highest value of a 10-bit Y, U or V sample.
NEUTRAL = 512
# The brightness of diffuse white (a white surface) in HDR, as BT.2408 defines it. This module
# measures linear light in multiples of this brightness.
_DIFFUSE_WHITE_NITS = 203
# The two ends of the curve that compresses HDR highlights, as multiples of diffuse white. Light
# below `_KNEE` is unchanged, and `_PEAK` (1000 nits) becomes the output's full white. The peak is
# fixed, not measured, so that separately encoded pieces of a video get the same curve.
_KNEE, _PEAK = 0.4, 1000 / _DIFFUSE_WHITE_NITS
_GAMMA = 2.4  # The gamma of a standard (SDR) display, as BT.1886 defines it.
# A colour's red, green or blue channel is hardly visible if it is below this fraction of the
# brightest channel. Below this fraction, gamma encoding is linear, so that noise is not magnified.
_FAINT = 0.02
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
    # HDR highlights are compressed by scaling red, green and blue by one factor, which keeps the
    # hue. Compressing each channel separately would turn a blue sky cyan.
    shown_at = _rolled_off(brightest) if picture.hdr else brightest
    # Colours slightly outside BT.709 are kept, for players to clip. This function fills the lookup
    # table in `hdr`, where one entry stands for a range of colours. With clipping, the entries
    # around a fully saturated colour would all err towards grey, and it would come out paler.
    coded = (_gamma_encoded(light / brightest) * shown_at ** (1 / _GAMMA)).clip(-0.12, 1.02)
    shown = _times(_to_yuv("bt709"), coded)
    return np.asarray(shown * ranges + offsets)


def _gamma_encoded(share: Colours) -> Colours:
    """Gamma-encode a channel's light, given as a fraction of the brightest channel's light.

    A plain power function is infinitely steep at 0, so it would magnify noise in a vivid colour's
    weakest channel. The formula used instead is a straight line near 0.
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
    """Compress HDR highlights, so that linear light up to `_PEAK` fits in the range 0 to 1.

    Light below `_KNEE` is unchanged. Above it, a hyperbola starts at slope 1 and flattens out.
    """
    above, softness = (light - _KNEE).clip(0), 1 / (1 - _KNEE) - 1 / (_PEAK - _KNEE)
    return np.asarray(np.minimum(light, _KNEE) + above / (1 + softness * above))


def greys(picture: Picture) -> Colours:
    """The tone curve for grey pixels: the output's luma for each 10-bit luma of the source."""
    levels = np.full((TOP + 1, 3), float(NEUTRAL))
    levels[:, 0] = np.arange(TOP + 1)
    return convert(levels, picture, "bt709")[:, 0]
