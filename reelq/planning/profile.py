"""A profile is a set of options that says what to make of a video. It is validated on arrival."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from reelq.base import languages
from reelq.base.record import Options
from reelq.planning.extras import Conditions, Fit, Stills, Watermark
from reelq.planning.formats import FORMATS, AudioCodec, Format, RungCodec, SoundCodec, VideoCodec
from reelq.planning.levels import LEVELS

_LONGEST_NAME = 40
NAME = rf"^[a-z0-9][a-z0-9_-]{{0,{_LONGEST_NAME - 1}}}$"
SAMPLE_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_FEWER_RATES: dict[tuple[Format, AudioCodec], tuple[int, ...]] = {
    ("webm", "opus"): (48000,),
    ("mkv", "opus"): (48000,),
    ("flv", "mp3"): (11025, 22050, 44100, 48000),
    ("mp4", "mp3"): SAMPLE_RATES[3:],
}
_REMOTE_OPTIONS = {
    "name",
    "optional",
    "captions",
    "remote",
    "local_after",
    "clip_start",
    "clip_seconds",
    "quality",
    "max_width",
    "max_height",
}


def _as_groups(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


_StillGroups = Annotated[
    tuple[Stills, ...],
    Field(max_length=10),
    BeforeValidator(_as_groups, json_schema_input_type=Stills | list[Stills] | None),
]


def follower_name(host: str, kind: str) -> str:
    return f"{host[: _LONGEST_NAME - len(kind) - 1]}-{kind}"


def spoken_language(given: str) -> str:
    if given == "auto":
        return given
    if (tag := languages.tag(given)) == languages.UNKNOWN:
        raise ValueError("must be auto, a tag such as pt-BR, or a name such as French")
    return tag


SpokenLanguage = Annotated[str, Field(max_length=35), AfterValidator(spoken_language)]


class Profile(Options):
    name: str = Field("custom", pattern=NAME)
    format: Format = "mp4"
    codec: VideoCodec | None = None
    audio_codec: AudioCodec | None = None
    video: bool = Field(True, description="Set to false to leave the picture out.")
    audio: bool = Field(True, description="Set to false to leave the sound out.")
    hls: bool = False
    dash: bool = False
    av1: bool = Field(False, description="With `hls`: add an AV1 ladder after the H.264 ladder.")
    captions: SpokenLanguage | None = Field(
        None, description="Make captions from speech in this language, or `auto` to detect it."
    )
    # Set only on the extra profile that the option `av1` adds: the name of the H.264 profile whose
    # playlists also list these AV1 renditions. Users cannot set this.
    joins: SkipJsonSchema[str | None] = None
    store_download: bool = Field(
        False, description="With `hls`: store the MP4 whole, so that a CDN or bucket can serve it."
    )
    on_demand: bool = Field(
        False, description="Encode only the opening ahead, and the rest when it is first watched."
    )
    rungs: tuple[Annotated[int, Field(ge=64, le=2160)], ...] = Field(
        (1080,), min_length=1, max_length=8, description="Each rendition's short side, in pixels."
    )
    max_width: int | None = Field(None, ge=16, le=8192)
    max_height: int | None = Field(None, ge=16, le=8192)
    fit: Fit = Field(
        "inside", description="How a picture of another shape fills `max_width` by `max_height`."
    )
    upscale: bool = Field(
        False, description="Enlarge a smaller picture to `max_width` and `max_height`."
    )
    effort: Literal["fast", "thorough"] = "fast"
    quality: int = Field(3, ge=1, le=5)
    crf: float | None = Field(None, ge=1, le=51, description="The H.264 CRF, instead of `quality`.")
    max_kbps: int | None = Field(
        None, ge=20, le=200_000, description="The bitrate cap of the largest rendition."
    )
    buffer_kbits: int | None = Field(
        None, ge=20, le=1_000_000, description="The size of the H.264 decoder's buffer (VBV)."
    )
    fps: float | None = Field(None, ge=1, le=60)
    max_fps: float = Field(60, ge=1, le=60)
    keyframe_frames: int | None = Field(None, ge=1, le=1000)
    keyframe_seconds: float | None = Field(None, gt=0, le=60)
    segment_seconds: float | None = Field(
        None, ge=1, le=60, description="The longest segment, for the format `ts`."
    )
    h264_profile: Literal["baseline", "main", "high"] | None = None
    h264_level: float | None = None
    b_frames: int | None = Field(
        None, ge=0, le=16, description="The most consecutive B-frames, for H.264."
    )
    audio_kbps: int = Field(128, ge=16, le=320)
    sample_rate: int | None = None
    channels: int | None = Field(None, ge=1, le=2)
    loudness: float | None = Field(None, ge=-40, le=-5, description="Target loudness in LUFS.")
    clip_start: float = Field(0, ge=0, le=1e6)
    clip_seconds: float | None = Field(None, gt=0, le=1e6)
    watermark: Watermark | None = None
    stills: _StillGroups = ()
    only_if: Conditions | None = Field(
        None, description="Skip the profile unless the source meets these conditions."
    )
    steps: tuple[Annotated[str, Field(pattern=r"^[\w.]+:\w+$")], ...] = ()
    optional: bool = Field(
        False, description="The video neither waits for this profile nor fails with it."
    )
    remote: bool = False
    local_after: float | None = Field(None, ge=0, le=1e7)

    @property
    def file_video_codec(self) -> VideoCodec:
        return self.codec or next(iter(FORMATS[self.format].video), "h264")

    @property
    def file_audio_codec(self) -> AudioCodec:
        return self.audio_codec or next(iter(FORMATS[self.format].audio), "aac")

    @property
    def picture_codec(self) -> RungCodec:
        """The codec in which the video is encoded into segments.

        The downloadable file is made from those segments, and is transcoded if its codec differs.
        """
        if self.format == "gif":
            return "gif"
        match codec := self.file_video_codec:
            case "vp9" | "av1":
                return codec
        return "h264"

    @property
    def sound_codec(self) -> SoundCodec:
        """The codec in which the audio is encoded into segments.

        The code that cuts segments assumes one packet size for each codec, and MP3 below 32 kHz has
        fewer samples per packet than other MP3. Such audio is encoded as AAC, and converted to MP3
        for the downloadable file.
        """
        match self.file_audio_codec:
            case "opus":
                return "opus"
            case "mp3" if (self.sample_rate or 48000) >= 32000:
                return "mp3"
        return "aac"

    @property
    def is_light(self) -> bool:
        """Whether the video is encoded in the quickest way: H.264 at the effort `fast`."""
        return (self.picture_codec, self.effort) == ("h264", "fast")

    @property
    def recodes_picture(self) -> bool:
        return self.picture_codec not in ("gif", self.file_video_codec)

    @property
    def recodes_sound(self) -> bool:
        return self.sound_codec != self.file_audio_codec

    @property
    def wants_picture(self) -> bool:
        return self.video and bool(FORMATS[self.format].video or self.format == "gif")

    @property
    def most_sounds(self) -> int | None:
        return FORMATS[self.format].most_sounds if self.audio else 0

    @property
    def is_clip(self) -> bool:
        return (self.clip_start, self.clip_seconds) != (0, None)

    @property
    def av1_ladder(self) -> "Profile":
        """The extra profile that the option `av1` adds: the same renditions, encoded in AV1.

        The AV1 renditions are encoded only after this profile's H.264 renditions.
        """
        own = self.but(name=follower_name(self.name, "av1"), joins=self.name, codec="av1", crf=None)
        return own.but(av1=False, captions=None, dash=False, on_demand=False, steps=(), stills=())

    def file_name(self, *, has_picture: bool) -> str:
        if self.format == "gif":
            return "preview.gif"
        if has_picture:
            return f"video.{self.format}"
        is_m4a = (self.format, self.file_audio_codec) == ("mp4", "aac")
        return f"audio.{'m4a' if is_m4a else self.format}"

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        for problem in (*self._codec_problems(), *self._other_problems()):
            raise ValueError(problem)
        return self

    def _codec_problems(self) -> Iterator[str]:
        holds = FORMATS[self.format]
        if self.codec and self.codec not in holds.video:
            yield f"codec: {self.format} cannot hold {self.codec}"
        if self.audio_codec and self.audio_codec not in holds.audio:
            yield f"audio_codec: {self.format} cannot hold {self.audio_codec}"
        if not self.wants_picture and self.most_sounds == 0:
            yield f"{'video' if self.audio else 'audio'}: the output would have no picture or sound"
        is_usual = (self.file_video_codec, self.file_audio_codec) == ("h264", "aac")
        if self.hls and not (self.joins or (self.format in ("mp4", "m4a") and is_usual)):
            yield "hls: needs H.264 and AAC in mp4, or m4a; for others, set hls to false"
        if self.segment_seconds and self.format != "ts":
            yield "segment_seconds: needs the format ts"
        if self.crf and self.file_video_codec != "h264":
            yield "crf: is for H.264; use quality"
        if self.h264_level not in (None, *LEVELS):
            yield "h264_level: must be an H.264 level, from 1 to 5.2"
        allowed = _FEWER_RATES.get((self.format, self.file_audio_codec), SAMPLE_RATES)
        if self.sample_rate not in (None, *allowed):
            yield f"sample_rate: must be {' or '.join(map(str, allowed))}"

    def _other_problems(self) -> Iterator[str]:
        if self.on_demand and not self.hls:
            yield "on_demand: needs hls"
        if self.on_demand and (self.steps or self.stills):
            yield "on_demand: own steps and stills need the whole video; set on_demand to false"
        if self.av1 and not (self.hls and self.wants_picture):
            yield "av1: is a second ladder, and needs hls and a picture; for a file, set codec"
        if self.av1 and self.on_demand:
            yield "on_demand: an AV1 ladder needs the whole video; set av1 or on_demand to false"
        if self.captions and self.most_sounds == 0:
            yield "captions: the output has no sound"
        if self.dash and not self.hls:
            yield "dash: shares the segments of hls, which is off"
        if len(self.rungs) > 1 and not self.hls:
            yield "rungs: a single file has one rung; more need hls"
        if self.fit != "inside" and not (self.max_width and self.max_height):
            yield f"fit: {self.fit} needs max_width and max_height"
        if self.upscale and not (self.max_width or self.max_height):
            yield "upscale: needs max_width or max_height"
        if self.watermark and not self.wants_picture:
            yield "watermark: the output has no picture"
        if self.stills and (self.format == "gif" or not self.wants_picture):
            yield "stills: cannot be taken from a gif, or from sound"
        if len({group.prefix for group in self.stills}) < len(self.stills):
            yield "stills: each group needs a prefix of its own"
        if self.format == "gif" and (self.clip_seconds or 31) > 30:
            yield "clip_seconds: a gif lasts 30 seconds at most"
        if self.local_after is not None and not self.remote:
            yield "local_after: only applies to a remote profile"
        asked = self.model_dump(exclude_defaults=True).keys() if self.remote else set()
        for name in sorted(asked - _REMOTE_OPTIONS):
            yield f"{name}: a remote encoder cannot be asked for this"
