"""The segments that chunk and sound steps leave in storage."""

from reelq.base.record import Record


class Segment(Record):
    size: int
    crc: int
    ticks: int


class SegmentRun(Record):
    """The segments that one step made for one rung or sound."""

    codec: str
    setup: int  # a checksum of the decoder's parameters
    timescale: int
    start: int  # ticks
    segments: tuple[Segment, ...]

    @property
    def end(self) -> float:
        return (self.start + sum(segment.ticks for segment in self.segments)) / self.timescale


class StepMedia(Record):
    """What a chunk or sound step left in storage."""

    plan: str
    folder: str
    tracks: dict[str, SegmentRun]
    streamed: bool  # otherwise it goes once the file is assembled
    blank: bool = False  # nothing of the source could be decoded here

    def init_path(self, track: str) -> str:
        return f"{self.folder}/{track}.mp4"

    def segment_path(self, track: str, number: int) -> str:
        return f"{self.folder}/{track}-{number}.m4s"

    @property
    def thumbnails_path(self) -> str:
        return f"{self.folder}/thumbnails.rgb"
