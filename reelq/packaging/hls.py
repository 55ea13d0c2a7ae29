"""HLS playlists. They are written on request, so they list exactly what has been published."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reelq.packaging.presentation import Presentation, Track
from reelq.planning.chunks import SEGMENT_SECONDS

Namer = Callable[[str], str]  # Turns an output's name for a file into its name in URLs.


class TextTrack(NamedTuple):
    name: str  # Of its WebVTT file.
    language: str
    label: str


def _text(*lines: str) -> str:
    return "\n".join(["#EXTM3U", "#EXT-X-VERSION:7", *lines, ""])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\x00-\x1f\x7f\x85\u2028\u2029]', " ", text) + '"'


def _distinct(labels: list[str]) -> list[str]:
    return [f"{label} {n + 1}" if label in labels[:n] else label for n, label in enumerate(labels)]


def master(
    presentations: Sequence[tuple[Presentation, Namer]], captions: Sequence[TextTrack] = ()
) -> str:
    variants = (
        line
        for presentation, named in presentations
        for line in _variants(presentation, captions, named)
    )
    return _text("#EXT-X-INDEPENDENT-SEGMENTS", *variants)


def _variants(presentation: Presentation, captions: Sequence[TextTrack], named: Namer) -> list[str]:
    plan, sounds, group = (
        presentation.plan,
        presentation.sounds,
        f'"{presentation.plan.profile.name}-sound"',
    )
    lines = []
    for number, (sound, track) in enumerate(zip(plan.sounds, sounds, strict=True)):
        language = sound.source.language
        lines.append(
            f"#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID={group},NAME={_quoted(language)},"
            f'LANGUAGE="{language}",DEFAULT={"NO" if number else "YES"},'
            f'AUTOSELECT=YES,CHANNELS="{sound.channels}",URI="{named(track.name)}.m3u8"'
        )
    lines += [
        f'#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="text",NAME={_quoted(label)},'
        f'LANGUAGE="{text.language}",DEFAULT=NO,AUTOSELECT=YES,URI="{named(text.name)}.m3u8"'
        for text, label in zip(captions, _distinct([text.label for text in captions]), strict=True)
    ]
    groups = f",AUDIO={group}" if sounds else ""
    if captions:
        groups += ',SUBTITLES="text"'
    peak = max((track.peak_bitrate for track in sounds), default=0)
    mean = max((track.mean_bitrate for track in sounds), default=0)
    sound_codecs = [track.first.codec for track in sounds[:1]]
    for rung, track in zip(plan.rungs, presentation.rungs, strict=True):
        headroom = 1 if presentation.complete else 1.5  # Later chunks may peak higher.
        lines += [
            f"#EXT-X-STREAM-INF:BANDWIDTH={int(track.peak_bitrate * headroom) + peak},"
            f"AVERAGE-BANDWIDTH={track.mean_bitrate + mean},"
            f'CODECS="{",".join([track.first.codec, *sound_codecs])}",'
            f"RESOLUTION={rung.width}x{rung.height},FRAME-RATE={float(plan.rate):.3f}{groups}",
            f"{named(track.name)}.m3u8",
        ]
    if not plan.rungs:
        alternatives = f",AUDIO={group}" if len(sounds) > 1 else ""
        lines = lines if alternatives else []
        lines += [
            f"#EXT-X-STREAM-INF:BANDWIDTH={peak},AVERAGE-BANDWIDTH={mean},"
            f'CODECS="{sound_codecs[0]}"{alternatives}',
            f"{named(sounds[0].name)}.m3u8",
        ]
    return lines


def media(presentation: Presentation, track: Track) -> str:
    """While chunks are still to come this is an event: it grows, and plays from its start."""
    plan = presentation.plan
    longest = max(
        (end - start for chunk in plan.chunks for start, end in chunk.segments), default=0
    )
    target = max(round(plan.time_of(longest)), SEGMENT_SECONDS + 1)
    ready = math.inf if presentation.complete else presentation.seconds_ready - 0.001
    lines = [f"#EXT-X-TARGETDURATION:{target}"]
    if presentation.complete:
        lines.append("#EXT-X-PLAYLIST-TYPE:VOD")
    else:
        lines += ["#EXT-X-PLAYLIST-TYPE:EVENT", "#EXT-X-START:TIME-OFFSET=0"]
    lines.append(f'#EXT-X-MAP:URI="{track.init_path}"')
    elapsed = 0.0
    for ref in track.segments:
        if elapsed >= ready:  # No track may run ahead of the others.
            break
        lines += [f"#EXTINF:{ref.seconds:.6f},", ref.path]
        elapsed += ref.seconds
    if presentation.complete:
        lines.append("#EXT-X-ENDLIST")
    return _text(*lines)


def subtitles(presentation: Presentation, text: TextTrack) -> str:
    seconds = presentation.plan.seconds
    return _text(
        f"#EXT-X-TARGETDURATION:{math.ceil(seconds)}",
        "#EXT-X-PLAYLIST-TYPE:VOD",
        f"#EXTINF:{seconds:.6f},",
        text.name,
        "#EXT-X-ENDLIST",
    )
