"""Cut ffmpeg's fragmented MP4 into the segment files that are stored and served."""

import itertools
import mmap
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reelq.base.errors import Crash
from reelq.packaging import codecs, fmp4
from reelq.packaging.presentation import Segment, SegmentRun
from reelq.planning.chunks import Chunk
from reelq.planning.plan import LEAD_SECONDS, Plan, SoundPlan
from reelq.planning.rung import Rung
from reelq.planning.sound_grid import SoundGrid

_CODEC_STRINGS = {"h264": codecs.h264_string, "av1": codecs.av1_string}


class WrongFrames(Crash):
    """ffmpeg did not make the expected frames for a rung (a rendition).

    `empty` is True if it made no frames at all.
    """

    def __init__(self, rung: Rung, problem: str, *, empty: bool = False) -> None:
        super().__init__("encoder_failed", f"The {rung.name} rung {problem}.")
        self.rung = rung
        self.empty = empty


@contextmanager
def _mapped(path: Path) -> Iterator[fmp4.Data]:
    if not path.stat().st_size:  # an empty file cannot be mapped
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _write(groups: Iterable[Sequence[fmp4.Sample]], name: str, folder: Path) -> tuple[Segment, ...]:
    written = []
    for number, group in enumerate(groups):
        data = fmp4.segment(group)
        (folder / f"{name}-{number}.m4s").write_bytes(data)
        ticks = sum(sample.duration for sample in group)
        key_size = len(data) - sum(len(sample.data) for sample in group[1:])
        written.append(
            Segment(size=len(data), crc=zlib.crc32(data), ticks=ticks, key_size=key_size)
        )
    return tuple(written)


def _own_packets(copied: list[fmp4.Sample], chunk: Chunk) -> list[fmp4.Sample]:
    """Pick the chunk's video packets out of a stream copy that has extra packets at each end.

    The right ones are the `chunk.frames` consecutive packets that start at a keyframe and add up to
    `chunk.source_bytes`, the size that was measured for them when the source was probed.
    """
    runs = (copied[n : n + chunk.frames] for n, frame in enumerate(copied) if frame.key)
    return next((run for run in runs if sum(len(f.data) for f in run) == chunk.source_bytes), [])


def _stands_alone(frames: Sequence[fmp4.Sample], rung: Rung, setup: bytes) -> bool:
    return codecs.stands_alone(frames, setup) if rung.codec == "h264" else frames[0].key


def cut_rung(
    raw: Path, plan: Plan, chunk: Chunk, rung: Rung, folder: Path, skipped: int | None = None
) -> SegmentRun:
    """Cut `raw`, ffmpeg's output for one rung (rendition), into segment files in `folder`.

    `chunk` is the range of frames to write. For the video's first chunk, the init segment is
    written too. If `skipped` is given, `raw` covers more than this chunk and ffmpeg may still be
    writing it. The chunk then begins after the first `skipped` frames of `raw`.
    """
    with _mapped(raw) as data:
        if skipped is None:
            frames = list(fmp4.samples(data))
        else:
            written = data[: fmp4.size_holding(data, skipped + chunk.frames)]
            frames = list(itertools.islice(fmp4.samples(written), skipped, skipped + chunk.frames))
        if rung.copied:
            frames = _own_packets(frames, chunk)
        if len(frames) != chunk.frames:
            problem = f"got {len(frames)} frames instead of {chunk.frames}"
            raise WrongFrames(rung, problem, empty=not frames)
        init = fmp4.init_segment(data)
    return _write_rung(frames, init, plan, chunk, rung, folder)


def retime_rung(mp4: bytes, plan: Plan, chunk: Chunk, rung: Rung, folder: Path) -> SegmentRun:
    """Write a rendition's segments for a range of frames by reusing an earlier encode's segments.

    Only the timestamps change. `mp4` is the earlier encode's init segment, followed by just the
    segments that hold the frames of `chunk`.
    """
    return _write_rung(list(fmp4.samples(mp4)), fmp4.init_segment(mp4), plan, chunk, rung, folder)


def _write_rung(
    frames: list[fmp4.Sample], init: bytes, plan: Plan, chunk: Chunk, rung: Rung, folder: Path
) -> SegmentRun:
    start = LEAD_SECONDS * plan.timescale + chunk.start * plan.frame_ticks
    setup = fmp4.decoder_setup(init)
    frames = fmp4.on_grid(frames, start, plan.frame_ticks, rung.reorder)
    if rung.codec == "h264":
        frames = [codecs.only_pictures(frame, setup) for frame in frames]
    if any(frame.delay < 0 for frame in frames):
        raise WrongFrames(rung, "reorders its frames further than planned")
    groups = [frames[first - chunk.start : end - chunk.start] for first, end in chunk.segments]
    if not all(_stands_alone(group, rung, setup) for group in groups):
        raise WrongFrames(rung, "has a segment that cannot be decoded alone")
    if chunk.start == 0:
        (folder / f"{rung.name}.mp4").write_bytes(init)
    return SegmentRun(
        codec=_CODEC_STRINGS[rung.codec](setup) if setup else rung.codec,
        setup=zlib.crc32(setup),
        timescale=plan.timescale,
        start=start,
        segments=_write(groups, rung.name, folder),
    )


def cut_sound(raw: Path, plan: Plan, sound: SoundPlan, folder: Path) -> SegmentRun | None:
    """Cut `raw`, ffmpeg's output for a time range of an audio track, into segment files.

    Return None, and write nothing, if the audio is not as long as was planned.
    """
    grid, codec = SoundGrid(plan, sound), plan.profile.sound_codec
    own = grid.own_packets

    def groups(data: fmp4.Data) -> Iterator[list[fmp4.Sample]]:
        timed = (
            fmp4.Sample(sample.data, grid.time_of(number), grid.packet_samples, 0, True)
            for number, sample in enumerate(fmp4.samples(data), grid.first_made)
            if number >= own.start and (own.stop is None or number < own.stop)
        )
        for _ in grid.segments[:-1]:
            yield list(itertools.islice(timed, grid.segment_packets))
        yield list(timed)

    with _mapped(raw) as data:
        end = grid.time_of(grid.first_made + fmp4.count(data))
        if not (fmp4.count(data) and grid.is_as_long_as_planned(end / grid.rate)):
            return None
        if not sound.first_segment:
            (folder / f"{sound.name}.mp4").write_bytes(fmp4.init_segment(data))
        return SegmentRun(
            codec="mp4a.40.2" if codec == "aac" else codec,
            setup=0,
            timescale=grid.rate,
            start=grid.time_of(own.start),
            segments=_write(groups(data), sound.name, folder),
        )


def first_frame(raw: Path) -> bytes:
    """The first frame of the fragmented MP4 file `raw`, as the bytes of a one-frame MP4 file.

    ffmpeg may still be writing `raw`.
    """
    with _mapped(raw) as data:
        start = data[: fmp4.size_holding(data, 1)]
    return fmp4.init_segment(start) + fmp4.segment([next(fmp4.samples(start))])


def holds(raw: Path, frames: int) -> bool:
    """Whether `raw`, which ffmpeg is still writing, has at least `frames` frames so far.

    The file is fragmented MP4, and only frames in complete fragments count.
    """
    if not raw.exists():
        return False
    with _mapped(raw) as data:
        return fmp4.size_holding(data, frames) is not None
