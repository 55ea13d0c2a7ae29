"""Describe a source's sound: one track for each language, which may be a mix of several."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from reelq.media import headers, listening
from reelq.media.headers import Json
from reelq.media.packets import Packets
from reelq.media.survey import Survey
from reelq.planning import mixing
from reelq.planning.source import Sound

UNDECODABLE = "cannot be decoded"
LONGEST_PACKET = 10  # seconds; a packet that claims more has a wrong duration
_EXTRA_ROLES = ("comment", "visual_impaired", "hearing_impaired", "descriptions", "karaoke")
_EXTRA_TITLE = re.compile(r"[ck]omm?ent|descri", re.IGNORECASE)


def describe(survey: Survey, folder: Path) -> tuple[tuple[Sound, ...], dict[int, str]]:
    """Also gives the reason for each track that is left out."""
    by_language: dict[str, list[Json]] = {}
    sounds, left_out = [], {}
    for stream in survey.sounds:
        if headers.is_decodable(stream):
            by_language.setdefault(headers.language(stream), []).append(stream)
        else:
            left_out[stream["index"]] = UNDECODABLE
    for streams in by_language.values():
        ordinary = [stream for stream in streams if not _is_extra(stream)] or streams[:1]
        tracks = [_sound(stream, survey.packets[stream["index"]]) for stream in ordinary]
        sound = tracks[0]
        if len(tracks) > 1:
            sound = mixing.combine(tracks, listening.excerpts(survey.location, tracks, folder))
        sounds.append(sound)
        for stream in streams:
            if stream["index"] not in sound.indexes:
                what = "a commentary" if _is_extra(stream) else "silent, or another version"
                left_out[stream["index"]] = f"is {what}"
    return tuple(sounds), left_out


def _is_extra(stream: Json) -> bool:
    has_role = any(stream["disposition"].get(role) for role in _EXTRA_ROLES)
    return has_role or bool(_EXTRA_TITLE.search(stream.get("tags", {}).get("title", "")))


def _sound(stream: Json, track: Packets) -> Sound:
    times, rate = track.timeline(), int(stream["sample_rate"])
    start = min(itertools.compress(times, track.visible))
    end = max(times) + (track.duration if track.duration <= LONGEST_PACKET else 0)
    # An AAC-LC packet holds 1024 samples, so without gaps each one's time follows from its number.
    gapless = stream.get("profile") == "LC" and all(
        abs(time - times[0] - number * 1024 / rate) < 0.015 for number, time in enumerate(times)
    )
    return Sound(
        index=stream["index"],
        codec=stream["codec_name"],
        channels=stream["channels"],
        sample_rate=rate,
        language=headers.language(stream),
        start=start,
        end=end,
        kbps=track.size * 8 / 1000 / max(end - start, 0.01),
        # A copy in MP4 needs the decoder's settings, which raw ADTS streams do not keep apart.
        gapless_from=times[0] if gapless and stream.get("extradata_size") else None,
        packet_grid=_packet_grid(times, rate),
    )


def _packet_grid(times: Sequence[float], rate: int) -> tuple[float, int] | None:
    """Matroska rounds times to the millisecond, so they may be that far off an even spacing."""
    if len(times) < 3:
        return None
    samples = round((times[-2] - times[0]) * rate / (len(times) - 2))
    offsets = (time - number * samples / rate for number, time in enumerate(times))
    low = high = times[0]
    for offset in offsets:
        low, high = min(low, offset), max(high, offset)
        if high - low > 0.0015:
            return None
    return ((low + high) / 2, samples) if samples > 0.004 * rate else None
