"""Remux a file: to give it an index and continuous timestamps, or to cut an excerpt."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from reelq.media import ffmpeg
from reelq.media.probe import headers
from reelq.media.probe.headers import Headers, Json
from reelq.media.probe.subtitles import COPIED_FORMATS
from reelq.media.probe.survey import Survey
from reelq.planning.clock import Repair

# The containers in which ffmpeg itself repairs faulty timestamps when it remuxes them: resets,
# rollovers and jumps of over 10 s.
MENDED_BY_FFMPEG = ("mpegts", "mpeg")
_UNINDEXED = ("mpegts", "mpeg", "flv", "wtv")
# The bytes by which a Matroska header points to the file's seek index (its Cues element).
_CUES = bytes.fromhex("53ab841c53bb6b")
# The audio codecs that are copied unchanged when a file is remuxed to Matroska. Other audio is
# converted to FLAC.
_SOUND_THAT_FITS = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "vorbis", "flac", "dts")


def is_needed(found: Headers, head: bytes) -> bool:
    """Whether the file must be remuxed for lack of an index. `head` is its first few kilobytes.

    A Matroska file usually has an index, but a WebM file recorded by a browser has none.
    """
    if found.container == "matroska":
        return _CUES not in head or found.seconds is None
    return found.container in _UNINDEXED


def remux(
    survey: Survey, streams: Sequence[Json], repairs: Mapping[int, Repair], target: Path
) -> bool:
    """Copy the tracks `streams` to `target` in that order, and return whether ffmpeg saw damage.

    `repairs` maps a track's index to the corrections for its timestamps. The result is Matroska,
    except that MP4 stays MP4, as Matroska would lose its rotation and its edit lists.
    """
    form = survey.found.mp4_family or "matroska"
    tracks = [
        word
        for number, stream in enumerate(streams)
        for option, value in _options(stream, repairs, form).items()
        for word in (f"-{option}:{number}", value)
    ]
    maps = [word for stream in streams for word in ("-map", f"0:{stream['index']}")]
    # Matroska needs a timestamp on every packet, and `genpts` works out those that are missing.
    source = [*survey.found.options, "-fflags", "+genpts", *ffmpeg.untrusted(survey.location)]
    # The corrections refer to packets by number and timestamp, so ffmpeg must neither drop nor
    # shift any packet.
    exactly = ["-copyts", "-copyinkf"] if repairs else []
    # Without `-strict unofficial`, ffmpeg would not write 360° projection metadata to an MP4 file.
    output: ffmpeg.Arguments = ["-strict", "unofficial", "-f", form, target]
    return ffmpeg.shows_damage(ffmpeg.run([*source, *maps, *tracks, *exactly, *output]))


def excerpt(
    location: str, tracks: Sequence[int], seek: float | None, end: float, target: Path
) -> float:
    """Copy tracks to `target`, from the keyframe at `seek` (None for the start) up to `end`.

    Both times are timestamps of the source, in seconds. The copy's timestamps may be shifted
    towards 0, but never below it. Return that shift in seconds, which the caller must subtract from
    a source timestamp to find the same moment in the copy.
    """
    form, shift = headers.read(location).mp4_family or "matroska", 0
    source: ffmpeg.Arguments = ["-copyts", *ffmpeg.untrusted(location)]
    if seek is not None:
        source = [*ffmpeg.seek(seek + 1e-4), *source]
        shift = max(0, math.floor(seek) - 1) if form != "matroska" else 0
    options = {"c": "copy", "to": f"{end:.3f}", "output_ts_offset": str(-shift)}
    # MP4 rounds each track's start time to the movie timescale, which by default counts
    # milliseconds. A finer timescale keeps the start times accurate.
    exactly = {} if form == "matroska" else {"movie_timescale": 90_000}
    maps = [word for index in tracks for word in ("-map", f"0:{index}")]
    output = ffmpeg.flags(
        {**options, **exactly, "map_chapters": -1, "strict": "unofficial", "f": form}
    )
    ffmpeg.run([*source, *maps, *output, target])
    return shift


def _options(stream: Json, repairs: Mapping[int, Repair], form: str) -> dict[str, str]:
    codec, repair = stream["codec_name"], repairs.get(stream["index"])
    is_matroska, kind = form == "matroska", stream["codec_type"]
    if kind == "audio" and is_matroska and codec not in _SOUND_THAT_FITS:
        # `repair` refers to the source's packets, which re-encoding replaces. So faulty timestamps
        # are instead rebuilt by counting samples.
        is_faulty = repair and repair.faults
        return {"c": "flac"} | ({"filter": "asetpts=STARTPTS+N/SR/TB"} if is_faulty else {})
    options = {"c": "copy"}
    if kind == "subtitle":
        options["c"] = "ass" if is_matroska and codec not in COPIED_FORMATS else "copy"
        if main := next(iter(repairs.values()), None):
            repair = Repair(jumps=main.jumps)
    if repair and repair.faults:
        options["bsf"] = _retiming(repair, is_matroska)
    return options


def _retiming(repair: Repair, is_matroska: bool) -> str:
    resets = "".join(f"+gte(N,{n})*{seconds:.6f}" for n, seconds in repair.resets.items())
    strays = "".join(f"+eq(N,{n})*({seconds:.6f})" for n, seconds in repair.strays.items())
    jumps = "".join(f"-gte(ld(0),{at:.3f})*{seconds:.6f}" for at, seconds in repair.jumps.items())
    # These are expressions for ffmpeg's `setts` bitstream filter. `st(0,…)` stores a packet's
    # timestamp in seconds, corrected for any clock resets. `ld(0)` reads it back, because the
    # forward jumps to remove are located by that corrected time.
    shown = f"st(0,PTS*TB{resets}{strays});(ld(0){jumps})/TB"
    decoded = f"st(0,DTS*TB{resets});(ld(0){jumps})/TB"
    if not repair.reorder_seconds:
        decoded = shown
    elif is_matroska:
        # Matroska stores no DTS, but ffmpeg needs values that rise and come before each PTS.
        decoded = f"{shown}-{repair.reorder_seconds + 0.05:.3f}/TB"
    decoded = f"st(1,{decoded});if(N,max(ld(1),PREV_OUTDTS+1),ld(1))"
    return f"setts=pts='{shown}':dts='{decoded}'"
