"""Encode a sound track. It is always done from the start, as separate encodes join with a gap."""

import re
from collections.abc import Sequence
from pathlib import Path

from reelq.media import encoders, ffmpeg, graph
from reelq.media.graph import Filter, Stream, step
from reelq.planning.plan import Plan, SoundPlan
from reelq.planning.profile import AUDIO_CODECS

_PRIMING = {"aac": 1024, "opus": 312, "mp3": 1105}  # the samples that each encoder puts first
_PEAK = 0.84  # -1.5 dB, which leaves the encoder room under R128's limit of -1 dBTP
_SILENT_LUFS = -70  # what the meter reports when it hears nothing
_CONTAINER = {**ffmpeg.NO_TAGS, **ffmpeg.FRAGMENTED}


def first_packet_time(plan: Plan, sound: SoundPlan) -> float:
    """When the first packet plays, in seconds from the video's start. It is usually negative."""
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

    Where the channels or the sample rate change midway, as in broadcasts, ffmpeg rebuilds its
    filters and they lose their place. `even_out` adds a first pass that makes the format constant.
    """
    source, log = track(inputs, sound.source.index), ""
    if sound.copied:
        return ffmpeg.run(copy_command(plan, sound, source, target))
    if even_out:
        even = target.with_suffix(".mka")
        log = ffmpeg.run(even_out_command(sound, source, even))
        source = track(["-i", even], 0)
    gain: list[Filter] = []
    if plan.profile.loudness is not None:
        report = ffmpeg.run(meter_command(plan, sound, source), level="info")
        gain = gain_filters(report, plan.profile.loudness)
    return log + ffmpeg.run(encode_command(plan, sound, source, gain, target), progress)


def track(inputs: ffmpeg.Arguments, index: int) -> Stream:
    """`-copyts` keeps the source's own timestamps, which are what the plan refers to."""
    return graph.track(["-copyts", *inputs], index)


def copy_command(plan: Plan, sound: SoundPlan, source: Stream, target: Path) -> ffmpeg.Arguments:
    options = {"c:a": "copy", **_CONTAINER}
    if sound.end_segment:
        options["to"] = f"{plan.origin + sound.seconds:.6f}"
    return graph.command(source.output(target, options))


def even_out_command(sound: SoundPlan, source: Stream, target: Path) -> ffmpeg.Arguments:
    options: ffmpeg.Options = {
        "ac": sound.channels,
        "ar": sound.sample_rate,
        "c:a": "flac",
        "avoid_negative_ts": "disabled",  # or the muxer would shift a track that starts before 0
    }
    return graph.command(source.output(target, options))


def meter_command(plan: Plan, sound: SoundPlan, source: Stream) -> ffmpeg.Arguments:
    # `framelog` moves the line for every frame to a level that is not logged, leaving the summary.
    metered = source.through(*_on_timeline(plan, sound), step("ebur128", framelog="verbose"))
    return graph.command(metered.output("-", {"f": "null"}))


def gain_filters(meter_log: str, target_lufs: float) -> list[Filter]:
    """One gain serves the whole track, so that its dynamics stay. A limiter catches the peaks."""
    measured = float(re.findall(r"I:\s+(\S+) LUFS", meter_log)[-1])
    if measured <= _SILENT_LUFS:
        return []
    return [
        step("volume", volume=f"{target_lufs - measured:.2f}dB"),
        # By default the limiter would raise the level again, and delay the sound by its look-ahead.
        step("alimiter", limit=_PEAK, level=0, latency=1),
    ]


def encode_command(
    plan: Plan, sound: SoundPlan, source: Stream, gain: Sequence[Filter], target: Path
) -> ffmpeg.Arguments:
    options = {**encoders.audio(plan.profile, sound.channels), **_CONTAINER}
    return graph.command(source.through(*_on_timeline(plan, sound), *gain).output(target, options))


def _on_timeline(plan: Plan, sound: SoundPlan) -> list[Filter]:
    """Give sound from the plan's origin to its end exactly, with silence where there is none."""
    follow_timestamps = {
        "async": 1,  # add silence or drop samples wherever the timestamps jump,
        "min_hard_comp": 0.04,  # if they jump by more than this many seconds,
        "first_pts": 0,  # and also before the first sample
    }
    return [
        step("asetpts", expr=f"PTS-({plan.origin:.6f})/TB"),
        step("atrim", start=0),
        # `rematrix_maxval` scales a mix down from surround sound so that it cannot clip.
        step("aresample", sample_rate=sound.sample_rate, rematrix_maxval=1, **follow_timestamps),
        step("aformat", channel_layouts="stereo" if sound.channels == 2 else "mono"),
        step("apad"),
        step("atrim", end=f"{sound.seconds:.6f}"),
    ]
