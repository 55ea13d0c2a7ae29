"""Translate the settings of a video rendition or an audio track into ffmpeg's encoder options."""

from reelq.media.encode import colour
from reelq.media.ffmpeg import Options
from reelq.planning.encoding import USUAL_QUALITY, peak_kbps
from reelq.planning.formats import AudioCodec, RungCodec, VideoCodec
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.planning.rung import Encoding

VIDEO_ENCODERS: dict[RungCodec | VideoCodec, str] = {
    "h264": "libx264",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "gif": "gif",
    "vp8": "libvpx",
    "theora": "libtheora",
    "mpeg4": "mpeg4",
    "wmv": "wmv2",
}
AUDIO_ENCODERS: dict[AudioCodec, str] = {
    "aac": "aac",
    "opus": "libopus",
    "mp3": "libmp3lame",
    "vorbis": "libvorbis",
    "wma": "wmav2",
}
_KBPS_TO_ENCODE_AGAIN = 256
_MOST_MONO_KBPS = 96
# Turns off an encoder's periodic keyframes, with an interval longer than any segment. reelq forces
# every keyframe itself, at frames that it has chosen in advance.
_NO_OWN_KEYFRAMES: Options = {"g": 9999}


def needed(profile: Profile) -> list[str]:
    """The encoders that ffmpeg must have for this profile, whatever the source is."""
    if profile.remote:
        return []
    if profile.picture_codec == "gif":
        return [VIDEO_ENCODERS["gif"]]
    names = [AUDIO_ENCODERS[profile.sound_codec], AUDIO_ENCODERS[profile.file_audio_codec]]
    if profile.wants_picture:
        names += [VIDEO_ENCODERS[profile.picture_codec], VIDEO_ENCODERS[profile.file_video_codec]]
    return list(dict.fromkeys(names))


def video(encoding: Encoding, threads: int) -> Options:
    """ffmpeg's options to encode one video rendition.

    The encoder's automatic keyframes are off, so the caller must add options that place keyframes.
    """
    common: Options = {"c:v": VIDEO_ENCODERS[encoding.codec], "threads": threads}
    match encoding.codec:
        case "h264":
            return {**common, **_x264(encoding)}
        case "vp9":
            return {**common, **_libvpx(encoding)}
        case "av1":
            return {**common, **_svt_av1(encoding, threads)}
        case "gif":
            return common


def _x264(encoding: Encoding) -> Options:
    return {
        "preset": encoding.preset,
        "crf": f"{encoding.crf:g}",
        "maxrate": f"{encoding.max_kbps}k",
        "bufsize": f"{encoding.buffer_kbits}k",
        "forced-idr": 1,  # a decoder must be able to start at every forced keyframe
        "a53cc": 0,  # leaves out closed captions that are embedded in the source's picture
        "x264-params": ":".join(encoding.parameters),
    }


def _libvpx(encoding: Encoding) -> Options:
    return {
        "deadline": encoding.preset,
        "crf": f"{encoding.crf:g}",
        # When `crf` is set too, libvpx takes this bitrate as an upper limit.
        "b:v": f"{encoding.max_kbps}k",
        **_NO_OWN_KEYFRAMES,
        **dict(parameter.split("=") for parameter in encoding.parameters),
    }


def _svt_av1(encoding: Encoding, threads: int) -> Options:
    parameters = [f"lp={threads}", *encoding.parameters]  # SVT-AV1 ignores `-threads`
    if encoding.max_kbps:
        parameters.append(f"mbr={encoding.max_kbps}")
    return {
        "preset": encoding.preset,
        "crf": f"{encoding.crf:g}",
        **_NO_OWN_KEYFRAMES,
        "svtav1-params": ":".join(parameters),
    }


def old_video(plan: Plan) -> Options:
    """ffmpeg options that re-encode a downloadable file's video as VP8, Theora, MPEG-4 or WMV.

    A downloadable file normally copies its video from our streaming segments, but those cannot hold
    these old codecs. VP8 gets both a quality level and a bitrate cap. The other encoders accept
    only one of the two.
    """
    profile, top = plan.profile, plan.rungs[0]
    extra_quality, is_theora = profile.quality - USUAL_QUALITY, profile.file_video_codec == "theora"
    bitrate: Options = {"b:v": f"{peak_kbps(profile, plan.rate, top, top)}k"}
    options: Options
    if profile.file_video_codec == "vp8":
        options = {"crf": 14 - 4 * extra_quality, "deadline": "good", "cpu-used": 4, **bitrate}
    elif profile.max_kbps:
        options = bitrate
    else:  # A higher `q:v` means better quality in Theora, but worse in MPEG-4 and WMV.
        options = {"q:v": 7 + extra_quality if is_theora else 4 - extra_quality}
    # Players assume the BT.601 colour matrix for these old codecs, so convert the video to it.
    filters = f"scale=in_color_matrix={colour.output_matrix(plan)}:out_color_matrix=bt601"
    filters += ",format=yuv420p,setparams=colorspace=smpte170m"
    if is_theora:
        # Theora writes nothing for a repeated frame, so a video with a still ending would end
        # early. Brightening the last frame slightly makes Theora write it.
        filters += f",lutyuv=y=val+4:enable='eq(n,{plan.frames - 1})'"
    options = {**options, "vf": filters, "colorspace": "smpte170m"}
    stride = plan.keyframe_stride or round(4 * plan.rate)
    encoder = VIDEO_ENCODERS[profile.file_video_codec]
    return {"c:v": encoder, "r": str(plan.rate), "g": stride, **options}


def _audio_kbps(profile: Profile, channels: int) -> int:
    return profile.audio_kbps if channels > 1 else min(profile.audio_kbps, _MOST_MONO_KBPS)


def audio(profile: Profile, channels: int) -> Options:
    kbps = _KBPS_TO_ENCODE_AGAIN if profile.recodes_sound else _audio_kbps(profile, channels)
    # ffmpeg's `-aac_coder fast` is deliberately not used: it saves a third of the time, but makes
    # loud bass flutter.
    return {"c:a": AUDIO_ENCODERS[profile.sound_codec], "b:a": f"{kbps}k"}


def old_audio(profile: Profile, channels: int) -> Options:
    encoder, kbps = AUDIO_ENCODERS[profile.file_audio_codec], _audio_kbps(profile, channels)
    if profile.file_audio_codec == "vorbis":
        # libvorbis refuses many bitrates, so the bitrate is converted to a quality level (`q:a`).
        # In stereo, level 0 gives about 64 kb/s, and each level above it adds about 16 kb/s.
        return {"c:a": encoder, "q:a": min(max(round(2 * kbps / channels / 16) - 4, 0), 9)}
    # The WMA encoder refuses bitrates below 24 kb/s.
    return {"c:a": encoder, "b:a": f"{max(kbps, 24)}k"}
