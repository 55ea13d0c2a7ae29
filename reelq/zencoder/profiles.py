"""Translate a Zencoder output's video and audio settings into a reelq profile."""

import math
import posixpath
import re
from typing import Any

from reelq.base.errors import BadInput
from reelq.ingest import intake
from reelq.planning.formats import FORMATS
from reelq.planning.profile import SAMPLE_RATES, Profile
from reelq.zencoder import places, schema
from reelq.zencoder.schema import OutputRequest, Sized, Skip, Thumbnails
from reelq.zencoder.values import refusal

Options = dict[str, Any]
TEST_SECONDS = 5
_SPELLINGS = {
    **dict.fromkeys(("m4v", "f4v"), "mp4"),
    **dict.fromkeys(("m4b", "m4r", "f4a", "f4b"), "m4a"),
    **dict.fromkeys(("ogv", "oga", "ogx"), "ogg"),
    **dict.fromkeys(("3g2", "3gpp", "3gp2", "3gpp2"), "3gp"),
    "wma": "wmv",
}
_FORMAT_OF_CODEC = {"vp8": "webm", "vp9": "webm", "theora": "ogg", "wmv": "wmv"}
_FORMAT_OF_SOUND = {"mp3": "mp3", "vorbis": "ogg", "wma": "wmv"}
# The audio bitrate in kbit/s for each value of Zencoder's `audio_quality`.
_AUDIO_KBPS = {1: 48, 2: 80, 3: 128, 4: 160, 5: 192}
_NORMAL_LUFS = -16
# Maps the names of reelq's profile options to Zencoder's names for them, so that an error message
# can name the field that the client sent.
_THEIR_NAMES = {
    "max_width": "width",
    "max_height": "height",
    "fit": "aspect_mode",
    "max_kbps": "video_bitrate",
    "buffer_kbits": "decoder_buffer_size",
    "fps": "frame_rate",
    "max_fps": "max_frame_rate",
    "keyframe_frames": "keyframe_interval",
    "keyframe_seconds": "keyframe_rate",
    "b_frames": "h264_bframes",
    "audio_kbps": "audio_bitrate",
    "sample_rate": "audio_sample_rate",
    "channels": "audio_channels",
    "loudness": "audio_loudness_level",
    "clip_start": "start_clip",
    "clip_seconds": "clip_length",
    "watermark": "watermarks",
    "stills": "thumbnails",
    "count": "number",
    "interval_frames": "interval_in_frames",
}


def _given(options: Options) -> Options:
    return {name: value for name, value in options.items() if value is not None}


def _least(*limits: float | None) -> float | None:
    return min(filter(None, limits), default=None)


def _whole(number: float | None) -> int | None:
    return None if number is None else round(number)


def with_settings_of(source: OutputRequest, output: OutputRequest) -> OutputRequest:
    """Fill in the settings that `output` inherits from the output that it names as its `source`.

    reelq does not chain encodes: both outputs are encoded from the job's input.
    """
    shared = {*schema.Picture.model_fields, *schema.Sound.model_fields, *schema.Clip.model_fields}
    inherited = ({*shared, "skip"} & source.model_fields_set) - output.model_fields_set
    return output.model_copy(update={name: getattr(source, name) for name in inherited})


def profile_of(output: OutputRequest, name: str, field: str, *, is_test: bool) -> Profile:
    if output.streams:
        raise refusal(f"{field}.streams", "only a playlist output has streams")
    options = {
        "extends": "mp4",
        "name": name,
        "clip_start": output.start_clip,
        "clip_seconds": _least(output.clip_length, TEST_SECONDS if is_test else None),
        "only_if": output.skip and _conditions(output.skip),
        **_container(output, field),
    }
    options |= _sound(output, options["format"])
    if options["video"] and FORMATS[options["format"]].video:
        options |= _picture(output, field)
    options["stills"] = _stills(output.thumbnails)
    try:
        [profile] = intake.choose_profiles(_given(options))
    except BadInput as error:
        message = re.sub(r"\bprofile[.:] ?", "", error.message)
        raise refusal(
            field, re.sub(r"\w+", lambda m: _THEIR_NAMES.get(m[0], m[0]), message)
        ) from None
    return profile


def _container(output: OutputRequest, field: str) -> Options:
    by_name = posixpath.splitext(places.file_name(output))[1].lstrip(".")
    spelled = (output.format or by_name).lower()
    has_picture = not output.skip_video and spelled not in ("oga", "wma")
    if output.type == "segmented":
        return _segmented(output, field)
    if output.segment_seconds:
        raise refusal(f"{field}.segment_seconds", "only a segmented output has segments")
    by_codec = _FORMAT_OF_CODEC.get(output.video_codec or "") or (
        "mp4" if output.video_codec else _FORMAT_OF_SOUND.get(output.audio_codec or "", "mp4")
    )
    chosen = _SPELLINGS.get(spelled, spelled) or by_codec
    if chosen not in FORMATS or chosen == "gif":
        known = ", ".join(each for each in FORMATS if each != "gif")
        raise refusal(f"{field}.format", f"{chosen} is not supported; use one of {known}")
    holds = FORMATS[chosen]
    if output.audio_codec not in (None, *holds.audio):
        raise refusal(f"{field}.audio_codec", f"{chosen} takes only {' or '.join(holds.audio)}")
    if holds.video and output.video_codec not in (None, *holds.video):
        raise refusal(f"{field}.video_codec", f"{chosen} takes only {' or '.join(holds.video)}")
    return {"format": chosen, "video": has_picture}


def _segmented(output: OutputRequest, field: str) -> Options:
    """Profile options for an HLS output: fragmented MP4, unless the request needs MPEG-TS."""
    chosen = output.format or ("ts" if output.segment_seconds else "mp4")
    if chosen == "mp4" and output.segment_seconds:
        raise refusal(f"{field}.segment_seconds", "needs the format ts")
    if chosen == "mp4":
        return {"format": "mp4", "hls": True, "video": not output.skip_video}
    if chosen not in ("ts", "aac", "mp3"):
        raise refusal(f"{field}.format", "segments are ts or mp4")
    return {
        "format": "ts",
        "video": chosen == "ts" and not output.skip_video,
        "audio_codec": "mp3" if chosen == "mp3" else None,
        "segment_seconds": output.segment_seconds,
    }


def _box(sized: Sized) -> Options:
    """Convert the frame size that a Zencoder output or thumbnail asks for into profile options.

    Zencoder's `aspect_mode` applies only if both a width and a height are given.
    """
    width, height = map(int, sized.size.lower().split("x")) if sized.size else (None, None)
    width, height = sized.width or width, sized.height or height
    has_shape = width and height and sized.aspect_mode != "preserve"
    return {
        "max_width": width,
        "max_height": height,
        "fit": sized.aspect_mode if has_shape else None,
    }


def _picture(output: OutputRequest, field: str) -> Options:
    box = _box(output)
    caps = (
        output.video_bitrate,
        output.max_video_bitrate,
        output.bitrate_cap,
        output.decoder_bitrate_cap,
    )
    rates = filter(None, (output.keyframe_rate, output.forced_keyframe_rate))
    frames = _least(output.keyframe_interval, output.forced_keyframe_interval)
    options = {
        **box,
        "rungs": [2160],
        "upscale": output.upscale and bool(box["max_width"] or box["max_height"]),
        "codec": output.video_codec,
        "quality": output.quality,
        "crf": output.crf,
        "effort": "thorough" if output.speed < 3 else "fast",
        "max_kbps": _whole(_least(*caps)),
        "buffer_kbits": _whole(output.decoder_buffer_size or output.buffer_size),
        "fps": output.frame_rate,
        "max_fps": _least(output.max_frame_rate, 60),
        "keyframe_frames": _whole(frames and min(frames, 1000)),
        "keyframe_seconds": _least(*(1 / rate for rate in rates)),
        "h264_profile": output.h264_profile,
        "h264_level": output.h264_level,
        "b_frames": output.h264_bframes,
    }
    for mark in output.watermarks:
        if (mark.origin, box["fit"]) == ("frame", "pad"):
            raise refusal(f"{field}.watermarks.0.origin", "must be content if aspect_mode is pad")
        options["watermark"] = {
            "url": places.readable(mark.url, f"{field}.watermarks.0.url"),
            "area": _given(mark.model_dump(include={"x", "y", "width", "height"})),
            "opacity": mark.opacity,
        }
    return options


def _sound(output: OutputRequest, format: str) -> Options:
    rate = output.audio_sample_rate
    # Like Zencoder, round a mistyped sample rate, such as 22054, to the standard rate near it.
    rate = next((usual for usual in SAMPLE_RATES if rate and abs(rate / usual - 1) < 0.01), rate)
    # WebM gets Vorbis instead of Opus in two cases. One is a sample rate other than 48 kHz, as Opus
    # is encoded only at 48 kHz. The other is VP8 video, as a player that needs VP8 may not support
    # Opus.
    needs_vorbis = output.video_codec == "vp8" or rate not in (None, 48000)
    kbps = output.audio_bitrate or _AUDIO_KBPS[output.audio_quality or 3]
    normal = _NORMAL_LUFS if output.audio_normalize else None
    return _given(
        {
            "audio": not output.skip_audio,
            "audio_codec": output.audio_codec
            or ("vorbis" if format == "webm" and needs_vorbis else None),
            "audio_kbps": round(min(kbps, 320)),
            "sample_rate": rate,
            "channels": output.audio_channels,
            "loudness": output.audio_loudness_level or normal,
        }
    )


def _stills(groups: list[Thumbnails]) -> list[Options]:
    """Profile options for each group of thumbnails in a Zencoder output.

    reelq stores all of an output's thumbnails in one folder, even if the client asks for each group
    to be uploaded to a different one. So if two groups have the same file name prefix, the later
    group's prefix gets a suffix.
    """
    found: list[Options] = []
    for number, asked in enumerate(groups):
        prefix = re.sub(r"[^A-Za-z0-9_-]", "_", asked.prefix)[:50]
        is_taken = any(earlier["prefix"] == prefix for earlier in found)
        options = {
            "prefix": f"{prefix}-group{number + 1}" if is_taken else prefix,
            "count": asked.number,
            "from_start": asked.start_at_first_frame,
            "interval_frames": asked.interval_in_frames,
            **asked.model_dump(include={"interval", "times", "format"}),
            **_box(asked),
        }
        found.append(_given(options))
    return found


def _conditions(skip: Skip) -> Options:
    def pixels(size: str | None) -> int | None:
        return math.prod(map(int, size.lower().split("x"))) if size else None

    return {
        "min_pixels": pixels(skip.min_size),
        "max_pixels": pixels(skip.max_size),
        "min_seconds": skip.min_duration,
        "max_seconds": skip.max_duration,
        "min_video_kbps": skip.min_video_bitrate,
        "max_video_kbps": skip.max_video_bitrate,
        "min_audio_kbps": skip.min_audio_bitrate,
        "max_audio_kbps": skip.max_audio_bitrate,
        "has_video": skip.require_video,
        "has_audio": skip.require_audio,
    }
