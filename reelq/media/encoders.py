"""Which encoder makes each track, and with what options."""

from reelq.media import x264
from reelq.planning.ladder import Rung
from reelq.planning.plan import Plan
from reelq.planning.profile import AUDIO_CODECS, AudioCodec, Profile, VideoCodec

VIDEO_ENCODERS: dict[VideoCodec, str] = {"h264": "libx264", "vp9": "libvpx-vp9", "av1": "libsvtav1"}
AUDIO_ENCODERS: dict[AudioCodec, str] = {"aac": "aac", "opus": "libopus", "mp3": "libmp3lame"}


def needed(profile: Profile) -> list[str]:
    if profile.remote:
        return []
    if profile.format == "gif":
        return ["gif"]
    sound = AUDIO_ENCODERS[AUDIO_CODECS[profile.format]]
    return [sound, *[VIDEO_ENCODERS[profile.video_codec]] * profile.wants_picture]


def peak_kbps(plan: Plan, rung: Rung) -> int:
    """Smaller pictures need more bits for each pixel."""
    if plan.profile.max_kbps:
        return max(20, int(plan.profile.max_kbps * (rung.pixels / plan.rungs[0].pixels) ** 0.8))
    pace = max(float(plan.rate), 24) / 30
    usual = 6200 * (rung.pixels / (1920 * 1080)) ** 0.83 * min(pace, pace**0.6)
    return max(200, int(usual * 1.4 ** (plan.profile.quality - 3)))


def video(plan: Plan, rung: Rung, threads: int) -> list[str]:
    """Keyframes are the caller's to place: no encoder adds its own."""
    profile, cap = plan.profile, peak_kbps(plan, rung)
    better, thorough = profile.quality - 3, profile.effort == "thorough"
    match profile.video_codec:
        case "h264":
            options = x264.options(plan, rung, cap)
        case "vp9":
            speed = "-deadline good -cpu-used 3" if thorough else "-deadline realtime -cpu-used 7"
            options = f"{speed} -crf {32 - 5 * better} -b:v {cap}k -g 9999 -row-mt 1"
        case "av1":
            options = f"-preset {7 if thorough else 10} -crf {32 - 5 * better} -g 9999"
            options += f" -svtav1-params lp={threads}{f':mbr={cap}' * bool(profile.max_kbps)}"
    return ["-c:v", VIDEO_ENCODERS[profile.video_codec], "-threads", str(threads), *options.split()]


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
