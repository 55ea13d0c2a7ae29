"""Encode a sound track from its start: pieces encoded apart would leave a gap at every seam."""

import re
from pathlib import Path

from reelq.media import encoders, ffmpeg
from reelq.planning.plan import Plan, SoundPlan
from reelq.planning.profile import AUDIO_CODECS

_PRIMING = {"aac": 1024, "opus": 312, "mp3": 1105}  # samples that an encoder puts first
_PEAK = 0.84  # -1.5 dB, which leaves the encoder room under R128's -1 dBTP


def first_packet_time(plan: Plan, sound: SoundPlan) -> float:
    if sound.copied:
        assert sound.source.gapless_from is not None
        return sound.source.gapless_from - plan.origin
    return -_PRIMING[AUDIO_CODECS[plan.profile.format]] / sound.sample_rate


def encode(
    plan: Plan,
    sound: SoundPlan,
    inputs: ffmpeg.Arguments,
    target: Path,
    progress: ffmpeg.Progress,
    *,
    even_out: bool,
) -> str:
    """Write fragmented MP4, and return ffmpeg's log.

    Where the channels or the rate change midway, as in broadcasts, ffmpeg rebuilds its filters
    and they lose their place. `even_out` first makes the format constant.
    """
    output: ffmpeg.Arguments = [
        *ffmpeg.NO_TAGS,
        *ffmpeg.FRAGMENTED,
        "-frag_duration",
        "4000000",
        target,
    ]
    source = ["-copyts", *inputs, "-map", f"0:{sound.source.index}"]
    if sound.copied:
        stop = ["-to", f"{plan.origin + sound.seconds:.6f}"] * bool(sound.end_segment)
        return ffmpeg.run([*source, "-c:a", "copy", *stop, *output])
    filters = _on_timeline(plan, sound)
    encoder = encoders.audio(plan.profile, sound.channels)
    log = ""
    if even_out:
        even = target.with_suffix(".mka")
        layout = ["-ac", str(sound.channels), "-ar", str(sound.sample_rate)]
        log = ffmpeg.run([*source, *layout, "-c:a", "flac", "-avoid_negative_ts", "disabled", even])
        source = ["-copyts", "-i", even]
    if plan.profile.loudness is not None:
        filters += _gain(source, filters, plan.profile.loudness)
    return log + ffmpeg.run([*source, "-af", filters, *encoder, *output], progress)


def _on_timeline(plan: Plan, sound: SoundPlan) -> str:
    """From the origin to the end exactly, with silence wherever the source has none."""
    layout = "stereo" if sound.channels == 2 else "mono"
    return (
        f"asetpts=PTS-({plan.origin:.6f})/TB,atrim=start=0,"
        f"aresample={sound.sample_rate}:async=1:min_hard_comp=0.04:first_pts=0"
        f":rematrix_maxval=1,aformat=channel_layouts={layout},apad,atrim=end={sound.seconds:.6f}"
    )


def _gain(source: ffmpeg.Arguments, filters: str, target: float) -> str:
    """One gain for the whole track, so its dynamics stay; a limiter catches the peaks."""
    meter = ["-af", f"{filters},ebur128=framelog=verbose", "-f", "null", "-"]
    measured = float(
        re.findall(r"I:\s+(\S+) LUFS", ffmpeg.run([*source, *meter], level="info"))[-1]
    )
    if measured <= -70:  # silence
        return ""
    return f",volume={target - measured:.2f}dB,alimiter=limit={_PEAK}:level=0:latency=1"
