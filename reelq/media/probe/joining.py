"""Remux the tracks of a downloaded HLS stream into one file, keeping them in sync."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reelq.base.errors import BadInput
from reelq.media import ffmpeg
from reelq.media.probe import headers
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.packaging.captions import Cue

_TICKS, _ROLLOVER = 90_000, 2**33  # MPEG-TS ticks per second, and where its clock wraps.
# In HLS, a segment of raw audio (such as AAC with no container) starts with an ID3 tag that gives
# its first timestamp, in MPEG-TS ticks.
_ID3_TIME = re.compile(rb"com\.apple\.streaming\.transportStreamTimestamp\x00(.{8})", re.DOTALL)


class Rendition(NamedTuple):
    file: Path
    is_text: bool
    language: str
    name: str
    forced: bool


def join(main: Path, others: Sequence[Rendition], target: Path) -> list[str]:
    """Remux a downloaded HLS stream's video, audio and subtitles into one Matroska file.

    Return warnings for the user about subtitles that were left out.

    ffmpeg is allowed to shift each input to start at 0, since only then does it repair timestamp
    discontinuities. That shift puts the inputs out of sync. To restore sync, each input is delayed
    by how much later than the earliest input it originally started.
    """
    sounds, found = [each for each in others if not each.is_text], headers.read(str(main))
    main_start = _start_of(main)
    lags = [_after(_start_of(sound.file), main_start) for sound in sounds]
    zero = min([0, *lags])
    inputs: ffmpeg.Arguments = []
    for lag, file in zip((0, *lags), (main, *(sound.file for sound in sounds)), strict=True):
        inputs += ["-itsoffset", f"{lag - zero:.6f}", *ffmpeg.untrusted(file)]
    own_sounds = len(found.of_type("audio"))
    options = ["-map", "0:v:0?", "-map", "0:a?"]
    for number, sound in enumerate(sounds):
        options += ["-map", f"{1 + number}:a:0", *_tags(f"a:{own_sounds + number}", sound)]
    texts = [(each, _cues(each.file, main_start, -zero)) for each in others if each.is_text]
    for number, (text, cues) in enumerate(each for each in texts if each[1]):
        text.file.write_text(captions.webvtt(cues, for_hls=False), "utf-8")
        inputs += ["-f", "webvtt", "-i", text.file]
        options += ["-map", f"{1 + len(sounds) + number}:0", *_tags(f"s:{number}", text)]
    try:
        ffmpeg.run([*inputs, *options, "-c", "copy", "-f", "matroska", target])
    except ProgramFailed:
        raise BadInput("unsupported_stream", "The stream's tracks cannot be joined.") from None
    lacking = (text.name[:60] for text, cues in texts if not cues)
    return [f"The subtitles {name!r} hold no WebVTT cues, and were left out." for name in lacking]


def _tags(track: str, rendition: Rendition) -> Iterator[str]:
    yield from (f"-metadata:s:{track}", f"language={rendition.language}")
    yield from (f"-metadata:s:{track}", f"title={rendition.name[:60].replace(chr(0), '')}")
    yield from (f"-disposition:{track}", "forced" if rendition.forced else "0")


def _start_of(file: Path) -> float:
    with file.open("rb") as content:
        head = content.read(1000)
    if head.startswith(b"ID3") and (stated := _ID3_TIME.search(head)):
        return int.from_bytes(stated[1]) / _TICKS
    streams = headers.read(str(file)).streams
    return min((float(each["start_time"]) for each in streams if "start_time" in each), default=0)


def _after(time: float, start: float) -> float:
    """The seconds from `start` to `time`, allowing for MPEG-TS timestamps that wrap around to 0."""
    period = _ROLLOVER / _TICKS
    return (time - start + period / 2) % period - period / 2


def _cues(file: Path, main_start: float, delay: float) -> list[Cue]:
    """Read the cues from a file of concatenated HLS WebVTT segments.

    Times are made relative to `main_start`, the video's first timestamp, and `delay` seconds are
    added. A cue that spans two segments appears in both, and is kept once.
    """
    cues: dict[Cue, None] = {}
    for segment in re.split(r"^\ufeff?WEBVTT", file.read_text("utf-8", "replace"), flags=re.M)[1:]:
        header, shift = segment[:300], 0.0
        if ticks := re.search(r"X-TIMESTAMP-MAP=.*MPEGTS:(\d{1,20})", header):
            local = re.search(r"LOCAL:(?:(\d{1,3}):)?(\d\d):(\d\d\.\d+)", header)
            hours, minutes, seconds = (float(n or 0) for n in (local.groups() if local else "000"))
            shift = (
                _after(int(ticks[1]) / _TICKS, main_start) - 3600 * hours - 60 * minutes - seconds
            )
        cues |= dict.fromkeys(captions.moved(captions.parse(f"WEBVTT{segment}"), shift + delay))
    return captions.cut(captions.in_order(cues), 0, float("inf"))
