"""The nested groups of options in an encoding profile: watermark, stills and conditions."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reelq.base.record import Options

MOST_STILLS = 200
Fit = Literal["inside", "pad", "crop", "stretch"]
_Length = Annotated[str, Field(pattern=r"^\d{1,4}(\.\d{1,6})?%?$", coerce_numbers_to_str=True)]
_Offset = Annotated[
    str, Field(pattern=r"^(-?\d{1,4}(\.\d{1,6})?%?|centered)$", coerce_numbers_to_str=True)
]


class Area(Options):
    """A rectangle, in pixels or in percent of the picture.

    A negative `x` or `y` counts from the right or the bottom edge.
    """

    x: _Offset = "-10"
    y: _Offset = "-10"
    width: _Length | None = None
    height: _Length | None = None


class Watermark(Options):
    image: str = Field(
        "", max_length=1_400_000, description="A PNG or JPEG of up to 1 MB, in base64."
    )
    url: str | None = Field(None, max_length=2000, description="Where to fetch the image instead.")
    position: Literal["top-left", "top-right", "bottom-left", "bottom-right", "center"] = (
        "bottom-right"
    )
    width: float = Field(0.15, gt=0, le=1, description="As a fraction of the picture's width.")
    area: Area | None = Field(
        None, description="Exact placement, instead of `position` and `width`."
    )
    opacity: float = Field(1, gt=0, le=1)

    @model_validator(mode="after")
    def _has_one_image(self) -> Self:
        if bool(self.image) == bool(self.url):
            raise ValueError("needs either image or url")
        return self


class Stills(Options):
    """Frames saved as images: at `times`, at an interval, or `count` in all."""

    count: int = Field(1, ge=1, le=MOST_STILLS)
    from_start: bool = Field(False, description="With `count`, begin at the first frame.")
    interval: float | None = Field(None, ge=0.1)
    interval_frames: int | None = Field(None, ge=1, le=10**8)
    times: tuple[Annotated[float, Field(ge=0)], ...] = Field((), max_length=MOST_STILLS)
    max_width: int = Field(8192, ge=2, le=8192)
    max_height: int = Field(8192, ge=2, le=8192)
    fit: Fit = "inside"
    format: Literal["jpg", "png"] = "jpg"
    prefix: str = Field("frame", pattern=r"^[A-Za-z0-9_-]{1,60}$")

    @model_validator(mode="after")
    def _has_a_box_to_fill(self) -> Self:
        if self.fit != "inside" and max(self.max_width, self.max_height) > 4096:
            raise ValueError(f"fit: {self.fit} needs max_width and max_height, of up to 4096")
        return self

    def moments(self, seconds: float, rate: float) -> list[float]:
        if apart := self.interval or (self.interval_frames or 0) / rate:
            return [n * apart for n in range(MOST_STILLS) if n * apart < seconds]
        if self.times:
            return list(self.times)
        if self.from_start:
            return [seconds * n / self.count for n in range(self.count)]
        return [seconds * (n + 1) / (self.count + 1) for n in range(self.count)]


class Conditions(Options):
    """Conditions that a source must meet, or else the profile is skipped."""

    min_pixels: int | None = None
    max_pixels: int | None = None
    min_seconds: float | None = None
    max_seconds: float | None = None
    min_video_kbps: float | None = None
    max_video_kbps: float | None = None
    min_audio_kbps: float | None = None
    max_audio_kbps: float | None = None
    has_video: bool = False
    has_audio: bool = False

    def first_unmet(self, facts: Mapping[str, Any]) -> str | None:
        """The name of the first condition that the source fails, or None.

        `facts` is the summary of the source file from `SourceFacts.facts`. An unknown bitrate meets
        any condition.
        """
        measures = {
            "pixels": (facts["width"] or 0) * (facts["height"] or 0),
            "seconds": facts["duration_in_ms"] / 1000,
            "video_kbps": facts["video_bitrate_in_kbps"],
            "audio_kbps": facts["audio_bitrate_in_kbps"],
            "video": facts["video_codec"],
            "audio": facts["audio_codec"],
        }
        for name, bound in self.model_dump(exclude_defaults=True).items():
            kind, _, measure = name.partition("_")
            value = measures[measure]
            if kind == "has":
                is_met = bool(value)
            else:
                is_met = value is None or (value >= bound if kind == "min" else value <= bound)
            if not is_met:
                return name
        return None
