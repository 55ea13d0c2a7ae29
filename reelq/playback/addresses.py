"""Look up a segment that a player requests, the segments after it, and where each is stored.

Every segment is fixed in advance by the encoding plan, so it has a name (its address) whether or
not it has been encoded yet.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from reelq.base.errors import NotFound
from reelq.packaging.listing import Address
from reelq.planning import sound_grid
from reelq.planning.chunks import SEGMENT_SECONDS, Chunk
from reelq.planning.plan import Plan
from reelq.planning.rung import Rung
from reelq.planning.sound_grid import SoundGrid
from reelq.state import cache
from reelq.state.records import plans
from reelq.storage import layout
from reelq.workflow import published
from reelq.workflow.output import Output
from reelq.workflow.task import Kind, Span
from reelq.workflow.video import Video

# How many seconds of video to encode in advance, beyond the segment that a viewer has requested.
PREFETCH_SECONDS = 9


class PlannedSegment(NamedTuple):
    address: Address
    span: Span
    seconds: float


def no_such_segment() -> NotFound:
    return NotFound("not_found", "The video has no such segment.")


@lru_cache(256)
def plan_of(video_id: str, output_id: str, plan_id: str) -> Plan:
    """Load an encode's plan: its renditions, frame rate and chunks, fixed before encoding starts.

    Raises if the stored plan is no longer `plan_id`. Caching is safe: a plan never changes, and a
    new plan has a new id.
    """
    plan = plans.plan(video_id, output_id)
    if plan.id != plan_id:
        raise published.replaced()
    return plan


@lru_cache(4096)
def _chunk(video_id: str, output_id: str, plan_id: str, index: int) -> Chunk:
    return plans.chunk(video_id, output_id, index)


class PlannedTrack(NamedTuple):
    """One video rendition or audio track of an encode, whose segments may not all exist yet.

    `video` is the record as it was when this object was made. Later changes in Redis do not show.
    """

    video: Video
    output: Output
    plan: Plan
    name: str

    @classmethod
    def of(cls, video: Video, address: Address) -> "PlannedTrack":
        """The rendition or audio track that a requested segment's name (`address`) belongs to.

        The track may belong to an old encode that has been replaced. Such an encode is kept for a
        while, for viewers who are still watching it.
        """
        playing = (o for o in video.outputs.values() if video.live.has(o) or o.id in video.retired)
        if not (
            output := next((o for o in playing if o.hls and o.plan_id == address.plan_id), None)
        ):
            raise published.replaced()
        plan = plan_of(video.id, output.id, address.plan_id)
        if all(track.name != address.track for track in (*plan.rungs, *plan.sounds)):  # type: ignore[attr-defined]
            raise no_such_segment()
        return cls(video, output, plan, address.track)

    @property
    def rung(self) -> Rung | None:
        return next((rung for rung in self.plan.rungs if rung.name == self.name), None)

    @property
    def kind(self) -> Kind:
        return Kind.CHUNK if self.rung else Kind.SOUND

    @property
    def is_copied(self) -> bool:
        return any(
            each.copied
            for each in (self.rung, *self.plan.sounds)
            if each and each.name == self.name
        )

    @property
    def is_light(self) -> bool:
        """Whether this track's segments take little CPU to make.

        That is true of audio, and of video that is stream-copied from the source.
        """
        return not self.rung or self.is_copied

    def chunk(self, index: int) -> Chunk:
        return _chunk(self.video.id, self.output.id, self.plan.id, index)

    def segments_from(self, address: Address) -> Iterator[PlannedSegment]:
        """Yield the track's segments, from the one that `address` names to the last.

        If `address` names the fMP4 init segment, start at the track's first media segment, because
        the job that makes that segment also makes the init segment.
        """
        assert self.output.outline
        indexes: Sequence[int] = range(self.output.outline.chunks)
        if not self.rung:
            indexes = [n for n, part in enumerate(self.plan.sound_parts) if part.name == self.name]
        start = indexes[0] if address.segment is None else address.index_in_plan
        first = address.segment or 0
        if start not in indexes or first >= len(self._lengths(start)):
            raise no_such_segment()
        for index in indexes[indexes.index(start) :]:
            lengths = self._lengths(index)
            for number in range(first if index == start else 0, len(lengths)):
                span = Span(
                    self.kind, index, number, number + 1 if number + 1 < len(lengths) else None
                )
                own = Address(self.plan.id, self.name, index, number)
                yield PlannedSegment(own, span, lengths[number])

    def _lengths(self, index: int) -> list[float]:
        if self.rung:
            return [self.plan.time_of(end - start) for start, end in self.chunk(index).segments]
        return [SEGMENT_SECONDS] * len(SoundGrid(self.plan, self.plan.sound_parts[index]).segments)

    def prefetch_after(self, address: Address) -> list[PlannedSegment]:
        return _lasting(itertools.islice(self.segments_from(address), 1, None), PREFETCH_SECONDS)

    def frames_of(self, segment: PlannedSegment) -> Chunk:
        """A `Chunk` (a range of frames to encode) that covers only this video segment."""
        return self.chunk(segment.span.index_in_plan).part(segment.span.first, segment.span.end)

    def lead_seconds(self, segment: PlannedSegment) -> float:
        """How many seconds of the source must be decoded and discarded to reach the segment."""
        if self.rung:
            return self.plan.time_of(self.frames_of(segment).lead)
        part = self.plan.sound_parts[segment.span.index_in_plan]
        if sound_grid.can_seek(self.plan, part):
            return 0
        return SEGMENT_SECONDS * (part.first_segment + segment.span.first)

    def run_from(self, segment: PlannedSegment) -> list[PlannedSegment]:
        """The consecutive segments, starting with this one, that one ffmpeg process should make.

        For audio and for stream-copied video, the list never crosses the end of a chunk (the range
        that one background job makes). For re-encoded video, it may. If much of the source must be
        decoded to reach the first segment, more segments are returned, to spread that cost.
        """
        following, seconds = self.segments_from(segment.address), PREFETCH_SECONDS
        if self.is_light:
            index, seconds = segment.span.index_in_plan, 2 * seconds
            following = itertools.takewhile(lambda s: s.span.index_in_plan == index, following)
        return _lasting(following, max(seconds, self.lead_seconds(segment) / 4))

    def made_in_background(self, address: Address) -> str | None:
        """The segment's storage key if the background encode has already made it, or else None.

        The background encode is the ordinary one, which runs whether or not a viewer is waiting.
        """
        span = next(self.segments_from(address)).span
        if not (media := plans.made_with(self.video.id, self.output.id, self.plan.id, span)):
            return None
        if address.segment is None:
            return layout.media(self.video) + media.init_path(self.name)
        return layout.media(self.video) + media.segment_path(self.name, span.first - media.first)

    def cache_key(self, address: Address) -> str:
        return layout.cache(layout.media(self.video), self.plan.id) + address.file_name

    def missing(self, segments: Sequence[PlannedSegment]) -> Iterator[PlannedSegment]:
        """Yield the segments that neither the cache nor the video's background encode has yet."""
        names = [self.cache_key(segment.address) for segment in segments]
        are_cached = cache.has(self.video.id, names) if names else []
        for segment, is_cached in zip(segments, are_cached, strict=True):
            if not (is_cached or self.made_in_background(segment.address)):
                yield segment

    def next_to_prefetch(self, address: Address) -> PlannedSegment | None:
        """The next segment to encode ahead of a viewer who has requested the segment at `address`.

        Segments that exist already, or that a running background job is making, are skipped.
        """
        running = (slot.step for slot in self.video.slots_of(self.output) if slot.token)
        coming = {(step.kind, step.index) for step in running}
        missing = self.missing(self.prefetch_after(address))
        return next((segment for segment in missing if segment.span[:2] not in coming), None)


def readiest_height(video: Video, output: Output) -> int | None:
    """The height of the rendition that a player can most likely start without waiting for encoding.

    Prefer a rendition that is stream-copied from the source. Otherwise, take a sample of the cached
    segments, and choose the rendition with the most. Return None if no rendition is stream-copied
    or in the sample, or if encoding is complete.
    """
    if output.whole or not (output.streams and output.plan_id):
        return None
    sample = Counter(key.rpartition("/")[2].partition("-")[0] for key in cache.sample(video.id))
    rungs = plan_of(video.id, output.id, output.plan_id).rungs
    ready = (rung for rung in rungs if rung.copied or sample[rung.name])
    best = max(ready, key=lambda rung: (rung.copied, sample[rung.name]), default=None)
    return best.height if best else None


def _lasting(segments: Iterator[PlannedSegment], seconds: float) -> list[PlannedSegment]:
    """Take segments until their total length reaches `seconds`, within half a second."""
    found = []
    for segment in segments:
        found.append(segment)
        if (seconds := seconds - segment.seconds) < 0.5:
            break
    return found
