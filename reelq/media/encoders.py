"""Turn the settings of a rung or a sound track into its encoder's options."""

from reelq.media.ffmpeg import Options
from reelq.planning.profile import AUDIO_CODECS, AudioCodec, Profile, RungCodec
from reelq.planning.rung import Encoding

VIDEO_ENCODERS: dict[RungCodec, str] = {
    "h264": "libx264",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "gif": "gif",
}
AUDIO_ENCODERS: dict[AudioCodec, str] = {"aac": "aac", "opus": "libopus", "mp3": "libmp3lame"}
_MOST_MONO_KBPS = 96
# The plan places every keyframe, so an encoder's own interval is set longer than any segment.
_NO_OWN_KEYFRAMES: Options = {"g": 9999}


def needed(profile: Profile) -> list[str]:
    """The encoders that ffmpeg must have for this profile, whatever the source is."""
    if profile.remote:
        return []
    if profile.picture_codec == "gif":
        return [VIDEO_ENCODERS["gif"]]
    names = [AUDIO_ENCODERS[AUDIO_CODECS[profile.format]]]
    if profile.wants_picture:
        names.append(VIDEO_ENCODERS[profile.picture_codec])
    return names


def video(encoding: Encoding, threads: int) -> Options:
    """With these options no encoder adds keyframes of its own, so the caller must force them."""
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
        "b:v": f"{encoding.max_kbps}k",  # beside a CRF, libvpx takes this as a cap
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


def audio(profile: Profile, channels: int) -> Options:
    codec = AUDIO_CODECS[profile.format]
    kbps = profile.audio_kbps if channels > 1 else min(profile.audio_kbps, _MOST_MONO_KBPS)
    # AAC keeps its default coder. The `fast` one saves a third, but makes loud bass flutter.
    return {"c:a": AUDIO_ENCODERS[codec], "b:a": f"{kbps}k"}
