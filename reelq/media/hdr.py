"""Convert HDR and wide-gamut pictures with filters that every ffmpeg has.

A three-dimensional table is slow, so it runs only at the chroma's size, on a quarter of the pixels.
The full luma goes through the curve for greys, and the table adds what the colour changes in that.
"""

from pathlib import Path

import numpy as np

from reelq.media import graph, tone_map
from reelq.media.graph import Filter, Stream, step
from reelq.media.tone_map import HALD_LEVEL, NEUTRAL, TOP
from reelq.planning.rung import Size
from reelq.planning.source import Picture

FORMAT = "yuv420p10le"
_CURVE_POINTS = np.linspace(0, TOP, 65).round().astype(int)


def to_bt709(frames: Stream, picture: Picture, matrix: str, size: Size, folder: Path) -> Stream:
    """The frames must be in `FORMAT`, of limited range, and tagged as if they were done."""
    curve = tone_map.greys(picture)[_CURVE_POINTS]
    _write_table(picture, matrix, curve, table := folder / "colours.raw")
    side = HALD_LEVEL**3
    as_raw = ["-f", "rawvideo", "-pixel_format", "gbrp10le", "-video_size", f"{side}x{side}"]
    full, small = frames.split(2)
    corrections = (
        small.through(
            step("scale", w=size.width // 2, h=size.height // 2, flags="area"),
            step("format", pix_fmts="yuv444p10le"),
            _relabelled("gbrp10le"),  # The table's filter takes only RGB, and does not care.
        )
        .joined(graph.track([*as_raw, "-i", table], 0), by=step("haldclut"))
        .through(
            _relabelled("yuv444p10le"),
            step("setparams", range="tv", colorspace="bt709"),
            step("scale", w=size.width, h=size.height, flags="bilinear"),
            step("format", pix_fmts=FORMAT),
        )
    )
    greys = full.through(step("lutyuv", y=_through_points(curve)))
    # This mode adds the two lumas and takes off `NEUTRAL`. The chroma is that of the first input.
    return corrections.joined(greys, by=step("blend", c0_mode="grainmerge")).through(
        step("format", pix_fmts="yuv420p"),
        step("sidedata", mode="delete"),  # Encoders would otherwise pass the HDR metadata on.
    )


def _relabelled(pixel_format: str) -> Filter:
    return step("mergeplanes", map0p=0, map1p=1, map2p=2, format=pixel_format)


def _write_table(picture: Picture, matrix: str, curve: tone_map.Colours, file: Path) -> None:
    """Y, U and V pose as green, blue and red. In a Hald image red runs fastest and blue slowest."""
    u, y, v = np.meshgrid(*[np.linspace(0, TOP, HALD_LEVEL**2)] * 3, indexing="ij")
    # The middle point is half a level off neutral, which would tint the greys.
    levels = tone_map.convert(np.stack([y, u + 0.5, v + 0.5], axis=-1), picture, matrix)
    levels[..., 0] += NEUTRAL - np.interp(y, _CURVE_POINTS, curve)
    np.moveaxis(levels, -1, 0).round().clip(0, TOP).astype("<u2").tofile(file)


def _through_points(curve: tone_map.Colours) -> str:
    """The filter works this out for all 16-bit values, so those that cannot occur are skipped."""
    pieces = zip(_CURVE_POINTS, np.diff(_CURVE_POINTS), np.diff(curve), strict=False)
    rises = (f"clip(val-{at},0,{run})*{rise / run:.5f}" for at, run, rise in pieces if rise)
    return f"if(lte(val,{TOP}),{curve[0] + 0.5:.1f}+{'+'.join(rises)})"
