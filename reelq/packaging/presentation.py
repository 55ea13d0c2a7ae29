"""The segments of one encode that exist so far, in playing order.

Manifests, checks of the result and downloadable files are all made from these records.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from reelq.base.record import Record
from reelq.planning.chunks import Chunk
from reelq.planning.plan import SoundPlan, WholePlan


class Segment(Record):
    size: int
    crc: int
    ticks: int
    # The number of bytes from the segment's start to the end of its first frame, or 0 if unknown.
    # I-frame playlists use it as a byte range.
    key_size: int = 0


class SegmentRun(Record):
    """Consecutive segments of one video rendition or audio track, which one job made."""

    codec: str
    # The CRC-32 of the decoder configuration (the `avcC` or `av1C` box), or 0 for audio.
    setup: int
    timescale: int
    start: int  # The first segment's start time in ticks. One second is `timescale` ticks.
    segments: tuple[Segment, ...]

    @property
    def end(self) -> float:
        return (self.start + sum(segment.ticks for segment in self.segments)) / self.timescale


class StepMedia(Record):
    # The id of the encoding plan (renditions, frame rate, division into jobs) that the job
    # followed.
    plan: str
    folder: str
    tracks: dict[str, SegmentRun]
    # True if the source could not be decoded in this range, so the segments hold black frames.
    blank: bool = False
    # The encoding plan divides the video into chunks, and each audio track into parts. Within one
    # chunk or part, the job made the segments from index `first` up to, but not including, `end`.
    # An `end` of None means that it made all the segments from `first` on.
    first: int = 0
    end: int | None = None

    @property
    def size(self) -> int:
        return sum(segment.size for run in self.tracks.values() for segment in run.segments)

    def init_path(self, track: str) -> str:
        return f"{self.folder}/{track}.mp4"

    def segment_path(self, track: str, number: int) -> str:
        return f"{self.folder}/{track}-{number}.m4s"

    @property
    def thumbnails_path(self) -> str:
        return f"{self.folder}/thumbnails.rgb"


class SegmentRef(NamedTuple):
    path: str
    segment: Segment
    seconds: float


@dataclass(frozen=True)
class Track:
    """A video rendition or an audio track, put together from the segments of several jobs."""

    name: str
    media: list[StepMedia]

    @property
    def first(self) -> SegmentRun:
        return self.media[0].tracks[self.name]

    @property
    def init_path(self) -> str:
        return self.media[0].init_path(self.name)

    @cached_property
    def segments(self) -> list[SegmentRef]:
        timescale = self.first.timescale
        return [
            SegmentRef(media.segment_path(self.name, number), segment, segment.ticks / timescale)
            for media in self.media
            for number, segment in enumerate(media.tracks[self.name].segments)
        ]

    @property
    def seconds(self) -> float:
        return sum(ref.seconds for ref in self.segments)

    @property
    def peak_bitrate(self) -> int:
        return max(int(ref.segment.size * 8 / ref.seconds) + 1 for ref in self.segments)

    @property
    def mean_bitrate(self) -> int:
        return int(sum(ref.segment.size for ref in self.segments) * 8 / self.seconds)


class Made(NamedTuple):
    # Which planned range of video or audio `media` belongs to: an index into the plan's `chunks` or
    # `sound_parts`.
    index_in_plan: int
    media: StepMedia


@dataclass(frozen=True)
class Presentation:
    """An encode in progress or finished: its plan, and the segments that have been made so far.

    The video's chunks (ranges of frames) finish in any order, so there may be gaps between them.
    """

    plan: WholePlan
    chunks: Sequence[Made]
    sound_parts: Sequence[Made]

    def chunk_of(self, made: Made) -> Chunk:
        return self.plan.chunks[made.index_in_plan].part(made.media.first, made.media.end)

    def sound_of(self, made: Made) -> SoundPlan:
        return self.plan.sound_parts[made.index_in_plan].part(made.media.first, made.media.end)

    @property
    def media(self) -> list[StepMedia]:
        return [made.media for made in (*self.chunks, *self.sound_parts)]

    @cached_property
    def rungs(self) -> list[Track]:
        return [Track(rung.name, [made.media for made in self.chunks]) for rung in self.plan.rungs]

    @cached_property
    def sounds(self) -> list[Track]:
        return [
            Track(
                sound.name, [media for _, media in self.sound_parts if sound.name in media.tracks]
            )
            for sound in self.plan.sounds
        ]

    @property
    def paths(self) -> list[str]:
        """Every stored file that a player may ask for."""
        return [
            path
            for track in (*self.rungs, *self.sounds)
            for path in (track.init_path, *(ref.path for ref in track.segments))
        ]
