"""Read files that reelq has made, with PyAV.

Starting ffmpeg takes longer than decoding a few frames, so this runs in the job's own process.
Uploads are never opened here, since a process of their own has limits on memory and time.
"""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.reformatter import Colorspace
from PIL import Image

from reelq.base.errors import Crash
from reelq.media.encode import colour
from reelq.planning.plan import Plan
from reelq.planning.rung import Size

_MATRICES = {"bt601": Colorspace.ITU601, "bt709": Colorspace.ITU709}


class Undecodable(Crash):
    def __init__(self) -> None:
        super().__init__("check_failed", "A file that was made cannot be decoded.")


class Contents(NamedTuple):
    """Of a file's tracks that are not empty."""

    frames: int
    seconds: float
    sounds: int
    video_kbps: int | None  # Where the format states it.


@contextmanager
def _opened(file: bytes | Path) -> Iterator[InputContainer]:
    # With `skip_frame`, opening the file decodes no frame just to describe it.
    source, options = io.BytesIO(file) if isinstance(file, bytes) else file, {"skip_frame": "all"}
    try:
        with av.open(source, "r", options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError:
        raise Undecodable from None


def _frames(mp4: bytes) -> Iterator[av.VideoFrame]:
    with _opened(mp4) as container:
        container.streams.video[0].thread_count = 1
        yield from container.decode(video=0)


def _image(frame: av.VideoFrame, plan: Plan, size: Size, kernel: str) -> Image.Image:
    matrix = _MATRICES[colour.output_matrix(plan)]
    rgb = frame.reformat(
        size.width, size.height, "rgb24", src_colorspace=matrix, interpolation=kernel, threads=1
    )
    return Image.fromarray(rgb.to_ndarray())


def thumbnails(plan: Plan, mp4: bytes) -> list[Image.Image]:
    """Every frame of an excerpt of any rung, as `check.thumbnails.scaler` would give it."""
    return [_image(frame, plan, plan.thumbnail, "AREA") for frame in _frames(mp4)]


def frame(plan: Plan, mp4: bytes, number: int) -> Image.Image:
    """One frame of an excerpt of the top rung."""
    for found in itertools.islice(_frames(mp4), number, None):
        return _image(found, plan, plan.rungs[0], "BICUBIC")
    raise Undecodable


def contents(file: Path) -> Contents:
    with _opened(file) as container:
        packets = [0] * len(container.streams)
        for packet in container.demux():
            packets[packet.stream_index] += bool(packet.size)
        pictures = [track for track in container.streams.video if packets[track.index]]
        return Contents(
            frames=sum(packets[track.index] for track in pictures),
            seconds=(container.duration or 0) / av.time_base,
            sounds=sum(bool(packets[track.index]) for track in container.streams.audio),
            video_kbps=round(sum(track.bit_rate or 0 for track in pictures) / 1000) or None,
        )
