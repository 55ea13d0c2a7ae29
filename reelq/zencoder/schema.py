"""The fields of a job that can be honoured. Any other is refused by name."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from reelq.planning.profile import MOST_STILLS, Options


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _seconds(value: Any) -> Any:
    """A number, or a time code such as 00:01:30.5."""
    if isinstance(value, str):
        parts = reversed(value.split(":", maxsplit=2))
        return sum(float(part) * 60**place for place, part in enumerate(parts))
    return value


def _targets(value: Any) -> Any:
    return [{"url": entry} if isinstance(entry, str) else entry for entry in _listed(value)]


Seconds = Annotated[float, BeforeValidator(_seconds)]
Text = Annotated[str, Field(max_length=2000, coerce_numbers_to_str=True)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=200)]
Header = Annotated[str, Field(pattern=r"^[!-~][ -~]*$", max_length=2000)]


class Notification(Options):
    url: Text
    format: Literal["json"] = "json"
    headers: dict[HeaderName, Header] = Field(default_factory=dict, max_length=100)


Notifications = Annotated[list[Notification], BeforeValidator(_targets), Field(max_length=5)]


class Sized(Options):
    size: str | None = Field(None, pattern=r"^\d{1,4}x\d{1,4}$")
    width: int | None = None
    height: int | None = None

    @property
    def box(self) -> dict[str, int | None]:
        width, height = map(int, self.size.split("x")) if self.size else (self.width, self.height)
        return {"max_width": width, "max_height": height}


class Thumbnails(Sized):
    label: Text | None = None
    number: int | None = None
    interval: float | None = None
    times: list[float] | None = Field(None, max_length=MOST_STILLS)
    format: Literal["png", "jpg"] = "png"
    prefix: str | None = None
    base_url: Text | None = None


class Stream(Options):
    path: Text
    # Every client sends these, so they are accepted. The playlist states measured values instead.
    bandwidth: int | None = None
    resolution: str | None = None
    codecs: str | None = None


class OutputRequest(Sized):
    label: Text | None = None
    type: Literal["standard", "segmented", "playlist"] = "standard"
    url: Text | None = None
    base_url: Text | None = None
    filename: Text | None = None
    secondary_url: Text | None = None
    format: str | None = Field(None, max_length=40)
    video_codec: Literal["h264", "vp9", "av1"] | None = None
    audio_codec: Literal["aac", "opus", "mp3"] | None = None
    skip_video: bool = False
    quality: int | None = None
    video_bitrate: int | None = None
    max_video_bitrate: int | None = None
    audio_bitrate: int | None = None
    max_frame_rate: float | None = None
    start_clip: Seconds | None = None
    clip_length: Seconds | None = None
    thumbnails: Annotated[list[Thumbnails], BeforeValidator(_listed), Field(max_length=1)] = []
    streams: list[Stream] = Field(default_factory=list, max_length=100)
    notifications: Notifications = []


class JobRequest(Options):
    input: str = Field(max_length=8000)
    outputs: Annotated[list[OutputRequest], BeforeValidator(_listed)] = Field(
        [], max_length=16, validation_alias=AliasChoices("outputs", "output")
    )
    notifications: Notifications = []
    pass_through: Text | None = None
    api_key: str | None = None
    test: Literal[False] | None = None
