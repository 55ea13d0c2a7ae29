"""Decode a few frames across a source, for what its headers say only of its start."""

from collections import Counter
from typing import NamedTuple

from reelq.media.probe import headers
from reelq.media.probe.headers import Json
from reelq.media.process import ProgramFailed
from reelq.planning.source import ANAMORPHIC_SIZES

_FIRST_LOOK, _CLOSER_LOOK = 1, 40  # Frames. A size that lasts for most of it has the middle.


class Sampled(NamedTuple):
    shape: Json  # The fields of the header that describe most of the frames better.
    has_captions: bool


def at(location: str, stream: Json, start: float, seconds: float) -> Sampled:
    frames = _frames(location, stream, start, seconds, _FIRST_LOOK)
    kinds = (side["side_data_type"] for frame in frames for side in frame.get("side_data_list", []))
    has_captions = any("Closed Captions" in kind for kind in kinds)
    if all(_size(frame) == _size(stream) for frame in frames):
        return Sampled({}, has_captions)
    frames = _frames(location, stream, start, seconds, _CLOSER_LOOK) or frames
    shares = Counter(map(_size, frames))
    # Of two sizes that last about equally long, the larger loses nothing.
    common = (frame for frame in frames if shares[_size(frame)] >= 0.8 * max(shares.values()))
    usual = max(common, key=lambda frame: frame["width"] * frame["height"])
    if _size(usual) == _size(stream):
        return Sampled({}, has_captions)
    (width, height), pixel = _size(usual), "1:1"
    if (width, height) in ANAMORPHIC_SIZES:
        screen = stream.get("display_aspect_ratio", f"{stream['width']}:{stream['height']}")
        across, down = map(int, screen.split(":"))
        pixel = f"{across * height}:{down * width}"
    return Sampled({"width": width, "height": height, "sample_aspect_ratio": pixel}, has_captions)


def _size(described: Json) -> tuple[int, int]:
    return described["width"], described["height"]


def _frames(location: str, stream: Json, start: float, seconds: float, count: int) -> list[Json]:
    """The keyframe before each of so many evenly spaced moments."""
    moments = (start + seconds * (n + 0.5) / count for n in range(count))
    intervals = ",".join(f"{max(0, moment):.3f}%+#1" for moment in moments)
    options = ["-select_streams", str(stream["index"]), "-read_intervals", intervals]
    options += ["-show_frames", "-skip_loop_filter", "all"]
    if stream.get("extradata_size"):  # The decoder then has all that it needs.
        options += ["-nofind_stream_info"]
    try:
        frames: list[Json] = headers.describe(location, *options).get("frames", [])
    except ProgramFailed:  # It cannot be sought in.
        return []
    return [frame for frame in frames if frame.get("width")]
