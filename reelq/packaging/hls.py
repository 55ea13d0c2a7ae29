"""Write HLS playlists. Each lists the whole video, so a player never has to reload one."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from reelq.base import languages
from reelq.packaging.listing import ListedTrack, Listing
from reelq.planning.chunks import SEGMENT_SECONDS

# A function that turns a file's name into the name that playlists use to link to it. A video may be
# encoded with several profiles, so that name may have a prefix, as in `<profile>.<name>`.
Namer = Callable[[str], str]
# An HLS attribute that says that the video has no embedded captions. Without it, Apple's players
# offer an empty "Unknown CC" track. A source's closed captions are served as subtitles instead.
_NO_CC = "CLOSED-CAPTIONS=NONE"
_MACHINE_MADE = 'CHARACTERISTICS="public.machine-generated",'


class TextTrack(NamedTuple):
    name: str  # The name of the track's WebVTT file.
    language: str
    label: str
    forced: bool = False
    automatic: bool = False


class Ladder(NamedTuple):
    listing: Listing
    named: Namer


def _text(*lines: str) -> str:
    return "\n".join(["#EXTM3U", "#EXT-X-VERSION:7", *lines, ""])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\x00-\x1f\x7f\x85\u2028\u2029]', " ", text) + '"'


def distinct(labels: list[str]) -> list[str]:
    """Make labels unique: a second "English" becomes "English 2", or the next free number."""
    chosen: dict[str, None] = {}
    for label in labels:
        numbered = (f"{label} {number}" for number in itertools.count(2))
        free = (name for name in numbered if name not in labels and name not in chosen)
        chosen[next(free) if label in chosen else label] = None
    return list(chosen)


def _autoselect(traits: Sequence[object]) -> list[str]:
    """The HLS AUTOSELECT attribute for each track, given each track's language and kind.

    A player cannot choose between tracks with equal `traits`, so only the first of them gets YES.
    """
    return [
        f"AUTOSELECT={'YES' if traits.index(each) == n else 'NO'}" for n, each in enumerate(traits)
    ]


def master(variants: Iterable[str]) -> str:
    return _text("#EXT-X-INDEPENDENT-SEGMENTS", *variants)


def transport_variant(url: str, bitrate: int, codecs: str, size: str | None) -> str:
    resolution = f",RESOLUTION={size}" if size else ""
    return f'#EXT-X-STREAM-INF:BANDWIDTH={bitrate},CODECS="{codecs}"{resolution},{_NO_CC}\n{url}'


def _bandwidth(picture: ListedTrack | None, sounds: Sequence[ListedTrack]) -> str:
    """The BANDWIDTH and AVERAGE-BANDWIDTH attributes of one variant in an HLS master playlist.

    Each value is the bitrate of the video rendition `picture` plus the highest bitrate among the
    audio tracks.
    """
    tracks = [*([picture] if picture else []), *sounds]
    peak = max((track.peak_bitrate for track in sounds), default=0)
    mean = max((track.mean_bitrate or 0 for track in sounds), default=0)
    if picture:
        peak, mean = peak + picture.peak_bitrate, mean + (picture.mean_bitrate or 0)
    if any(track.mean_bitrate is None for track in tracks):
        return f"BANDWIDTH={peak}"
    return f"BANDWIDTH={peak},AVERAGE-BANDWIDTH={mean}"


def variants(
    listing: Listing, captions: Sequence[TextTrack], named: Namer, av1: Ladder | None = None
) -> list[str]:
    """The lines of an HLS master playlist for one encode: its audio, captions and renditions.

    `av1` adds the video's AV1 renditions, which use the same audio and caption tracks.
    """
    plan, sounds, group = listing.plan, listing.sounds, f'"{listing.plan.profile.name}-sound"'
    lines, names = [], distinct([languages.name(each.source.language) for each in plan.sounds])
    autoselect = _autoselect([sound.source.language for sound in plan.sounds])
    for number, (sound, track) in enumerate(zip(plan.sounds, sounds, strict=True)):
        language = sound.source.language
        lines.append(
            f"#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID={group},NAME={_quoted(names[number])},"
            f'LANGUAGE="{language}",DEFAULT={"NO" if number else "YES"},'
            f'{autoselect[number]},CHANNELS="{sound.channels}",URI="{named(track.name)}.m3u8"'
        )
    labels = distinct([text.label for text in captions])
    autoselect = _autoselect([(text.language, text.forced, text.automatic) for text in captions])
    lines += [
        f'#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="text",NAME={_quoted(label)},'
        f'LANGUAGE="{text.language}",DEFAULT=NO,{selection},'
        f"{_MACHINE_MADE if text.automatic else ''}"
        f'{"FORCED=YES," if text.forced else ""}URI="{named(text.name)}.m3u8"'
        for text, label, selection in zip(captions, labels, autoselect, strict=True)
    ]
    groups = f",AUDIO={group}" if sounds else ""
    if captions:
        groups += ',SUBTITLES="text"'
    sound_codecs = [track.first.codec for track in sounds[:1]]
    ladders = [Ladder(listing, named), *([av1] if av1 else [])]
    for ladder in ladders:
        rungs = list(zip(ladder.listing.plan.rungs, ladder.listing.rungs, strict=True))
        for number, (rung, track) in enumerate(rungs):
            size = f"RESOLUTION={rung.width}x{rung.height}"
            # SCORE ranks AV1 above H.264 of the same size. Without it, a player assumes that a
            # higher bitrate looks better, and prefers H.264.
            score = f",SCORE={2 * (len(rungs) - number) + (ladder is av1)}" if av1 else ""
            lines += [
                f"#EXT-X-STREAM-INF:{_bandwidth(track, sounds)},"
                f'CODECS="{",".join([track.first.codec, *sound_codecs])}",'
                f"{size},FRAME-RATE={float(plan.rate):.3f}{score}{groups},{_NO_CC}",
                f"{ladder.named(track.name)}.m3u8",
            ]
        lines += [
            f"#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH={_keyframe_bitrate(track)},"
            f'CODECS="{track.first.codec}",RESOLUTION={rung.width}x{rung.height},'
            f'URI="{ladder.named(keyframes_name(track))}"'
            for rung, track in rungs
            if track.has_key_sizes
        ]
    if not plan.rungs:
        alternatives = f",AUDIO={group}" if len(sounds) > 1 else ""
        lines = lines if alternatives else []
        lines += [
            f"#EXT-X-STREAM-INF:{_bandwidth(None, sounds)},"
            f'CODECS="{sound_codecs[0]}"{alternatives},{_NO_CC}',
            f"{named(sounds[0].name)}.m3u8",
        ]
    return lines


def keyframes_name(track: ListedTrack) -> str:
    return f"{track.name}-iframes.m3u8"


def _keyframe_bitrate(track: ListedTrack) -> int:
    lengths = (ticks / track.first.timescale for _, ticks in track.segments)
    return 1 + int(max(8 * size / s for size, s in zip(track.key_sizes, lengths, strict=True)))


def media(listing: Listing, track: ListedTrack) -> str:
    return _playlist(listing, track, [url for url, _ in track.segments])


def keyframes(listing: Listing, track: ListedTrack) -> str:
    """An I-frame playlist of each segment's first frame, for fast-forward and scrubbing."""
    ranges = zip(track.key_sizes, track.segments, strict=True)
    places = [f"#EXT-X-BYTERANGE:{size}@0\n{url}" for size, (url, _) in ranges]
    return _playlist(listing, track, places, "#EXT-X-I-FRAMES-ONLY")


def _playlist(listing: Listing, track: ListedTrack, places: Sequence[str], *tags: str) -> str:
    lengths = (ticks / track.first.timescale for _, ticks in track.segments)
    # The target duration must also cover an audio track's last segment, which may be up to a second
    # longer than `SEGMENT_SECONDS`.
    target = max(round(listing.longest_segment), SEGMENT_SECONDS + 1)
    return _text(
        f"#EXT-X-TARGETDURATION:{target}",
        "#EXT-X-PLAYLIST-TYPE:VOD",
        *tags,
        f'#EXT-X-MAP:URI="{track.init_url}"',
        *(f"#EXTINF:{s:.6f},\n{place}" for s, place in zip(lengths, places, strict=True)),
        "#EXT-X-ENDLIST",
    )


def subtitles(listing: Listing, url: str) -> str:
    seconds = listing.plan.seconds
    return _text(
        f"#EXT-X-TARGETDURATION:{math.ceil(seconds)}",
        "#EXT-X-PLAYLIST-TYPE:VOD",
        f"#EXTINF:{seconds:.6f},",
        url,
        "#EXT-X-ENDLIST",
    )
