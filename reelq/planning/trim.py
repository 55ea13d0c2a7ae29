"""A trim is the time range of a source to keep, in seconds from the untrimmed video's start."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from reelq.base.record import Options, example
from reelq.planning.profile import Profile

CLIP_OPTIONS = ("clip_start", "clip_seconds")


class Trim(Options):
    model_config = example(start=0.5, end=60)

    start: float = Field(0.0, ge=0, le=1e6, description="The start, in seconds of the source.")
    end: float | None = Field(
        None,
        gt=0,
        le=2e6,
        description="The end, in seconds of the source. Null means the source's end.",
    )

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.stop - self.start < 0.001:
            raise ValueError("end: must come after start")
        return self

    @property
    def stop(self) -> float:
        return math.inf if self.end is None else self.end

    @property
    def seconds(self) -> float | None:
        return None if self.end is None else round(self.end - self.start, 6)

    def covers(self, other: "Trim") -> bool:
        return self.start <= other.start and other.stop <= self.stop

    def within(self, start: float, stop: float) -> "Trim | None":
        """The part of the trim between two times, if there is any."""
        start, stop = max(self.start, start), min(self.stop, stop)
        if stop - start < 0.001:
            return None
        return self.but(start=round(start, 6), end=round(stop, 6) if stop < math.inf else None)

    def clipped(self, clip_start: float, clip_seconds: float | None) -> "Trim | None":
        """The range that a profile's `clip_start` and `clip_seconds` select, limited to this trim.

        Returns None if that range lies outside the trim. If `clip_start` is 0, as for a GIF of the
        first six seconds, the range starts where the trim does.
        """
        start = clip_start or self.start
        return self.within(start, start + (clip_seconds or math.inf))


WHOLE = Trim()


def shared_clip(
    profiles: Sequence[Profile], present: Trim = WHOLE, explicit: Sequence[str] = ()
) -> tuple[Trim, list[Profile]]:
    """If all profiles but GIFs clip to the same time range, make that range the video's trim.

    Returns the trim, and the profiles with that clip removed. If their clips differ, returns
    `present`, the video's current trim, and the profiles unchanged.

    `explicit` lists which of `clip_start` and `clip_seconds` the request itself sets in every
    profile. An option in that list may extend the range beyond `present`. An option that is only
    inherited from a named profile may not.
    """
    watched = [profile for profile in profiles if profile.format != "gif"]
    clips = {(profile.clip_start, profile.clip_seconds) for profile in watched}
    if len(clips) != 1:
        return present, list(profiles)
    [(start, seconds)] = clips
    limits = Trim.model_construct(
        start=start if "clip_start" in explicit else present.start,
        end=None if "clip_seconds" in explicit else present.end,
    )
    if not (trim := limits.clipped(start, seconds)):
        return present, list(profiles)
    return trim, [p.but(clip_start=0, clip_seconds=None) if p in watched else p for p in profiles]
