"""HLS playlists. They are written on request, so they list exactly what has been published."""

import math
import re
from collections.abc import Callable, Sequence

from reelq.packaging.presentation import Presentation, Track
from reelq.planning.chunks import SEGMENT_SECONDS
from reelq.workflow.video import File

Namer = Callable[[str], str]


def _text(*lines: str) -> str:
    return "\n".join(["#EXTM3U", "#EXT-X-VERSION:7", *lines, ""])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\x00-\x1f\x7f\x85\u2028\u2029]', " ", text) + '"'


def _distinct(labels: list[str]) -> list[str]:
    return [f"{label} {n + 1}" if label in labels[:n] else label for n, label in enumerate(labels)]


def master(streams: Sequence[tuple[Presentation, Namer]], captions: Sequence[File] = ()) -> str:
    variants = (line for stream, named in streams for line in _variants(stream, captions, named))
    return _text("#EXT-X-INDEPENDENT-SEGMENTS", *variants)


def _variants(stream: Presentation, captions: Sequence[File], named: Namer) -> list[str]:
    plan, sounds, group = stream.plan, stream.sounds, f'"{stream.plan.profile.name}-sound"'
    lines = []
    for number, (sound, lane) in enumerate(zip(plan.sounds, sounds, strict=True)):
        language = sound.source.language
        lines.append(
            f"#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID={group},NAME={_quoted(language)},"
            f'LANGUAGE="{language}",DEFAULT={"NO" if number else "YES"},'
            f'AUTOSELECT=YES,CHANNELS="{sound.channels}",URI="{named(lane.name)}.m3u8"'
        )
    lines += [
        f'#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="text",NAME={_quoted(label)},'
        f'LANGUAGE="{text.language}",DEFAULT=NO,AUTOSELECT=YES,URI="{named(text.name)}.m3u8"'
        for text, label in zip(captions, _distinct([text.label for text in captions]), strict=True)
    ]
    groups = f",AUDIO={group}" * bool(sounds) + ',SUBTITLES="text"' * bool(captions)
    peak = max((lane.peak_bitrate for lane in sounds), default=0)
    mean = max((lane.mean_bitrate for lane in sounds), default=0)
    sound_codecs = [lane.first.codec for lane in sounds[:1]]
    for rung, lane in zip(plan.rungs, stream.rungs, strict=True):
        headroom = 1 if stream.complete else 1.5  # later chunks may peak higher
        lines += [
            f"#EXT-X-STREAM-INF:BANDWIDTH={int(lane.peak_bitrate * headroom) + peak},"
            f"AVERAGE-BANDWIDTH={lane.mean_bitrate + mean},"
            f'CODECS="{",".join([lane.first.codec, *sound_codecs])}",'
            f"RESOLUTION={rung.width}x{rung.height},FRAME-RATE={float(plan.rate):.3f}{groups}",
            f"{named(lane.name)}.m3u8",
        ]
    if not plan.rungs:
        alternatives = f",AUDIO={group}" * (len(sounds) > 1)
        lines = lines if alternatives else []
        lines += [
            f"#EXT-X-STREAM-INF:BANDWIDTH={peak},AVERAGE-BANDWIDTH={mean},"
            f'CODECS="{sound_codecs[0]}"{alternatives}',
            f"{named(sounds[0].name)}.m3u8",
        ]
    return lines


def media(stream: Presentation, lane: Track) -> str:
    """While chunks are still to come this is an event: it grows, and plays from its start."""
    plan = stream.plan
    longest = max(
        (end - start for chunk in plan.chunks for start, end in chunk.segments), default=0
    )
    target = max(round(plan.time_of(longest)), SEGMENT_SECONDS + 1)
    ready = math.inf if stream.complete else stream.seconds_ready - 0.001
    lines = [
        f"#EXT-X-TARGETDURATION:{target}",
        f"#EXT-X-PLAYLIST-TYPE:{'VOD' if stream.complete else 'EVENT'}",
        *["#EXT-X-START:TIME-OFFSET=0"] * (not stream.complete),
        f'#EXT-X-MAP:URI="{lane.init_path}"',
    ]
    elapsed = 0.0
    for part in lane.parts:
        if elapsed >= ready:  # no track may run ahead of the others
            break
        lines += [f"#EXTINF:{part.seconds:.6f},", part.path]
        elapsed += part.seconds
    return _text(*lines, *["#EXT-X-ENDLIST"] * stream.complete)


def subtitles(stream: Presentation, text: File) -> str:
    seconds = stream.plan.seconds
    return _text(
        f"#EXT-X-TARGETDURATION:{math.ceil(seconds)}",
        "#EXT-X-PLAYLIST-TYPE:VOD",
        f"#EXTINF:{seconds:.6f},",
        text.name,
        "#EXT-X-ENDLIST",
    )
