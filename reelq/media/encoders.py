"""Which encoder makes each track, and with what options."""

from reelq.planning.profile import AUDIO_CODECS, AudioCodec, Profile
from reelq.planning.rung import Encoding, RungCodec

VIDEO_ENCODERS: dict[RungCodec, str] = {
    "gif": "gif",
    "h264": "libx264",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
}
AUDIO_ENCODERS: dict[AudioCodec, str] = {"aac": "aac", "opus": "libopus", "mp3": "libmp3lame"}


def needed(profile: Profile) -> list[str]:
    if profile.remote:
        return []
    if profile.format == "gif":
        return ["gif"]
    sound = AUDIO_ENCODERS[AUDIO_CODECS[profile.format]]
    return [sound, *[VIDEO_ENCODERS[profile.video_codec]] * profile.wants_picture]


def video(encoding: Encoding, threads: int) -> list[str]:
    """Keyframes are the caller's to place: no encoder adds its own."""
    preset, crf, cap = encoding.preset, f"{encoding.crf:g}", encoding.max_kbps
    match encoding.codec:
        case "h264":
            options = f"-preset {preset} -crf {crf} -forced-idr 1 -a53cc 0"
            options += f" -x264-params {':'.join(encoding.parameters)}"
            options += f" -maxrate {cap}k -bufsize {encoding.buffer_kbits}k"
        case "vp9":
            options = f"-deadline {preset} -crf {crf} -b:v {cap}k -g 9999"
            options += "".join(f" -{pair.replace('=', ' ')}" for pair in encoding.parameters)
        case "av1":
            options = f"-preset {preset} -crf {crf} -g 9999 -svtav1-params lp={threads}"
            if cap:
                options += f":mbr={cap}"
        case "gif":
            options = ""
    return ["-c:v", VIDEO_ENCODERS[encoding.codec], "-threads", str(threads), *options.split()]


def audio(profile: Profile, channels: int) -> list[str]:
    codec = AUDIO_CODECS[profile.format]
    kbps = profile.audio_kbps if channels > 1 else min(profile.audio_kbps, 96)
    return [
        "-c:a",
        AUDIO_ENCODERS[codec],
        "-b:a",
        f"{kbps}k",
        *["-aac_coder", "fast"] * (codec == "aac"),
    ]
