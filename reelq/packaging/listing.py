"""The segment URLs, durations and bitrates that HLS and DASH manifests list for each track.

Once every segment is encoded, the URLs are those of the stored files. Until then they are `watch/`
URLs for the planned segments, where a request waits until its segment has been encoded.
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
# The factor by which an audio track's peak bitrate is assumed to exceed its mean. It allows for
# loud passages and the container's overhead.
_SOUND_PEAK = 1.3
_BYTES_PER_FRAME = 16  # How many bytes each frame adds to the header of an MP4 segment.


class Address(NamedTuple):
    plan_id: str
    track: str
    # Which piece of the track holds the segment: the index of a video chunk (a range of frames that
    # one job encodes), or of the equivalent range of audio.
    index_in_plan: int = 0
    # The segment's index within that piece. None means the track's init segment.
    segment: int | None = None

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
    # The segments that one job made at the start of the track. Their record gives the track's
    # codec, timescale and start time.
    first: SegmentRun
    init_url: str
    segments: list[tuple[str, int]]  # Each segment's URL, and its duration in ticks.
    peak_bitrate: int
    mean_bitrate: int | None  # Unknown until every segment exists.
    # For each segment, the number of bytes from its start to the end of its first frame. I-frame
    # playlists use these as byte ranges. The tuple is empty until every segment exists.
    key_sizes: tuple[int, ...] = ()

    @property
    def has_key_sizes(self) -> bool:
        return bool(self.key_sizes) and all(self.key_sizes)


class Listing(NamedTuple):
    plan: WholePlan
    rungs: list[ListedTrack]
    sounds: list[ListedTrack]
    # The duration in seconds of the longest segment in any media playlist of the master playlist.
    # The target duration is derived from it, as HLS requires the same one in all those playlists.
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
    """List every segment that the encode will have, whether it has been encoded yet or not.

    Each segment gets a `watch/` URL, and a request to that URL encodes the segment if it is
    missing. Only each track's first segments must exist already. The listing stays the same as more
    segments are encoded.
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
    """An upper bound on the bitrate of any segment of a rendition, in bits per second.

    The bound comes from the encoder's bitrate cap and buffer size or, for a rendition that is
    copied from the source, from the source's packet sizes. It cannot be measured, because some
    segments may not be encoded yet.
    """
    header = 8 * _BYTES_PER_FRAME * float(plan.rate)
    if rung.copied:
        parts = (
            chunk.part(number, number + 1) if chunk.is_divisible else chunk
            for chunk in plan.chunks
            for number in range(len(chunk.cuts))
        )
        return header + max(8 * part.source_bytes / plan.time_of(part.frames) for part in parts)
    # Within one segment, the encoder may exceed its bitrate cap by the size of its buffer. That
    # excess is spread over a segment of average length.
    usual_seconds = plan.seconds / sum(len(chunk.cuts) for chunk in plan.chunks)
    cap, buffer = rung.encoding.max_kbps or 0, rung.encoding.buffer_kbits or 0
    return header + 1000 * (cap + buffer / usual_seconds)
