"""Find a segment's address in the plan, and the segments that come after it."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from reelq.base.errors import Gone, NotFound
from reelq.packaging.listing import Address
from reelq.planning import sound_grid
from reelq.planning.chunks import SEGMENT_SECONDS, Chunk
from reelq.planning.plan import Plan
from reelq.planning.sound_grid import SoundGrid
from reelq.state.records import plans
from reelq.workflow.steps import Kind, Span
from reelq.workflow.video import Video

SOUND_SEGMENTS_AT_ONCE = 4  # Starting ffmpeg costs more than encoding them.
_SOUND_COST = 0.05  # Of a second of picture.


class Stretch(NamedTuple):
    """What one step makes for a viewer."""

    span: Span
    seconds: float
    cost: float  # In seconds of picture.


def no_such_segment() -> NotFound:
    return NotFound("not_found", "The video has no such segment.")


@lru_cache(256)
def _plan(video_id: str, key: str, plan_id: str) -> Plan:
    """A plan never changes. Another one under the same key has another id."""
    plan = plans.plan(video_id, key)
    if plan.id != plan_id:
        raise no_such_segment()
    return plan


@lru_cache(4096)
def _chunk(video_id: str, key: str, plan_id: str, index: int) -> Chunk:
    return plans.chunk(video_id, key, index)


class PlannedTrack(NamedTuple):
    video_id: str
    key: str  # Of its output.
    plan: Plan
    name: str

    @classmethod
    def of(cls, video: Video, address: Address) -> "PlannedTrack":
        """The plan may be that of an output which has been replaced, and is still being played."""
        current = [o.key for o in video.outputs.values() if o.hls and o.plan_id == address.plan_id]
        for key in current or video.leftovers.retired:
            try:
                plan = _plan(video.id, key, address.plan_id)
            except NotFound:
                continue
            names = [rung.name for rung in plan.rungs] + [sound.name for sound in plan.sounds]
            if address.track not in names:
                raise no_such_segment()
            return cls(video.id, key, plan, address.track)
        raise replaced()

    @property
    def is_picture(self) -> bool:
        return any(rung.name == self.name for rung in self.plan.rungs)

    def stretches_from(self, address: Address) -> Iterator[Stretch]:
        """The first has the address's segment. An init segment comes with the track's first."""
        if self.is_picture:
            return self._picture_from(address.index_in_plan, address.segment or 0)
        indexes = [n for n, part in enumerate(self.plan.sound_parts) if part.name == self.name]
        index = indexes[0] if address.segment is None else address.index_in_plan
        if index not in indexes:
            raise no_such_segment()
        return self._sound_from(indexes[indexes.index(index) :], address.segment or 0)

    def chunk(self, index: int) -> Chunk:
        return _chunk(self.video_id, self.key, self.plan.id, index)

    def _picture_from(self, index: int, first: int) -> Iterator[Stretch]:
        if first >= len(self.chunk(index).cuts):
            raise no_such_segment()
        while True:
            chunk = self.chunk(index)
            first = first if chunk.is_divisible else 0
            while first < len(chunk.cuts):
                one = chunk.part(first, first + 1)
                # Far from the source's last keyframe, a step must be long to be worth its run-in.
                count = max(1, one.lead // (4 * one.frames)) if chunk.is_divisible else math.inf
                end = int(first + count) if first + count < len(chunk.cuts) else None
                seconds = self.plan.time_of(chunk.part(first, end).frames)
                yield Stretch(Span(Kind.CHUNK, index, first, end), seconds, seconds)
                first = end or len(chunk.cuts)
            if chunk.end == self.plan.frames:
                return
            index, first = index + 1, 0

    def _sound_from(self, indexes: list[int], first: int) -> Iterator[Stretch]:
        for index in indexes:
            part = self.plan.sound_parts[index]
            total = len(SoundGrid(self.plan, part).segments)
            if first >= total:
                raise no_such_segment()
            while first < total:
                count = SOUND_SEGMENTS_AT_ONCE
                if not sound_grid.can_seek(self.plan, part):  # It is decoded from its start.
                    count = max(count, (part.first_segment + first) // 4)
                end = first + count if first + count < total else None
                seconds = SEGMENT_SECONDS * ((end or total) - first)
                yield Stretch(Span(Kind.SOUND, index, first, end), seconds, _SOUND_COST * seconds)
                first = end or total
            first = 0


def replaced() -> Gone:
    return Gone("playlist_replaced", "This video has been encoded anew. Load its playlist again.")
