"""Find the segments of an earlier output that a new plan can take as they are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.rung import UntunedRung


class Earlier(NamedTuple):
    """An output that the same profile has made of the same source."""

    plan: Plan
    init_folder: str  # As a prefix in storage.
    chunks: Sequence[Chunk]  # Each has `stored` set. There may be gaps between them.

    def shift_to(self, plan: Plan, rungs: Sequence[UntunedRung]) -> int | None:
        """The number, in this earlier output, of the new plan's first frame.

        None if no segment can be reused, because the rate, watermark or rungs differ, or because
        the frames or keyframes do not line up.
        """

        def traits(of: Plan, ladder: Sequence[UntunedRung]) -> object:
            return of.rate, of.profile.watermark, [(r.width, r.height, r.copied) for r in ladder]

        frames = (plan.start - self.plan.start) * plan.rate
        is_on_the_grid = abs(frames - round(frames)) < 0.1
        keeps_stride = not round(frames) % (plan.keyframe_stride or 1)
        is_alike = traits(plan, rungs) == traits(self.plan, self.plan.rungs)
        return round(frames) if is_on_the_grid and keeps_stride and is_alike else None

    def within(self, shift: int, total: int, shortest: int) -> Iterator[Chunk]:
        """The reusable segments within the `total` frames from `shift` on, renumbered from there.

        What is left to encode at each end is nothing, or at least `shortest` frames, because a very
        short segment would overstate the peak bitrate.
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
