"""The options of a request for a thumbnail or animated preview, and the frames that they select."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from reelq.base.errors import BadInput
from reelq.base.record import Options, Record
from reelq.planning.extras import Fit
from reelq.planning.ladder import scaled
from reelq.planning.rung import Size

LARGEST_THUMBNAIL, LARGEST_ANIMATION = 3840, 640  # The limit on width and on height, in pixels.
# The maximum and the default length of an animated preview, in seconds.
LONGEST_ANIMATION, USUAL_ANIMATION = 10, 5
# If a thumbnail request gives no time, the frame is taken at most this many seconds into the video.
_LATEST_STAND_IN = 10


class Thumbnail(Options):
    format: Literal["jpg", "webp", "png"]
    time: float | None = Field(None, ge=0)
    width: int | None = Field(None, ge=1, le=LARGEST_THUMBNAIL)
    height: int | None = Field(None, ge=1, le=LARGEST_THUMBNAIL)
    fit: Fit = "inside"

    @model_validator(mode="after")
    def _has_a_box_to_fill(self) -> Self:
        if self.fit != "inside" and not (self.width and self.height):
            raise ValueError(f"fit: {self.fit} needs both width and height")
        return self

    def box(self, size: tuple[int, int]) -> tuple[int, int]:
        """The box to fit the thumbnail into. A side that the request omits comes from `size`."""
        return self.width or size[0], self.height or size[1]


class Animation(Options):
    format: Literal["webp", "gif", "mp4"]
    start: float | None = Field(None, ge=0)
    end: float | None = Field(None, gt=0)
    width: int = Field(320, ge=2, le=LARGEST_ANIMATION)
    fps: int = Field(12, ge=1, le=30)


class Selection(Record):
    """A range of an output's frames, counted from its start, and the size to decode them at."""

    first: int
    end: int
    step: int = 1  # Every n-th frame is kept.
    size: Size

    @property
    def numbers(self) -> range:
        return range(self.first, self.end, self.step)


class Timeline(Record):
    """The size, frame rate and length of an output's video."""

    top: Size
    rate: float
    seconds: float
    frames: int

    def frame_at(self, seconds: float, parameter: str) -> int:
        """The frame that a player shows at this time. At the very end, that is the last frame."""
        if seconds > self.seconds + 0.001:
            raise BadInput("invalid_request", f"{parameter}: the video ends at {self.seconds:g} s")
        # `seconds` may be a frame's start time that was rounded down to the millisecond. Add half a
        # millisecond, so that it still selects that frame and not the one before.
        return min(math.floor((seconds + 0.0005) * self.rate), self.frames - 1)

    def for_thumbnail(self, asked: Thumbnail) -> Selection:
        """Select a thumbnail's frame: at the requested time, or else early in the video."""
        usual = min(self.seconds / 4, _LATEST_STAND_IN)
        frame = self.frame_at(usual if asked.time is None else asked.time, "time")
        return Selection(first=frame, end=frame + 1, size=self.top)

    def for_animation(self, asked: Animation) -> Selection:
        """Select an animated preview's frames.

        By default the preview starts a quarter of the way into the video, to skip opening titles.
        """
        start = asked.start
        if start is None and asked.end is None:
            start = max(0, min(self.seconds / 4, self.seconds - USUAL_ANIMATION))
        elif start is None:
            start = max(0, (asked.end or 0) - USUAL_ANIMATION)
        end = asked.end or start + USUAL_ANIMATION
        if end <= start or round(min(end, self.seconds) - start, 3) > LONGEST_ANIMATION:
            message = f"end: must come after start, by at most {LONGEST_ANIMATION} s"
            raise BadInput("invalid_request", message)
        first, top = self.frame_at(start, "start"), self.top
        factor = min(1, asked.width / top.width, LARGEST_ANIMATION / top.height)
        return Selection(
            first=first,
            end=min(max(round(min(end, self.seconds) * self.rate), first + 1), self.frames),
            # Lower the frame rate by a whole factor, as dropping frames unevenly looks jerky.
            step=max(1, math.ceil(self.rate / asked.fps - 0.1)),
            size=scaled((top.width, top.height), factor),
        )
