"""Decode files that reelq has made, with PyAV.

Starting ffmpeg takes longer than decoding a few frames, so this runs in the job's own process.
Uploads are never opened here: they need a child process, which has limits on memory and time.
"""

import io
from collections.abc import Iterator, Sequence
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
        super().__init__("check_failed", "An encoded output file cannot be decoded.")


class Contents(NamedTuple):
    """A summary of a file's tracks, not counting empty ones."""

    frames: int
    seconds: float
    sounds: int
    chapters: int
    video_kbps: int | None  # None if the container does not state a bitrate.


@contextmanager
def _opened(file: bytes | Path) -> Iterator[InputContainer]:
    # By default, opening a file decodes some frames to learn their format. `skip_frame` saves that.
    source, options = io.BytesIO(file) if isinstance(file, bytes) else file, {"skip_frame": "all"}
    try:
        with av.open(source, "r", options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError:
        raise Undecodable from None


def frames(
    plan: Plan, mp4: bytes, numbers: Sequence[int], size: Size, kernel: str = "BICUBIC"
) -> Iterator[Image.Image]:
    """Decode chosen frames of `mp4`, a piece of encoded video, as RGB images of the given size.

    `numbers` are the frames' positions in `mp4`, counted from 0, in ascending order.
    """
    matrix, wanted = _MATRICES[colour.output_matrix(plan)], set(numbers)
    with _opened(mp4) as container:
        container.streams.video[0].thread_count = 1
        for number, frame in enumerate(container.decode(video=0)):
            if number in wanted:
                rgb = frame.reformat(
                    size.width, size.height, "rgb24", matrix, interpolation=kernel, threads=1
                )
                yield Image.fromarray(rgb.to_ndarray())
            if number == numbers[-1]:
                return
    raise Undecodable


def thumbnails(plan: Plan, mp4: bytes, numbers: Sequence[int]) -> list[Image.Image]:
    """Decode the frames of `mp4` at the positions `numbers`, at thumbnail size.

    They are scaled by area averaging, to match the thumbnails that ffmpeg saves while encoding.
    """
    return list(frames(plan, mp4, numbers, plan.thumbnail, "AREA"))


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
            chapters=len(container.chapters()),
            video_kbps=round(sum(track.bit_rate or 0 for track in pictures) / 1000) or None,
        )
