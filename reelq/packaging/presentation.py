"""One output's segments so far, in playing order: what manifests, checks and downloads read."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from reelq.packaging.step_media import Segment, SegmentRun, StepMedia
from reelq.planning.plan import WholePlan


class SegmentRef(NamedTuple):
    path: str
    segment: Segment
    seconds: float


@dataclass(frozen=True)
class Track:
    """A rung or a sound, across the steps that made it."""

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


@dataclass(frozen=True)
class Presentation:
    plan: WholePlan
    # One entry for each chunk and sound part of the plan, which is None until it is made.
    all_chunks: Sequence[StepMedia | None]
    all_sound_parts: Sequence[StepMedia | None]

    @cached_property
    def chunks(self) -> list[StepMedia]:
        """Those that follow each other from the start without a gap."""
        return list(filter(None, itertools.takewhile(bool, self.all_chunks)))

    @cached_property
    def sound_parts(self) -> list[StepMedia]:
        return list(filter(None, itertools.takewhile(bool, self.all_sound_parts)))

    @property
    def made(self) -> list[StepMedia]:
        return list(filter(None, (*self.all_chunks, *self.all_sound_parts)))

    @property
    def playable(self) -> bool:
        has_sound = len(self.sound_parts) >= len(self.plan.sounds)
        return has_sound and bool(self.chunks or not self.plan.chunks)

    @property
    def complete(self) -> bool:
        return all(self.all_chunks) and all(self.all_sound_parts)

    @property
    def seconds_ready(self) -> float:
        return min(track.seconds for track in (*self.rungs[:1], *self.sounds))

    @cached_property
    def rungs(self) -> list[Track]:
        return [Track(rung.name, self.chunks) for rung in self.plan.rungs]

    @cached_property
    def sounds(self) -> list[Track]:
        return [
            Track(sound.name, [media for media in self.sound_parts if sound.name in media.tracks])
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
