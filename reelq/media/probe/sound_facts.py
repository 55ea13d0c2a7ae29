"""Choose and describe a source's audio: one output track for each language.

Several source tracks in one language may be mixed into that track.
"""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelq.media import ffmpeg
from reelq.media.probe import headers
from reelq.media.probe.headers import Json
from reelq.media.probe.packets import Packets
from reelq.media.probe.survey import Survey
from reelq.planning import mixing
from reelq.planning.mixing import Wave
from reelq.planning.source import Sound

UNDECODABLE = "cannot be decoded"
# The longest plausible duration of one packet, in seconds. A longer one is taken to be wrong.
LONGEST_PACKET = 10
_EXTRA_ROLES = ("comment", "visual_impaired", "hearing_impaired", "descriptions", "karaoke")
_EXTRA_TITLE = re.compile(r"[ck]omm?ent|descri", re.IGNORECASE)


def describe(survey: Survey, folder: Path) -> tuple[tuple[Sound, ...], dict[int, str]]:
    """Choose one audio track for each language, which may be a mix of several source tracks.

    Return those tracks, and a dict that maps the index of each unused source track to the reason
    that it is left out.
    """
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
            sound = mixing.combine(tracks, excerpts(survey.location, tracks, folder))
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
        # Copying into MP4 needs the decoder's extradata, which raw ADTS streams lack.
        gapless_from=times[0] if gapless and stream.get("extradata_size") else None,
        packet_grid=_packet_grid(times, rate),
        ambisonic=stream.get("channel_layout", "").startswith("ambisonic"),
    )


def _packet_grid(times: Sequence[float], rate: int) -> tuple[float, int] | None:
    """Return the first packet's time and the samples per packet, if packets are evenly spaced.

    `times` are an audio track's packet timestamps in seconds, and `rate` is its sample rate.
    Matroska rounds timestamps to the millisecond, so that much jitter still counts as even. Return
    None if the spacing is uneven, or if the packets are too few or too short to tell.
    """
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


_RATE = 8000
# The most seconds of an audio track that are analysed. A longer track is analysed in one-second
# excerpts, spread evenly over its length.
_HEARD_SECONDS = 120


def with_polarity(location: str, sounds: Sequence[Sound], folder: Path) -> tuple[Sound, ...]:
    """Return `sounds` with `inverted` set on each stereo track whose channels cancel out in mono.

    The channels cancel if one has its polarity reversed. This check decodes every stereo track.
    """
    if not (stereo := [sound for sound in sounds if sound.channels == 2]):
        return tuple(sounds)
    waves = excerpts(location, stereo, folder, channels=2)
    return tuple(
        sound.but(inverted=sound in stereo and mixing.cancels(waves[sound.index].reshape(-1, 2)))
        for sound in sounds
    )


def excerpts(
    location: str, tracks: Sequence[Sound], folder: Path, channels: int = 1
) -> dict[int, Wave]:
    start, end = min(t.start for t in tracks), max(t.end for t in tracks)
    stride = math.ceil((end - start) / _HEARD_SECONDS) or 1
    files = {track.index: folder / f"heard-{track.index}" for track in tracks}
    # Each track has its own filter graph, so that a format change in one cannot stop the others.
    filters = (
        f"asetpts=PTS-({start:.6f})/TB,aresample={_RATE}:async=1:first_pts=0,"
        f"aformat=flt:channel_layouts={channels}c,asetnsamples={_RATE},aselect='not(mod(n,{stride}))'"
    )
    arguments: ffmpeg.Arguments = ["-copyts", *ffmpeg.untrusted(location)]
    for index, file in files.items():
        arguments += ["-map", f"0:{index}", "-af", filters, "-f", "f32le", file]
    ffmpeg.run(arguments)
    most = (_HEARD_SECONDS + 1) * _RATE * channels
    waves = {index: np.fromfile(file, "<f4", most) for index, file in files.items()}
    length = max(channels, *map(len, waves.values()))
    return {index: np.pad(wave, (0, length - len(wave))) for index, wave in waves.items()}
