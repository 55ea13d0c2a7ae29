"""Encode or copy a time range of an audio track. Long tracks are made in several such parts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from reelq.media import ffmpeg, graph
from reelq.media.encode import encoders
from reelq.media.graph import Filter, Stream, step
from reelq.planning import sound_grid
from reelq.planning.plan import LEAD_SECONDS, Plan, SoundPlan
from reelq.planning.sound_grid import SoundGrid
from reelq.planning.source import Sound

# The values to try in turn for the `even_out` argument of `encode`. False goes first because True
# adds a slow extra pass, which is needed only if the channels or the sample rate change midway.
WAYS = (False, True)
RAW: ffmpeg.Options = {"f": "s16le"}
# The amplitude to which the limiter holds peaks, where 1 is full scale. It is -1.5 dB, so that the
# encoder's overshoot stays under EBU R128's limit of -1 dBTP.
_PEAK = 0.84
# How many seconds before the wanted audio to start decoding, because a decoder's first samples
# after a seek are inaccurate.
_DECODER_RUN_IN = 1
_FADE_SECONDS = 0.005
_SILENT_LUFS = -70  # The loudness that ffmpeg's `ebur128` filter reports for silence.
_MONO_IN_STEREO = {"left": "stereo|c0=c0", "right": "stereo|c1=c0", None: "stereo|c0=c0|c1=c0"}
# Maps the output's number of channels to the `pan` filter's formula that downmixes ambisonic (360°)
# audio. The stereo formula mimics two microphones that face left and right.
_AMBISONIC = {1: "c0=c0", 2: "c0=0.707*c0+0.5*c1|c1=0.707*c0-0.5*c1"}
_UPRIGHT = {1: "c0=0.5*c0-0.5*c1", 2: "c0=c0|c1=-1*c1"}
_CONTAINER = {**ffmpeg.NO_TAGS, **ffmpeg.FRAGMENTED}


def seek_time(plan: Plan, sound: SoundPlan) -> float | None:
    """The source timestamp to seek to for this range of audio, or None to read from the start."""
    early = SoundGrid(plan, sound).from_seconds - _DECODER_RUN_IN
    return plan.origin + early if early > 0 and sound_grid.can_seek(plan, sound) else None


def encode(
    plan: Plan,
    sound: SoundPlan,
    inputs: ffmpeg.Arguments,
    target: Path,
    progress: ffmpeg.Progress | None = None,
    *,
    even_out: bool,
    coding: ffmpeg.Options | None = None,
) -> str:
    """Encode or copy a time range of an audio track to `target`, and return ffmpeg's log.

    The result is fragmented MP4, unless `coding` gives other codec and format options.

    If the channels or the sample rate change midway, as in broadcasts, ffmpeg rebuilds its filters,
    which then lose count of the samples. `even_out=True` avoids that with a first pass that
    converts the audio to one constant format.
    """
    if not even_out and (seek := seek_time(plan, sound)) is not None:
        inputs = [*ffmpeg.seek(round(seek, 3)), *inputs]
    if sound.source.mixed and not even_out:
        # ffmpeg rebuilds its filter graph when the audio format changes, and may hang if the graph
        # has several inputs. `-reinit_filter 0` makes such a change an error instead.
        inputs = ["-reinit_filter", "0", *inputs]
    sources, log = [track(inputs, index) for index in sound.source.indexes], ""
    if sound.copied:
        return ffmpeg.run(copy_command(plan, sound, sources[0], target))
    if even_out:
        evens = [target.with_suffix(f".{index}.mka") for index in sound.source.indexes]
        log = ffmpeg.run(even_out_command(sound, sources, evens))
        sources = [track(["-i", even], 0) for even in evens]
        # The first pass wrote new packets, so the spacing of the source's packets no longer
        # applies.
        sound = sound.but(source=sound.source.but(packet_grid=None))
    gain: list[Filter] = []
    if plan.profile.loudness is not None:
        report = ffmpeg.run(meter_command(plan, sound, sources), level="info")
        gain = gain_filters(report, plan.profile.loudness)
    return log + ffmpeg.run(encode_command(plan, sound, sources, gain, target, coding), progress)


def track(inputs: ffmpeg.Arguments, index: int) -> Stream:
    """One track of an input. It keeps its timestamps, as later steps select audio by them."""
    return graph.track(["-copyts", *inputs], index)


def copy_command(plan: Plan, sound: SoundPlan, source: Stream, target: Path) -> ffmpeg.Arguments:
    grid, options = SoundGrid(plan, sound), {"c:a": "copy", **_CONTAINER}
    if grid.first_made:
        # `-ss` drops the packets before the first wanted one. Its time is set half a packet early,
        # so that rounding cannot change which packet comes first.
        first = grid.time_of(grid.first_made) - grid.packet_samples / 2
        options["ss"] = f"{plan.origin + first / grid.rate - LEAD_SECONDS:.6f}"
    if sound.end_segment:
        options["to"] = f"{plan.origin + grid.to_seconds:.6f}"
    return graph.command(source.output(target, options))


def even_out_command(
    sound: SoundPlan, sources: Sequence[Stream], targets: Sequence[Path]
) -> ffmpeg.Arguments:
    options: ffmpeg.Options = {
        "ar": sound.sample_rate,
        # A downmix may exceed full scale, and the limiter runs only in the next pass. Float samples
        # hold such peaks without clipping.
        "c:a": "pcm_f32le",
        "avoid_negative_ts": "disabled",  # or the muxer would shift a track that starts before 0
    }
    outputs = (
        source.output(
            target,
            {**options, "ac": member.channels if member.ambisonic else min(member.channels, 2)},
        )
        for member, source, target in zip(sound.source.members, sources, targets, strict=True)
    )
    return graph.command(*outputs)


def meter_command(plan: Plan, sound: SoundPlan, sources: Sequence[Stream]) -> ffmpeg.Arguments:
    # `ebur128` logs a line for each frame. `framelog` moves those lines to the verbose level, so
    # that only the final summary is logged.
    metered = _stretch(plan, sound, sources).through(step("ebur128", framelog="verbose"))
    return graph.command(metered.output("-", {"f": "null"}))


def gain_filters(meter_log: str, target_lufs: float) -> list[Filter]:
    """Filters that bring a track's loudness to `target_lufs`. A silent track gets no filters.

    `meter_log` is the log of ffmpeg's `ebur128` filter, which measured the loudness. One gain for
    the whole track preserves its dynamics, and a limiter catches the peaks.
    """
    measured = float(re.findall(r"I:\s+(\S+) LUFS", meter_log)[-1])
    if measured <= _SILENT_LUFS:
        return []
    return [step("volume", volume=f"{target_lufs - measured:.2f}dB"), _limiter(_PEAK)]


def _limiter(peak: float) -> Filter:
    """A peak limiter, without `alimiter`'s default make-up gain and look-ahead delay."""
    return step("alimiter", limit=peak, level=0, latency=1)


def encode_command(
    plan: Plan,
    sound: SoundPlan,
    sources: Sequence[Stream],
    gain: Sequence[Filter],
    target: Path,
    coding: ffmpeg.Options | None = None,
) -> ffmpeg.Arguments:
    options = coding or {**encoders.audio(plan.profile, sound.channels), **_CONTAINER}
    return graph.command(_stretch(plan, sound, sources).through(*gain).output(target, options))


def _stretch(plan: Plan, sound: SoundPlan, sources: Sequence[Stream]) -> Stream:
    """Mix the source tracks, and cut out exactly the time range that `sound` covers.

    Gaps in the source are filled with silence.
    """
    grid, members = SoundGrid(plan, sound), sound.source.members
    # `zero` is the output time from which samples are counted. If ffmpeg can seek exactly in the
    # source, it is the start of this time range. Otherwise it is the start of the whole output, so
    # that separately encoded neighbouring ranges agree on the sample at which they meet.
    zero = grid.from_seconds if sound_grid.can_seek(plan, sound) else 0
    first, end = (round((at - zero) * grid.rate) for at in (grid.from_seconds, grid.to_seconds))
    mix, *others = (
        source.through(*_on_timeline(plan, sound, member, zero), _placed(member, sound.channels))
        for member, source in zip(members, sources, strict=True)
    )
    if others:
        mix = mix.joined(*others, by=step("amix", inputs=len(members), normalize=0))
    # Adding channels or tracks together can clip, so the peaks of such a mix are limited to
    # `_PEAK`. Other audio gets a limiter too, set to full scale, because the source may switch to
    # surround midway and would then be downmixed.
    is_summed = members[0].channels > sound.channels or any(
        member.side is None for member in members[1:]
    )
    return mix.through(
        step("apad"),
        _limiter(_PEAK if is_summed else 1),
        step("atrim", start_sample=first, end_sample=end),
        step("asetpts", expr="PTS-STARTPTS"),
        *_fades(plan, grid),
    )


def _fades(plan: Plan, grid: SoundGrid) -> Iterator[Filter]:
    """Short fades where the output was cut from a longer source, as an abrupt cut would click."""
    if plan.profile.clip_start and not grid.from_seconds:
        yield step("afade", type="in", duration=_FADE_SECONDS)
    if plan.profile.clip_seconds and grid.to_seconds == plan.seconds:
        start = max(0, grid.to_seconds - grid.from_seconds - _FADE_SECONDS)
        yield step("afade", type="out", start_time=f"{start:.6f}", duration=_FADE_SECONDS)


def _placed(member: Sound, channels: int) -> Filter:
    """The filter that maps a source track onto the output's channels.

    Surround sound gets ffmpeg's standard downmix (ITU-R BS.775). The samples are made floats
    because ffmpeg would lower the volume of an integer downmix to prevent clipping.
    """
    if member.channels == 1 and channels == 2:
        return step("pan", args=_MONO_IN_STEREO[member.side])
    layout = "stereo" if channels == 2 else "mono"
    if member.ambisonic:
        return step("pan", args=f"{layout}|{_AMBISONIC[channels]}")
    if member.inverted:
        return step("pan", args=f"{layout}|{_UPRIGHT[channels]}")
    return step("aformat", sample_fmts="fltp", channel_layouts=layout)


def _on_timeline(plan: Plan, sound: SoundPlan, member: Sound, zero: float) -> list[Filter]:
    follow_timestamps: dict[str, int | float] = {
        "async": 1,  # Add silence or drop samples wherever the timestamps jump.
        "min_hard_comp": 0.04,  # Mid-track, ignore jumps of up to this many seconds.
        "first_pts": 0,  # If the audio starts after time 0, fill that gap with silence.
        "min_comp": 0.00001,  # Fill the gap at the start even if it is only this many seconds.
    }
    time = _exact_time(member) if sound_grid.can_seek(plan, sound) else "T"
    return [
        step("asetpts", expr=f"round(({time}-({plan.origin + zero:.7f}))/TB)"),
        step("atrim", start=0),
        step("aresample", sample_rate=sound.sample_rate, **follow_timestamps),
    ]


def _exact_time(track: Sound) -> str:
    """An ffmpeg expression for an audio frame's exact time, undoing the container's rounding.

    It snaps the timestamp to the track's evenly spaced packet times. Audio is encoded in separate
    time ranges, and rounded timestamps would put a click wherever two of them join.
    """
    assert track.packet_grid
    anchor, samples = track.packet_grid
    spacing = f"({samples}/{track.sample_rate})"
    nearest = f"(({anchor:.7f})+round((T-({anchor:.7f}))/{spacing})*{spacing})"
    # A frame that is more than 1.5 ms from the nearest packet time keeps its own timestamp. That
    # happens to a track's first frame if the decoder trims samples from its start.
    return f"if(lt(abs({nearest}-T),0.0015),{nearest},T)"
