"""What a manifest says of each track: the stored files once all exist, and before that the plan.

A planned segment is listed by an address, at which the server waits for it to be made.
"""

import re
from typing import NamedTuple

from reelq.packaging.presentation import Presentation, SegmentRun, Track
from reelq.planning.plan import WholePlan
from reelq.planning.rung import Rung
from reelq.planning.sound_grid import SoundGrid

WATCH = "watch/"
_ADDRESS = re.compile(
    WATCH + r"([\w-]+)/(\w+)(?:\.mp4|-(0|[1-9]\d{0,5})-(0|[1-9]\d{0,5})\.m4s)", re.ASCII
)
# Audio's peak over its mean bitrate, allowing for loud passages and the container.
_SOUND_PEAK = 1.3
_BYTES_PER_FRAME = 16  # What each frame adds to a segment's header.


class Address(NamedTuple):
    plan_id: str
    track: str
    index_in_plan: int = 0  # The index of the chunk or audio part.
    segment: int | None = None  # The index within that chunk or part. None means the init segment.

    @property
    def file_name(self) -> str:
        ending = ".mp4" if self.segment is None else f"-{self.index_in_plan}-{self.segment}.m4s"
        return self.track + ending

    @classmethod
    def parse(cls, path: str) -> "Address | None":
        if not (parts := _ADDRESS.fullmatch(path)):
            return None
        plan_id, track, index, segment = parts.groups()
        return cls(plan_id, track, int(index), int(segment)) if index else cls(plan_id, track)

    def __str__(self) -> str:
        return f"{WATCH}{self.plan_id}/{self.file_name}"


class ListedTrack(NamedTuple):
    name: str
    first: SegmentRun  # Gives the track's codec, timescale and start.
    init_url: str
    segments: list[tuple[str, int]]  # Each segment's URL, and its duration in ticks.
    peak_bitrate: int
    mean_bitrate: int | None  # Unknown until every segment exists.
    key_sizes: tuple[int, ...] = ()  # Empty until every segment exists. See `Segment.key_size`.

    @property
    def has_key_sizes(self) -> bool:
        return bool(self.key_sizes) and all(self.key_sizes)


class Listing(NamedTuple):
    plan: WholePlan
    rungs: list[ListedTrack]
    sounds: list[ListedTrack]
    # In seconds, across all playlists of one master, which must state the same target duration.
    longest_segment: float


def stored(presentation: Presentation, files_at: str = "") -> Listing:
    def listed(track: Track) -> ListedTrack:
        return ListedTrack(
            track.name,
            track.first,
            files_at + track.init_path,
            [(files_at + ref.path, ref.segment.ticks) for ref in track.segments],
            track.peak_bitrate,
            track.mean_bitrate,
            tuple(ref.segment.key_size for ref in track.segments),
        )

    plan, rungs, sounds = presentation.plan, presentation.rungs, presentation.sounds
    return Listing(plan, list(map(listed, rungs)), list(map(listed, sounds)), plan.longest_segment)


def planned(presentation: Presentation) -> Listing:
    """List every planned segment by its address, whether it exists yet or not.

    This needs only each track's first segments, and does not change as more are made.
    """
    plan = presentation.plan

    def listed(track: Track, ticks: dict[int, list[int]], peak: float) -> ListedTrack:
        segments = [
            (str(Address(plan.id, track.name, index, number)), length)
            for index, lengths in ticks.items()
            for number, length in enumerate(lengths)
        ]
        init_url = str(Address(plan.id, track.name))
        return ListedTrack(track.name, track.first, init_url, segments, int(peak) + 1, None)

    frames = {
        index: [(end - start) * plan.frame_ticks for start, end in chunk.segments]
        for index, chunk in enumerate(plan.chunks)
    }
    rungs = [
        listed(track, frames, _peak_of(rung, plan))
        for rung, track in zip(plan.rungs, presentation.rungs, strict=True)
    ]
    sounds = []
    for sound, track in zip(plan.sounds, presentation.sounds, strict=True):
        samples = {
            index: SoundGrid(plan, part).segment_samples
            for index, part in enumerate(plan.sound_parts)
            if part.name == sound.name
        }
        kbps = sound.source.kbps if sound.copied else plan.profile.audio_kbps
        sounds.append(listed(track, samples, 1000 * kbps * _SOUND_PEAK))
    return Listing(plan, rungs, sounds, plan.longest_segment)


def _peak_of(rung: Rung, plan: WholePlan) -> float:
    """An upper bound on the rung's segment bitrate, in bits per second.

    It comes from the plan, as the segments that are encoded so far say nothing about the rest.
    """
    header = 8 * _BYTES_PER_FRAME * float(plan.rate)
    if rung.copied:
        parts = (
            chunk.part(number, number + 1) if chunk.is_divisible else chunk
            for chunk in plan.chunks
            for number in range(len(chunk.cuts))
        )
        return header + max(8 * part.source_bytes / plan.time_of(part.frames) for part in parts)
    # The encoder may pass its cap by the size of its buffer, once in a segment of usual length.
    usual_seconds = plan.seconds / sum(len(chunk.cuts) for chunk in plan.chunks)
    cap, buffer = rung.encoding.max_kbps or 0, rung.encoding.buffer_kbits or 0
    return header + 1000 * (cap + buffer / usual_seconds)
