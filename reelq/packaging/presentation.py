"""One profile's segments so far, in playing order: what manifests, checks and files read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from reelq.packaging.step_media import Segment, SegmentRun, StepMedia
from reelq.planning.plan import WholePlan
from reelq.workflow.steps import Kind, step_name


class SegmentRef(NamedTuple):
    path: str
    segment: Segment
    seconds: float


@dataclass(frozen=True)
class Track:
    """A rung or a sound, across the steps that made it."""

    name: str
    pieces: list[StepMedia]

    @property
    def first(self) -> SegmentRun:
        return self.pieces[0].tracks[self.name]

    @property
    def init_path(self) -> str:
        return self.pieces[0].init_path(self.name)

    @property
    def parts(self) -> list[SegmentRef]:
        return [
            SegmentRef(
                piece.segment_path(self.name, n), segment, segment.ticks / self.first.timescale
            )
            for piece in self.pieces
            for n, segment in enumerate(piece.tracks[self.name].segments)
        ]

    @property
    def peak_bitrate(self) -> int:
        return max(int(part.segment.size * 8 / part.seconds) + 1 for part in self.parts)

    @property
    def mean_bitrate(self) -> int:
        parts = self.parts
        return int(sum(part.segment.size for part in parts) * 8 / sum(p.seconds for p in parts))


@dataclass(frozen=True)
class Presentation:
    plan: WholePlan
    chunks: list[StepMedia]  # without a gap from the first
    sound_pieces: list[StepMedia]

    @classmethod
    def of(cls, plan: WholePlan, pieces: Mapping[str, StepMedia]) -> "Presentation":
        def unbroken(kind: Kind, count: int) -> list[StepMedia]:
            found = []
            for index in range(count):
                piece = pieces.get(step_name(plan.profile.name, kind, index))
                if not piece or piece.plan != plan.id:
                    break
                found.append(piece)
            return found

        chunks = unbroken(Kind.CHUNK, len(plan.chunks))
        return cls(plan, chunks, unbroken(Kind.SOUND, len(plan.sound_parts)))

    @property
    def playable(self) -> bool:
        has_sound = len(self.sound_pieces) >= len(self.plan.sounds)
        return has_sound and bool(self.chunks or not self.plan.chunks)

    @property
    def complete(self) -> bool:
        planned = len(self.plan.chunks), len(self.plan.sound_parts)
        return (len(self.chunks), len(self.sound_pieces)) == planned

    @property
    def seconds_ready(self) -> float:
        lanes = (*self.rungs[:1], *self.sounds)
        return min(sum(part.seconds for part in lane.parts) for lane in lanes)

    @property
    def rungs(self) -> list[Track]:
        return [Track(rung.name, self.chunks) for rung in self.plan.rungs]

    @property
    def sounds(self) -> list[Track]:
        return [
            Track(sound.name, [piece for piece in self.sound_pieces if sound.name in piece.tracks])
            for sound in self.plan.sounds
        ]

    @property
    def paths(self) -> list[str]:
        """Every stored file that a player may ask for."""
        lanes = (*self.rungs, *self.sounds)
        return [path for lane in lanes for path in (lane.init_path, *(p.path for p in lane.parts))]
