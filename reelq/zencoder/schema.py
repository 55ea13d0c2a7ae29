"""The fields of a Zencoder job request that reelq honours or safely ignores.

A request with any other field is refused, with an error that names the field.
"""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from reelq.planning.extras import MOST_STILLS
from reelq.planning.formats import AudioCodec, VideoCodec
from reelq.zencoder.values import (
    Fields,
    Grade,
    Headers,
    Off,
    Positive,
    Seconds,
    Size,
    Text,
    Url,
    listed,
)

Permission = Literal["READ", "WRITE", "READ_ACP", "WRITE_ACP", "FULL_CONTROL"]


def _targets(value: Any) -> Any:
    return [{"url": entry} if isinstance(entry, str) else entry for entry in listed(value) if entry]


class Notification(Fields):
    url: Text
    format: Literal["json"] = "json"
    headers: Headers = {}


Notifications = Annotated[list[Notification], BeforeValidator(_targets), Field(max_length=5)]


class Grant(Fields):
    grantee: str = Field(pattern=r"^[\w@:/.+-]{1,200}$")
    permission: Annotated[list[Permission], BeforeValidator(listed)] = Field(
        max_length=5, validation_alias=AliasChoices("permission", "permissions")
    )


class Transfer(Fields):
    """Accepted and ignored: fields that tune Zencoder's transfers or name its credentials."""

    credentials: Text | None = None
    skip_ssl_verify: Off = False
    parallel_upload_limit: int | None = None
    transfer_minimum_rate: float | None = None
    transfer_maximum_rate: float | None = None


class Placed(Transfer):
    base_url: Url | None = None
    filename: Text | None = None
    public: bool = False
    rrs: bool = False
    access_control: Annotated[list[Grant], BeforeValidator(listed), Field(max_length=100)] = []
    headers: Headers = {}


class Sized(Fields):
    size: Size | None = None
    width: int | None = None
    height: int | None = None
    aspect_mode: Literal["preserve", "pad", "crop", "stretch"] = "preserve"


class Thumbnails(Sized, Placed):
    label: Text | None = None
    number: int | None = None
    start_at_first_frame: bool = False
    interval: float | None = None
    interval_in_frames: int | None = None
    times: Annotated[list[Seconds], BeforeValidator(listed), Field(max_length=MOST_STILLS)] = []
    format: Literal["png", "jpg"] = "png"
    prefix: Text = "frame"


class Watermark(Fields):
    url: Text
    x: Text | None = None
    y: Text | None = None
    width: Text | None = None
    height: Text | None = None
    origin: Literal["content", "frame"] = "content"
    opacity: float = 1
    credentials: Text | None = None


class Skip(Fields):
    min_size: Size | None = None
    max_size: Size | None = None
    min_duration: Seconds | None = None
    max_duration: Seconds | None = None
    min_video_bitrate: float | None = None
    max_video_bitrate: float | None = None
    min_audio_bitrate: float | None = None
    max_audio_bitrate: float | None = None
    require_video: bool = False
    require_audio: bool = False


class Stream(Fields):
    path: Text
    source: Text | None = None
    # The fields below are accepted because clients send them, but they are ignored. The master
    # playlist states the values that reelq measures in the encoded stream.
    bandwidth: float | None = None
    resolution: str | None = None
    codecs: str | None = None


class Picture(Sized):
    video_codec: VideoCodec | None = None
    skip_video: bool = False
    upscale: bool = False
    quality: Grade | None = None
    crf: float | None = None
    speed: Grade = 3
    video_bitrate: Positive | None = None
    max_video_bitrate: Positive | None = None
    bitrate_cap: Positive | None = None
    decoder_bitrate_cap: Positive | None = None
    buffer_size: Positive | None = None
    decoder_buffer_size: Positive | None = None
    frame_rate: Positive | None = None
    max_frame_rate: Positive | None = None
    keyframe_interval: Positive | None = None
    forced_keyframe_interval: Positive | None = None
    keyframe_rate: Positive | None = None
    forced_keyframe_rate: Positive | None = None
    h264_profile: Literal["baseline", "main", "high"] | None = None
    h264_level: float | None = None
    h264_bframes: int | None = None
    watermarks: Annotated[list[Watermark], BeforeValidator(listed), Field(max_length=1)] = Field(
        [], validation_alias=AliasChoices("watermarks", "watermark")
    )
    # The fields below are accepted and ignored, as reelq makes these choices itself. Those of the
    # type `Off` are features that reelq lacks, so a request that sets one to true is refused.
    fixed_keyframe_interval: bool = False
    h264_reference_frames: int | Literal["auto"] | None = None
    one_pass: bool = False
    deinterlace: Literal["detect", "on"] = "detect"
    tuning: Literal["film", "animation", "grain", "psnr", "ssim"] | None = None
    autolevel: Off = False
    constant_bitrate: Off = False
    deblock: Off = False
    sharpen: Off = False
    hint: Off = False


class Sound(Fields):
    audio_codec: AudioCodec | None = None
    skip_audio: bool = False
    audio_bitrate: Positive | None = None
    audio_quality: Grade | None = None
    audio_sample_rate: int | None = None
    audio_channels: int | None = None
    audio_normalize: bool = False
    audio_loudness_level: float | None = None
    # Accepted and ignored: reelq makes these choices itself.
    audio_constant_bitrate: bool = False
    max_aac_profile: Literal["aac-lc", "he-aac", "he-aac-v2"] | None = None
    force_aac_profile: Literal["aac-lc"] | None = None


class Clip(Fields):
    start_clip: Seconds | None = None
    clip_length: Seconds | None = None


class OutputRequest(Picture, Sound, Clip, Placed):
    label: Text | None = None
    type: Literal["standard", "segmented", "playlist", "transfer-only"] = "standard"
    url: Url | None = None
    secondary_url: Url | None = None
    format: str | None = Field(None, max_length=40)
    source: Text | None = None
    segment_seconds: Positive | None = None
    skip: Skip | None = None
    thumbnails: Annotated[list[Thumbnails], BeforeValidator(listed), Field(max_length=10)] = []
    streams: list[Stream] = Field(default_factory=list, max_length=100)
    notifications: Notifications = []
    # Accepted and ignored: reelq makes these choices itself.
    copy_video: bool = False
    copy_audio: bool = False
    generate_md5_checksum: bool = False
    prepare_for_segmenting: Annotated[list[Text], BeforeValidator(listed), Field(max_length=5)] = []
    streaming_delivery_format: Literal["hls"] = "hls"
    hls_optimized_ts: bool = True
    strict: bool = False


class JobRequest(Transfer):
    input: str = Field(max_length=8000)
    outputs: Annotated[list[OutputRequest], BeforeValidator(listed)] = Field(
        [], max_length=16, validation_alias=AliasChoices("outputs", "output")
    )
    notifications: Notifications = []
    pass_through: Text | None = None
    grouping: Text | None = None
    api_key: str | None = None
    test: bool = False
    mock: bool = False
    # The three fields below are accepted, but have no effect on a self-hosted server.
    private: bool = False
    region: Text | None = None
    download_connections: int | None = None
    # The names of per-output fields that the client put at the job's top level, where they are
    # ignored. A validator fills this in, not the client.
    misplaced: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _without_outputs_fields(cls, given: Any) -> Any:
        """Drop per-output fields found at the job's top level, and list their names in `misplaced`.

        Zencoder ignores such fields, so some clients send them there without noticing the mistake.
        """
        if not isinstance(given, dict):
            return given
        misplaced = given.keys() & OutputRequest.model_fields.keys() - cls.model_fields.keys()
        kept = {name: value for name, value in given.items() if name not in misplaced}
        return kept | {"misplaced": sorted(misplaced)}
