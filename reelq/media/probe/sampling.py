"""Decode a few frames from across a video, to find its usual size and any closed captions.

The file's headers are not enough, as they describe only the start of the video.
"""

from collections import Counter
from typing import NamedTuple

from reelq.media.probe import headers
from reelq.media.probe.headers import Json
from reelq.media.process import ProgramFailed
from reelq.planning.source import ANAMORPHIC_SIZES

# How many frames to decode to find a video's usual frame size. First, one frame from the middle of
# the video is decoded. If its size differs from the size in the header, `_CLOSER_LOOK` more frames
# are decoded, spread evenly over the video.
_FIRST_LOOK, _CLOSER_LOOK = 1, 40


class Sampled(NamedTuple):
    # Values to use instead of ffprobe's width, height and pixel aspect ratio for the track. Empty
    # unless the most common frame size differs from the header's.
    shape: Json
    has_captions: bool


def at(location: str, stream: Json, start: float, seconds: float) -> Sampled:
    frames = _frames(location, stream, start, seconds, _FIRST_LOOK)
    kinds = (side["side_data_type"] for frame in frames for side in frame.get("side_data_list", []))
    has_captions = any("Closed Captions" in kind for kind in kinds)
    if all(_size(frame) == _size(stream) for frame in frames):
        return Sampled({}, has_captions)
    frames = _frames(location, stream, start, seconds, _CLOSER_LOOK) or frames
    shares = Counter(map(_size, frames))
    # Of sizes that are about equally common, take the largest, which loses no detail.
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
    """Probe the keyframe before each of `count` evenly spaced moments."""
    moments = (start + seconds * (n + 0.5) / count for n in range(count))
    intervals = ",".join(f"{max(0, moment):.3f}%+#1" for moment in moments)
    options = ["-select_streams", str(stream["index"]), "-read_intervals", intervals]
    options += ["-show_frames", "-skip_loop_filter", "all"]
    if stream.get("extradata_size"):
        # The header then has the codec's parameters, so ffprobe need not read packets to find them.
        options += ["-nofind_stream_info"]
    try:
        frames: list[Json] = headers.describe(location, *options).get("frames", [])
    except ProgramFailed:  # The file is not seekable.
        return []
    return [frame for frame in frames if frame.get("width")]
