"""Read what a file's headers say about it, without reading its packets."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelq.base import languages
from reelq.base.errors import BadInput
from reelq.media import ffmpeg, process
from reelq.settings import settings

Json = dict[str, Any]
# ffprobe options that look much further into a file than usual, to find tracks that begin late. The
# size is capped at 400 MB because ffprobe keeps all that it probes in memory.
_DEEP_PROBE = ["-probesize", "400M", "-analyzeduration", "86400M"]


@dataclass(frozen=True)
class Headers:
    container: str
    seconds: float | None
    streams: list[Json]
    chapters: list[Json]
    # For each programme (TV channel) of a broadcast recording, the indexes of its tracks.
    programmes: list[set[int]]
    # "mov" for QuickTime, "mp4" for MP4, or None for other formats. ffprobe calls both "mov", but
    # they can hold different codecs.
    mp4_family: str | None
    # The extra options with which ffprobe read the file. ffmpeg needs them to find the same tracks.
    options: Sequence[str]

    def outside_programme_of(self, index: int) -> set[int]:
        own = next((tracks for tracks in self.programmes if index in tracks), None)
        return set().union(*self.programmes) - own if own else set()

    def of_type(self, kind: str) -> list[Json]:
        """The tracks of one kind, with the default track first."""
        found = [stream for stream in self.streams if stream.get("codec_type") == kind]
        return sorted(found, key=lambda stream: not stream["disposition"]["default"])


def is_decodable(stream: Json) -> bool:
    if stream["codec_type"] == "video":
        return bool(stream.get("width") and stream.get("pix_fmt"))
    known = stream.get("sample_fmt", "unknown") != "unknown"
    return bool(known and stream.get("channels") and int(stream.get("sample_rate", 0)))


def language(stream: Json) -> str:
    return languages.tag(stream.get("tags", {}).get("language", "und"))


def describe(location: str | Path, *options: str) -> Json:
    lines: list[bytes] = []
    command = [settings().ffprobe, "-v", "error", "-show_streams", "-show_format", "-of", "json"]
    process.run([*command, *options, *ffmpeg.untrusted(location)], lines.append)
    facts: Json = json.loads(b"".join(lines).decode(errors="replace"))
    return facts


def read(location: str, *, deeply: bool = False) -> Headers:
    """Probe a file's headers, and refuse it if it is not media or its headers exceed a limit.

    The limits are on tracks, pixels and packets. `deeply` also finds tracks that begin late in the
    file, but is slow.
    """
    options = _DEEP_PROBE if deeply else []
    # `-count_packets` reads to the file's end, so even tracks beyond the probe size get listed.
    sections = ["-show_chapters", "-show_programs", *(["-count_packets"] if deeply else [])]
    try:
        facts = describe(location, *options, *sections)
    except process.ProgramFailed as failure:
        raise _refusal(failure.log) from None
    allowed, streams = settings(), facts["streams"]
    if len(streams) > allowed.max_tracks:
        message = f"The file has {len(streams)} tracks; the limit is {allowed.max_tracks}."
        raise BadInput("too_many_tracks", message)
    for stream in streams:
        check_size(stream.get("width", 0), stream.get("height", 0))
    whole = facts["format"]
    seconds = float(whole["duration"]) if "duration" in whole else None
    container, brand = whole["format_name"].split(",")[0], whole.get("tags", {}).get("major_brand")
    found = Headers(
        container,
        seconds,
        streams,
        facts["chapters"],
        [{stream["index"] for stream in each["streams"]} for each in facts["programs"]],
        ("mov" if brand in (None, "qt  ") else "mp4") if container == "mov" else None,
        options,
    )
    if found.container == "mov":
        _check_index(found)
    return found


def check_size(width: int, height: int) -> None:
    if width * height > (most := settings().max_pixels):
        message = f"The picture is {width}x{height}; the limit is {most / 1e6:.0f} megapixels."
        raise BadInput("too_many_pixels", message)


def _check_index(found: Headers) -> None:
    """Refuse an MP4 file whose index lists too many packets, before any of them is read."""

    def count(streams: list[Json]) -> int:
        return sum(int(stream.get("nb_frames", 0)) for stream in streams)

    frames = count(found.of_type("video"))
    # Only AAC and Opus audio is counted. For PCM and some older codecs, `nb_frames` counts samples
    # rather than packets, and so is thousands of times too high.
    sounds = [s for s in found.of_type("audio") if s.get("codec_name") in ("aac", "opus")]
    # The count is not compared with the file's size, as a truncated file may still have its whole
    # index, and can be converted in part.
    check_counts(frames, frames + count(sounds), file_size=None)


def _refusal(log: str) -> BadInput:
    if "moov atom not found" in log:
        return BadInput(
            "incomplete_file",
            "The file was cut off before its index, so it cannot be read. "
            "Copy or export it again, then upload the whole file.",
        )
    return BadInput(
        "not_a_video",
        "This is not a video or sound file that can be read. "
        "Upload the recording itself, such as an MP4, MOV, MKV or WebM file.",
    )


# The most video frames, and the most packets in all tracks, that an upload may have. Probing keeps
# a few bytes in memory for every packet, so these limits bound its memory.
MOST_FRAMES = 11_000_000  # This allows 24 hours at 120 fps.
MOST_PACKETS = 30_000_000  # This allows 24 hours at 60 fps with five audio tracks.


def too_long() -> BadInput:
    hours = settings().max_seconds / 3600
    return BadInput("too_long", f"The video is longer than the limit of {hours:g} hours.")


def check_counts(frames: int, packets: int, file_size: int | None) -> None:
    """Refuse a file that has too many frames, or too many packets in all its tracks together."""
    if frames > MOST_FRAMES:
        problem = f"has more than the limit of {MOST_FRAMES:,} frames"
    elif packets > MOST_PACKETS:
        problem = f"has more than the limit of {MOST_PACKETS:,} packets of picture and sound"
    elif file_size is not None and packets > file_size:
        # The index of a tiny MP4 file can list the same few bytes millions of times.
        problem = f"lists more packets than its {file_size:,} bytes can hold"
    else:
        return
    raise BadInput("too_many_packets", f"The file {problem}.")
