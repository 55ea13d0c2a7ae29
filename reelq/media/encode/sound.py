"""Encode or copy one part of an audio track."""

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

# The values of `even_out` to try in turn. Only audio that changes format needs the slower True.
WAYS = (False, True)
RAW: ffmpeg.Options = {"f": "s16le"}
_PEAK = 0.84  # -1.5 dB, which leaves the encoder room under R128's limit of -1 dBTP
_DECODER_RUN_IN = 1  # seconds; a decoder's first output after a seek is not right yet
_FADE_SECONDS = 0.005
_SILENT_LUFS = -70  # what the meter reports when it hears nothing
_MONO_IN_STEREO = {"left": "stereo|c0=c0", "right": "stereo|c1=c0", None: "stereo|c0=c0|c1=c0"}
# Ambisonic downmixes by channel count. Stereo mimics two microphones that face left and right.
_AMBISONIC = {1: "c0=c0", 2: "c0=0.707*c0+0.5*c1|c1=0.707*c0-0.5*c1"}
_UPRIGHT = {1: "c0=0.5*c0-0.5*c1", 2: "c0=c0|c1=-1*c1"}
_CONTAINER = {**ffmpeg.NO_TAGS, **ffmpeg.FRAGMENTED}


def seek_time(plan: Plan, sound: SoundPlan) -> float | None:
    """Where on the source's clock to start reading, or None for its start."""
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
    """Write fragmented MP4, unless `coding` says otherwise, and return ffmpeg's log.

    Where the channels or the sample rate change midway, as in broadcasts, ffmpeg rebuilds its
    filters and they lose their place. `even_out` adds a first pass that makes the format constant.
    """
    if not even_out and (seek := seek_time(plan, sound)) is not None:
        inputs = ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{seek:.3f}", *inputs]
    if sound.source.mixed and not even_out:
        # ffmpeg may hang if it rebuilds a graph with several inputs. This makes that an error.
        inputs = ["-reinit_filter", "0", *inputs]
    sources, log = [track(inputs, index) for index in sound.source.indexes], ""
    if sound.copied:
        return ffmpeg.run(copy_command(plan, sound, sources[0], target))
    if even_out:
        evens = [target.with_suffix(f".{index}.mka") for index in sound.source.indexes]
        log = ffmpeg.run(even_out_command(sound, sources, evens))
        sources = [track(["-i", even], 0) for even in evens]
        sound = sound.but(source=sound.source.but(packet_grid=None))  # its packets are new ones
    gain: list[Filter] = []
    if plan.profile.loudness is not None:
        report = ffmpeg.run(meter_command(plan, sound, sources), level="info")
        gain = gain_filters(report, plan.profile.loudness)
    return log + ffmpeg.run(encode_command(plan, sound, sources, gain, target, coding), progress)


def track(inputs: ffmpeg.Arguments, index: int) -> Stream:
    """One input track, with the source's own timestamps, which are what the plan refers to."""
    return graph.track(["-copyts", *inputs], index)


def copy_command(plan: Plan, sound: SoundPlan, source: Stream, target: Path) -> ffmpeg.Arguments:
    grid, options = SoundGrid(plan, sound), {"c:a": "copy", **_CONTAINER}
    if grid.first_made:
        # `-ss` drops earlier packets. It falls midway between two packets, to be safe from
        # rounding.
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
        "c:a": "pcm_f32le",  # A downmix may pass full scale, until it is limited.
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
    # `framelog` moves the line for every frame to a level that is not logged, leaving the summary.
    metered = _stretch(plan, sound, sources).through(step("ebur128", framelog="verbose"))
    return graph.command(metered.output("-", {"f": "null"}))


def gain_filters(meter_log: str, target_lufs: float) -> list[Filter]:
    """Filters that bring the measured loudness to `target_lufs`. Silence gets none.

    One gain for the whole track preserves its dynamics, and a limiter catches the peaks.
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
    """Mix the sources and cut out exactly the part's time range, with silence in any gaps."""
    grid, members = SoundGrid(plan, sound), sound.source.members
    # After a seek, only timestamps say where the samples belong. Otherwise they are counted from
    # the start, as in every other part, and the stretch is cut out afterwards.
    zero = grid.from_seconds if sound_grid.can_seek(plan, sound) else 0
    first, end = (round((at - zero) * grid.rate) for at in (grid.from_seconds, grid.to_seconds))
    mix, *others = (
        source.through(*_on_timeline(plan, sound, member, zero), _placed(member, sound.channels))
        for member, source in zip(members, sources, strict=True)
    )
    if others:
        mix = mix.joined(*others, by=step("amix", inputs=len(members), normalize=0))
    # A sum of channels or tracks is limited to `_PEAK`. Other audio is still limited to full scale,
    # as it may switch to surround midway.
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
    """Short fades at a clip's ends, where a cut in the middle of a wave would click."""
    if plan.profile.clip_start and not grid.from_seconds:
        yield step("afade", type="in", duration=_FADE_SECONDS)
    if plan.profile.clip_seconds and grid.to_seconds == plan.seconds:
        start = max(0, grid.to_seconds - grid.from_seconds - _FADE_SECONDS)
        yield step("afade", type="out", start_time=f"{start:.6f}", duration=_FADE_SECONDS)


def _placed(member: Sound, channels: int) -> Filter:
    """The filter that maps a source track onto the output's channels.

    Surround gets the downmix of ITU-R BS.775, which ffmpeg does not attenuate for float samples.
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
        "async": 1,  # add silence or drop samples wherever the timestamps jump,
        "min_hard_comp": 0.04,  # if they jump by more than this many seconds,
        "first_pts": 0,  # and also before the first sample,
        "min_comp": 0.00001,  # however little is missing there
    }
    time = _exact_time(member) if sound_grid.can_seek(plan, sound) else "T"
    return [
        step("asetpts", expr=f"round(({time}-({plan.origin + zero:.7f}))/TB)"),
        step("atrim", start=0),
        step("aresample", sample_rate=sound.sample_rate, **follow_timestamps),
    ]


def _exact_time(track: Sound) -> str:
    """An expression for an audio frame's timestamp, without the container's rounding.

    Rounded timestamps would put a click wherever two parts join.
    """
    assert track.packet_grid
    anchor, samples = track.packet_grid
    spacing = f"({samples}/{track.sample_rate})"
    nearest = f"(({anchor:.7f})+round((T-({anchor:.7f}))/{spacing})*{spacing})"
    # The decoder may trim the track's first frame, which is then off the grid and keeps its time.
    return f"if(lt(abs({nearest}-T),0.0015),{nearest},T)"
