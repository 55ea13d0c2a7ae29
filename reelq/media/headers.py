"""Read what a file's headers say about it, without reading its packets."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelq.base.errors import BadInput
from reelq.media import ffmpeg, limits, process
from reelq.settings import settings

Json = dict[str, Any]


@dataclass(frozen=True)
class Headers:
    container: str
    seconds: float | None
    streams: list[Json]

    def of_type(self, kind: str) -> list[Json]:
        """The tracks of one kind, with the default track first."""
        found = [stream for stream in self.streams if stream.get("codec_type") == kind]
        return sorted(found, key=lambda stream: not stream["disposition"]["default"])


def describe(location: str | Path, *options: str) -> Json:
    lines: list[bytes] = []
    command = [settings().ffprobe, "-v", "error", "-show_streams", "-show_format", "-of", "json"]
    process.run([*command, *options, *ffmpeg.untrusted(location)], lines.append)
    facts: Json = json.loads(b"".join(lines).decode(errors="replace"))
    return facts


def read(location: str) -> Headers:
    """This is quick, and refuses a file that is not media or is plainly past a limit."""
    try:
        facts = describe(location)
    except process.ProgramFailed as failure:
        raise _refusal(failure.log) from None
    allowed, streams = settings(), facts["streams"]
    if len(streams) > allowed.max_tracks:
        message = f"The file has {len(streams)} tracks; the limit is {allowed.max_tracks}."
        raise BadInput("too_many_tracks", message)
    for stream in streams:
        width, height = stream.get("width", 0), stream.get("height", 0)
        if width * height > allowed.max_pixels:
            limit = f"{allowed.max_pixels / 1e6:.0f} megapixels"
            raise BadInput(
                "too_many_pixels", f"The picture is {width}x{height}; the limit is {limit}."
            )
    whole = facts["format"]
    seconds = float(whole["duration"]) if "duration" in whole else None
    found = Headers(whole["format_name"].split(",")[0], seconds, streams)
    if found.container == "mov":
        _check_index(found)
    return found


def _check_index(found: Headers) -> None:
    """An MP4 file's index counts its packets, so too many can be refused without a scan."""

    def count(streams: list[Json]) -> int:
        return sum(int(stream.get("nb_frames", 0)) for stream in streams)

    frames = count(found.of_type("video"))
    # For PCM and some older codecs the index counts samples, of which a packet holds thousands.
    sounds = [s for s in found.of_type("audio") if s.get("codec_name") in ("aac", "opus")]
    # The file's size is no limit here, as a file that was cut off still has its whole index.
    limits.check_counts(frames, frames + count(sounds), file_size=None)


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
