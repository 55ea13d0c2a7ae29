"""What a file says of itself."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelq.base.errors import BadInput
from reelq.media import ffmpeg, process
from reelq.settings import settings

Json = dict[str, Any]


@dataclass(frozen=True)
class Headers:
    container: str
    seconds: float | None
    streams: list[Json]

    def of_type(self, kind: str) -> list[Json]:
        """The default track first."""
        found = [stream for stream in self.streams if stream.get("codec_type") == kind]
        return sorted(found, key=lambda stream: not stream["disposition"]["default"])


def describe(location: str | Path, *options: str) -> Json:
    lines: list[bytes] = []
    command = [settings().ffprobe, "-v", "error", "-show_streams", "-show_format", "-of", "json"]
    process.run([*command, *options, *ffmpeg.untrusted(location)], lines.append)
    facts: Json = json.loads(b"".join(lines).decode(errors="replace"))
    return facts


def read(location: str) -> Headers:
    """A quick look, which refuses what is no video or is past a limit."""
    try:
        facts = describe(location)
    except process.ProgramFailed as failure:
        raise _refusal(failure.log) from None
    limits, streams = settings(), facts["streams"]
    if len(streams) > limits.max_tracks:
        message = f"The file has {len(streams)} tracks; the limit is {limits.max_tracks}."
        raise BadInput("too_many_tracks", message)
    for stream in streams:
        width, height = stream.get("width", 0), stream.get("height", 0)
        if width * height > limits.max_pixels:
            limit = f"{limits.max_pixels / 1e6:.0f} megapixels"
            raise BadInput(
                "too_many_pixels", f"The picture is {width}x{height}; the limit is {limit}."
            )
    whole = facts["format"]
    seconds = float(whole["duration"]) if "duration" in whole else None
    return Headers(whole["format_name"].split(",")[0], seconds, streams)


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
