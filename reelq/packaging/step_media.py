"""The segments that a chunk or sound step leaves in storage."""

from reelq.base.record import Record


class Segment(Record):
    size: int
    crc: int
    ticks: int
    key_size: int = 0  # The bytes up to the end of its first frame. Format 1 did not record it.


class SegmentRun(Record):
    """The segments that one step made for one track."""

    codec: str
    setup: int  # A checksum of the decoder's parameters.
    timescale: int
    start: int  # In ticks.
    segments: tuple[Segment, ...]

    @property
    def end(self) -> float:
        return (self.start + sum(segment.ticks for segment in self.segments)) / self.timescale


class StepMedia(Record):
    plan: str  # The id of the plan that it was made from.
    folder: str
    tracks: dict[str, SegmentRun]
    blank: bool = False  # Nothing of the source could be decoded here.
    # Which segments of its chunk or sound part it has. The end is None if it has the last one.
    first: int = 0
    end: int | None = None

    def up_to(self, end: int | None) -> "StepMedia":
        """Without the segments from `end` on, which another step has taken over."""
        if end is None:
            return self
        kept = {
            n: run.but(segments=run.segments[: end - self.first]) for n, run in self.tracks.items()
        }
        return self.but(tracks=kept, end=end)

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
