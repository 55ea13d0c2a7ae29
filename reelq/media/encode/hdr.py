"""Convert HDR and wide-gamut pictures with filters that every ffmpeg has.

A three-dimensional table is slow, so it runs only at the chroma's size, on a quarter of the pixels.
The full luma goes through the curve for greys, and the table adds what the colour changes in that.
"""

from pathlib import Path

import numpy as np

from reelq.media.encode import tone_map
from reelq.media.encode.tone_map import NEUTRAL, TOP
from reelq.media.graph import Stream, step
from reelq.planning.rung import Size
from reelq.planning.source import Picture

FORMAT = "yuv420p10le"
_TABLE_POINTS = 49  # Along each axis. An odd number has a middle, for the greys.
# Even vivid colours lie close to neutral in HDR, so the table has its points closer together there.
_ZOOMS = {"smpte2084": 4, "arib-std-b67": 2}
_CURVE_POINTS = np.linspace(0, TOP, 65).round().astype(int)


def to_bt709(frames: Stream, picture: Picture, matrix: str, size: Size, folder: Path) -> Stream:
    """The frames must be in `FORMAT`, of limited range, and tagged as if they were done."""
    curve = tone_map.greys(picture)[_CURVE_POINTS]
    _write_table(picture, matrix, curve, table := folder / "colours.cube")
    full, small = frames.split(2)
    y, *chroma = small.planes()
    u, v = (plane.through(step("lut", c0=_zoomed(picture))) for plane in chroma)
    # `field` drops every other row at no cost, which halves the work of scaling.
    y = y.through(
        step("field"),
        step("setparams", range="pc"),  # Or `scale` would stretch the levels of a grey picture.
        step("scale", w=size.width // 2, h=size.height // 2, flags="neighbor"),
        step("setsar", sar=1),
    )
    # The table's filter takes only RGB, and cannot tell that these planes are not.
    corrections = y.joined(
        u, v, by=step("mergeplanes", map1s=1, map2s=2, format="gbrp10le")
    ).through(
        step("lut3d", file=str(table)),
        step("mergeplanes", map1p=1, map2p=2, format="yuv444p10le"),
        step("setparams", range="tv", colorspace="bt709"),
        step("format", pix_fmts="yuv444p"),
        step("scale", w=size.width, h=size.height, flags="bilinear"),
        step("format", pix_fmts="yuv420p"),
    )
    greys = full.through(
        step("lutyuv", y=_through_points(curve)), step("format", pix_fmts="yuv420p")
    )
    # This mode adds the two lumas and takes off `NEUTRAL`. The chroma is that of the first input.
    return corrections.joined(greys, by=step("blend", c0_mode="grainmerge")).through(
        step("sidedata", mode="delete"),  # Encoders would otherwise pass the HDR metadata on.
    )


def _zoomed(picture: Picture) -> str:
    """Spread the usual chroma over more of the table. `_write_table` undoes this."""
    zoom, chroma = _ZOOMS.get(picture.transfer, 0), f"(val/{NEUTRAL}-1)"
    return f"{NEUTRAL}+{TOP / 2}*{chroma}*{1 + zoom}/(1+{zoom}*abs({chroma}))"


def _write_table(picture: Picture, matrix: str, curve: tone_map.Colours, file: Path) -> None:
    """Y, U and V pose as green, blue and red. In the file, red runs fastest and blue slowest."""
    places, zoom = np.linspace(-1, 1, _TABLE_POINTS), _ZOOMS.get(picture.transfer, 0)
    chroma = NEUTRAL + NEUTRAL * places / (1 + zoom - zoom * np.abs(places))
    u, y, v = np.meshgrid(chroma, np.linspace(0, TOP, _TABLE_POINTS), chroma, indexing="ij")
    levels = tone_map.convert(np.stack([y, u, v], axis=-1), picture, matrix)
    levels[..., 0] += NEUTRAL - np.interp(y, _CURVE_POINTS, curve)
    # Looking the numbers' text up is far quicker than formatting each.
    texts = np.array([b"%.4f " % (level / TOP) for level in range(TOP + 1)])
    rows = texts[levels.round().clip(0, TOP).astype(int).reshape(-1, 3)[:, [2, 0, 1]]]
    lines = np.strings.add(np.ascontiguousarray(rows).view(f"S{3 * texts.itemsize}"), b"\n")
    file.write_bytes(b"LUT_3D_SIZE %d\n" % _TABLE_POINTS + lines.tobytes())


def _through_points(curve: tone_map.Colours) -> str:
    """The filter works this out for all 16-bit values, so those that cannot occur are skipped."""
    pieces = zip(_CURVE_POINTS, np.diff(_CURVE_POINTS), np.diff(curve), strict=False)
    rises = (f"clip(val-{at},0,{run})*{rise / run:.5f}" for at, run, rise in pieces if rise)
    return f"if(lte(val,{TOP}),{curve[0] + 0.5:.1f}+{'+'.join(rises)})"
