"""A profile says what to make of a video. It is data, checked when it is submitted."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from reelq.base.record import Record

Format = Literal["mp4", "webm", "flv", "m4a", "mp3", "gif"]
VideoCodec = Literal["h264", "vp9", "av1"]
RungCodec = VideoCodec | Literal["gif"]
AudioCodec = Literal["aac", "opus", "mp3"]

# The first video codec is the format's default.
VIDEO_CODECS: dict[Format, tuple[VideoCodec, ...]] = {
    "mp4": ("h264", "av1"),
    "webm": ("vp9", "av1"),
    "flv": ("h264",),
}
AUDIO_CODECS: dict[Format, AudioCodec] = {
    "mp4": "aac",
    "webm": "opus",
    "flv": "aac",
    "m4a": "aac",
    "mp3": "mp3",
}
MOST_STILLS = 200
NAME = r"^[a-z0-9][a-z0-9_-]{0,39}$"


class Options(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Watermark(Options):
    image: str = Field(max_length=1_400_000, description="A PNG or JPEG of up to 1 MB, in base64.")
    position: Literal["top-left", "top-right", "bottom-left", "bottom-right", "center"] = (
        "bottom-right"
    )
    width: float = Field(0.15, gt=0, le=1, description="As a share of the picture's width.")
    opacity: float = Field(1, gt=0, le=1)


class Stills(Options):
    """Frames saved as images: at `times`, every `interval` seconds, or `count` in all."""

    count: int = Field(1, ge=1, le=MOST_STILLS)
    interval: float | None = Field(None, ge=0.1)
    times: tuple[Annotated[float, Field(ge=0)], ...] = Field((), max_length=MOST_STILLS)
    max_width: int = Field(8192, ge=2, le=8192)
    max_height: int = Field(8192, ge=2, le=8192)
    format: Literal["jpg", "png"] = "jpg"
    prefix: str = Field("frame", pattern=r"^[A-Za-z0-9_-]{1,60}$")

    def moments(self, seconds: float) -> list[float]:
        if self.interval:
            return [n * self.interval for n in range(MOST_STILLS) if n * self.interval < seconds]
        return list(self.times) or [seconds * (n + 1) / (self.count + 1) for n in range(self.count)]


class Profile(Options):
    name: str = Field("custom", pattern=NAME)
    format: Format = "mp4"
    codec: VideoCodec | None = None
    hls: bool = False
    dash: bool = False
    on_demand: bool = Field(False, description="Encode all but the opening when first watched.")
    rungs: tuple[Annotated[int, Field(ge=64, le=2160)], ...] = Field(
        (1080,), min_length=1, max_length=8, description="Sizes of the short side."
    )
    max_width: int | None = Field(None, ge=16, le=8192)
    max_height: int | None = Field(None, ge=16, le=8192)
    effort: Literal["fast", "thorough"] = "fast"
    quality: int = Field(3, ge=1, le=5)
    max_kbps: int | None = Field(None, ge=50, le=200_000, description="Of the top rung.")
    max_fps: float = Field(60, ge=1, le=60)
    audio_kbps: int = Field(128, ge=32, le=320)
    loudness: float | None = Field(None, ge=-40, le=-5, description="Target in LUFS.")
    clip_start: float = Field(0, ge=0, le=1e6)
    clip_seconds: float | None = Field(None, gt=0, le=1e6)
    watermark: Watermark | None = None
    stills: Stills | None = None
    steps: tuple[Annotated[str, Field(pattern=r"^[\w.]+:\w+$")], ...] = ()
    optional: bool = Field(False, description="The video does not wait for it, or fail with it.")
    remote: bool = False
    local_after: float | None = Field(None, ge=0, le=1e7)

    @property
    def video_codec(self) -> VideoCodec:
        return self.codec or VIDEO_CODECS.get(self.format, ("h264",))[0]

    @property
    def picture_codec(self) -> RungCodec:
        """The codec of this profile's rungs. Unlike `video_codec`, it is right for a GIF too."""
        return "gif" if self.format == "gif" else self.video_codec

    @property
    def wants_picture(self) -> bool:
        return self.format not in ("m4a", "mp3")

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        streamable = self.format in ("mp4", "m4a") and self.video_codec == "h264"
        if self.codec and self.codec not in VIDEO_CODECS.get(self.format, ()):
            raise ValueError(f"codec: {self.format} cannot hold {self.codec}")
        if self.hls and not streamable:
            raise ValueError("hls: needs H.264 in mp4, or m4a; set it to false")
        if self.on_demand and not self.hls:
            raise ValueError("on_demand: needs hls")
        if self.on_demand and (self.steps or self.stills):
            raise ValueError(
                "on_demand: own steps and stills need the whole video; set it to false"
            )
        if self.dash and not self.hls:
            raise ValueError("dash: shares the segments of hls, which is off")
        if len(self.rungs) > 1 and not self.hls:
            raise ValueError("rungs: a single file has one rung; more need hls")
        if self.watermark and not self.wants_picture:
            raise ValueError(f"watermark: {self.format} has no picture")
        if self.stills and self.format in ("m4a", "mp3", "gif"):
            raise ValueError(f"stills: cannot be taken from {self.format}")
        if self.format == "gif" and (self.clip_seconds or 31) > 30:
            raise ValueError("clip_seconds: a gif lasts 30 seconds at most")
        if self.local_after is not None and not self.remote:
            raise ValueError("local_after: only applies to a remote profile")
        if self.remote and (
            more := self.model_dump(exclude_defaults=True).keys() - _REMOTE_OPTIONS
        ):
            raise ValueError(f"{min(more)}: a remote encoder cannot be asked for this")
        return self


_REMOTE_OPTIONS = {
    "name",
    "optional",
    "remote",
    "local_after",
    "quality",
    "max_width",
    "max_height",
}
