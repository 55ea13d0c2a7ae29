"""Find the segments of an earlier encode that a new one, such as a trim, can reuse unchanged."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.rung import UntunedRung


class Earlier(NamedTuple):
    """An earlier encode of the same source and profile, whose segments may be reusable."""

    plan: Plan
    init_folder: str  # The storage key prefix of the earlier encode's init segments.
    # The earlier encode's frame ranges that have segments in storage. Each range's `stored` field
    # says where its segments are. There may be gaps between the ranges.
    chunks: Sequence[Chunk]

    def shift_to(self, plan: Plan, rungs: Sequence[UntunedRung]) -> int | None:
        """The frame number in the earlier encode at which the new encode, `plan`, starts.

        None if no segment can be reused, because the frame rate, watermark or renditions differ, or
        because the frames or keyframes do not line up.
        """

        def traits(of: Plan, ladder: Sequence[UntunedRung]) -> object:
            return of.rate, of.profile.watermark, [(r.width, r.height, r.copied) for r in ladder]

        frames = (plan.start - self.plan.start) * plan.rate
        is_on_the_grid = abs(frames - round(frames)) < 0.1
        keeps_stride = not round(frames) % (plan.keyframe_stride or 1)
        is_alike = traits(plan, rungs) == traits(self.plan, self.plan.rungs)
        return round(frames) if is_on_the_grid and keeps_stride and is_alike else None

    def within(self, shift: int, total: int, shortest: int) -> Iterator[Chunk]:
        """Yield the earlier encode's segments that the new encode can reuse, grouped as chunks.

        The new encode has `total` frames and starts at the earlier one's frame `shift`. The yielded
        chunks use the new encode's frame numbers.

        A segment is not reused if that would leave a gap of fewer than `shortest` frames at the
        start or end of the new encode. The gap would become a very short segment, whose keyframe
        would inflate the peak bitrate that playlists state.
        """

        def fits(start: int, end: int) -> bool:
            margins = start - shift, shift + total - end
            return all(margin == 0 or margin >= shortest for margin in margins)

        for chunk in self.chunks:
            if kept := [n for n, segment in enumerate(chunk.segments) if fits(*segment)]:
                part = chunk.part(kept[0], kept[-1] + 1)
                yield Chunk(
                    start=part.start - shift,
                    end=part.end - shift,
                    cuts=tuple(cut - shift for cut in part.cuts),
                    keyframes=tuple(frame - shift for frame in part.keyframes),
                    stored=part.stored,
                )
