"""Convert HDR and wide-gamut video to BT.709, using only filters that every ffmpeg build has.

First, luma goes through a tone curve at full resolution, as if every pixel were grey. The effect of
colour depends on Y, U and V together, so it is looked up in a table, at the chroma planes' lower
resolution. The table gives the new U and V, and a correction to the luma.

ffmpeg's `lut3d` filter interpolates between table entries, which is slow. Here the table is an
image with a pixel for every colour, which the `remap` filter reads without interpolating. Banding
is avoided because frames are dithered when they are reduced to 8 bits, before the lookup.
"""

import os
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reelq.media import graph
from reelq.media.encode import tone_map
from reelq.media.encode.tone_map import NEUTRAL, TOP
from reelq.media.graph import Filter, Stream, step
from reelq.planning.plan import Plan
from reelq.planning.rung import Size
from reelq.planning.source import Picture
from reelq.settings import settings
from reelq.storage.scratch import scratch

FORMAT = "yuv420p10le"
# The size of the tone-mapping lookup table. `_LEVELS` is the number of 8-bit values, and the table
# has a row for each pair of U and V values. It has `_COLUMNS` columns: one for every second luma
# value.
_LEVELS, _COLUMNS = 256, 128
# Maps each HDR transfer function (PQ, HLG) to how strongly U and V are stretched away from neutral
# grey before they index the tone-mapping table. A higher value gives U and V values near neutral
# more of the table's entries. Those values need the most precision, because in HDR even vivid
# colours have U and V close to neutral.
_ZOOMS = {"smpte2084": 4, "arib-std-b67": 2}
# The tone-mapping table is fed to ffmpeg as an image that repeats once for each output frame, plus
# this many times. `check.reference` needs the extra repeats: to compare one output frame with the
# source, it tone maps every source frame from the preceding keyframe up to that frame.
_MOST_LEAD_FRAMES = 10_000
_CURVE_POINTS = np.linspace(0, TOP, 65).round().astype(int)


def to_indexes(picture: Picture) -> list[Filter]:
    """Filters for the first half of tone mapping: they turn 10-bit frames into 8-bit frames.

    The input is limited-range YUV. Each 8-bit pixel is an index into the lookup table that
    `to_bt709` applies. The 8-bit frames can still be scaled and padded like any picture, and that
    is much faster than scaling 10-bit frames.
    """
    zoom, chroma = _ZOOMS.get(picture.transfer, 0), f"(val/{NEUTRAL}-1)"
    zoomed = f"{NEUTRAL + 0.5}+{NEUTRAL}*{chroma}*{1 + zoom}/(1+{zoom}*abs({chroma}))"
    curve = _through_points(tone_map.greys(picture)[_CURVE_POINTS])
    # `lutyuv` evaluates each formula in advance for all 65,536 16-bit values. The `if` saves that
    # work for values above 10 bits, which never occur.
    y, uv = (f"if(lte(val,{TOP}),{formula})" for formula in (curve, zoomed))
    return [step("lutyuv", y=y, u=uv, v=uv), step("format", pix_fmts="yuv420p")]


def to_bt709(indexes: Stream, plan: Plan, matrix: str, size: Size) -> Stream:
    """Finish tone mapping: look up each pixel of `indexes` in a table, to get its BT.709 colour.

    `indexes` are the 8-bit frames from `to_indexes`. They must already be tagged as BT.709, or a
    newer ffmpeg would insert a colour conversion of its own. The timestamps of the returned frames
    start at 0.
    """
    assert plan.picture
    # Filters with several inputs pair frames by timestamp, so the video and the repeated table
    # image both get their frame numbers (0, 1, 2 and so on) as timestamps.
    numbering = step("settb", expr=1 / plan.rate), step("setpts", expr="N")
    y, u, v = _planes(indexes.through(*numbering), "yuv420p")
    greys, small = y.split(2)
    small, same, pace = small.through(
        step("field"),  # Drops every other row for free, which halves the work of scaling.
        *_resized(size.width // 2, size.height // 2, "neighbor"),
    ).split(3)
    columns = _combined(small, same, f"x*{_COLUMNS / _LEVELS}", depth=16)
    rows = _combined(u, v, f"x*{_LEVELS}+y", depth=16)
    raw = ["-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", f"{_COLUMNS}x{_LEVELS**2}"]
    # The table must repeat a finite number of times. If the video yields no frames, the
    # `streamselect` filter below reads every repeat, and would never finish an endless loop.
    repeats = step("loop", loop=plan.frames + _MOST_LEAD_FRAMES, size=1)
    table = graph.track([*raw, "-i", _table_file(plan.picture, matrix)], "v").through(
        step("setsar", sar=1), repeats, *numbering
    )
    # `remap` keeps making frames for as long as the table repeats, even after the video has ended.
    # So the table goes through `streamselect`, which stops when its second input ends. That input,
    # `pace`, is the video cropped to one pixel.
    pace = pace.through(step("crop", w=1, h=1), step("scale"))
    table = table.joined(pace, by=step("streamselect", inputs=2, map=0))
    changes, u, v = _planes(table.joined(columns, rows, by=step("remap")), "yuv444p")
    changes = changes.through(*_resized(size.width, size.height, "bilinear"))
    y = _combined(greys, changes, f"x+y-{_LEVELS // 2}", depth=8)
    return y.joined(u, v, by=step("mergeplanes", map1s=1, map2s=2, format="yuv420p")).through(
        step("sidedata", mode="delete"),  # Encoders would otherwise pass the HDR metadata on.
    )


def _planes(frames: Stream, pixel_format: str) -> list[Stream]:
    # Each plane becomes a grey picture. It is tagged as full range, or a later `scale` filter would
    # stretch its values from limited to full range.
    full_range = step("setparams", range="pc")
    return frames.through(step("format", pix_fmts=pixel_format), full_range).planes()


def _resized(width: int, height: int, kernel: str) -> list[Filter]:
    scale = step("scale", w=width, h=height, flags=kernel)
    return [scale, step("format", pix_fmts="gray"), step("setsar", sar=1)]


def _combined(x: Stream, y: Stream, formula: str, depth: int) -> Stream:
    """Combine two grey streams pixel by pixel, with a `lut2` formula."""
    return x.joined(y, by=step("lut2", c0=formula, d=depth)).through(
        step("format", pix_fmts="gray" if depth == 8 else "gray16le")
    )


def _through_points(curve: tone_map.Colours) -> str:
    """An ffmpeg expression that applies a tone curve to a pixel's luma, by linear interpolation.

    `curve` holds the output luma for each input luma in `_CURVE_POINTS`.
    """
    pieces = zip(_CURVE_POINTS, np.diff(_CURVE_POINTS), np.diff(curve), strict=False)
    rises = (f"clip(val-{at},0,{run})*{rise / run:.5f}" for at, run, rise in pieces if rise)
    return f"{curve[0] + 0.5:.1f}+{'+'.join(rises)}"


def _table_file(picture: Picture, matrix: str) -> Path:
    """The path of the tone-mapping lookup table, which is cached on disk as it takes 1 s to make.

    The file's name is a checksum of a coarse version of the table, which is quick to compute. So a
    change to the formulas gives a new name, and an outdated file is never used.
    """
    name = zlib.crc32(_table(picture, matrix, every=15).data)
    file = settings().folder("colour-tables") / f"{name:08x}.yuv"
    if not file.exists():
        with scratch() as folder, (draft := folder / file.name).open("wb") as content:
            _table(picture, matrix).tofile(content)
            os.fsync(content)  # Otherwise a power cut could leave the cached file as zeros.
            draft.replace(file)
    return file


def _table(picture: Picture, matrix: str, every: int = 1) -> NDArray[np.uint8]:
    """Compute the tone-mapping lookup table, indexed by plane, then by U, V and luma.

    The three 8-bit planes hold the correction to luma (128 means none), the new U and the new V.
    `every` above 1 computes only every n-th entry along each axis.
    """
    to_10_bits, zoom = (TOP + 1) // _LEVELS, _ZOOMS.get(picture.transfer, 0)
    places = np.arange(0, _LEVELS, every) * to_10_bits / NEUTRAL - 1
    chroma = NEUTRAL + NEUTRAL * places / (1 + zoom - zoom * np.abs(places))
    curve = tone_map.greys(picture)[_CURVE_POINTS]
    greys = (np.arange(0, _COLUMNS, every) * 2 + 0.5) * to_10_bits
    luma = np.interp(greys, curve, _CURVE_POINTS)
    planes = np.empty((3, len(chroma), len(chroma), len(luma)), np.uint8)
    for number, u in enumerate(chroma):
        # Convert one value of U at a time, as converting the whole table at once would take
        # gigabytes.
        colours = np.stack(np.broadcast_arrays(luma, u, chroma[:, None]), axis=-1, dtype=np.float32)
        levels = tone_map.convert(colours, picture, matrix)
        levels[..., 0] += NEUTRAL - np.interp(luma, _CURVE_POINTS, curve)
        planes[:, number] = np.moveaxis(levels / to_10_bits, -1, 0).round().clip(0, _LEVELS - 1)
    return planes
