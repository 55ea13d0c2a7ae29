"""Decide which of a source's audio tracks in one language are mixed into one output track.

Tracks that were recorded side by side, such as a game and a microphone, are mixed. Alternative
versions of the same audio, such as a dub or the same mix in another codec, are not.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from reelq.planning.source import Sound

# Mono samples from excerpts of one audio track. Every track's excerpts cover the same moments, so
# that they can be compared.
Wave = NDArray[np.float32]

_BLOCK = 1024  # how many audio samples are measured together for loudness
_SILENCE = 0.0003  # the amplitude below which audio counts as silent: -70 dB
# An audio track counts as another version of the main track, and is not mixed in, if it exceeds
# either of these thresholds. Separately recorded tracks hardly correlate at all, whereas dubs share
# their music and effects. `_RELATED` is the threshold for the track's correlation with the tracks
# mixed so far, and does not apply to mono tracks. `_CONTAINED` is the threshold for how much of the
# track is already in that mix, where 1 means all of it.
_RELATED = 0.15
_CONTAINED = 0.7


def combine(tracks: Sequence[Sound], waves: Mapping[int, Wave]) -> Sound:
    """Choose the main audio track, and return it with `mixed` set to the tracks to mix into it.

    The main track is the first audible one. `waves` maps each track's index to its decoded
    excerpts.
    """
    audible = [track for track in tracks if _sounding(waves[track.index]).any()]
    main, *others = audible or tracks[:1]
    members, mix = [main], waves[main.index]
    if others and _is_pair(main, others[0], waves):
        members = [main.but(side="left"), others.pop(0).but(side="right")]
        mix = mix + waves[members[1].index]
    for track in others:
        if _belongs(track, waves[track.index], main, mix):
            members.append(track)
            mix = mix + waves[track.index]
    # Mix in the tracks that seem silent too: only excerpts were decoded, so they may have audio at
    # other times.
    members += [t for t in tracks if t not in (main, *audible) and _is_alike(t, main)]
    start, end = min(track.start for track in members), max(track.end for track in members)
    return members[0].but(mixed=tuple(members[1:]), start=start, end=end)


def cancels(stereo: Wave) -> bool:
    """Whether much of this stereo audio would cancel out in mono, as when a cable is miswired.

    The array has a row for each sample and a column for each channel. Music with a wide stereo
    image loses a few decibels in mono, which is too little to count here.
    """
    blocks = stereo[: len(stereo) - len(stereo) % _BLOCK].reshape(-1, _BLOCK, 2)
    mid, side = ((blocks[..., 0] + sign * blocks[..., 1]).std(axis=1) for sign in (1, -1))
    is_audible = np.maximum(mid, side) > 10 * _SILENCE
    # Inverting one channel restores the audio that cancels out in mono, but cancels any audio that
    # is the same in both channels. `lost` marks the blocks of samples that cancel out now, and
    # `kept` those that would cancel out after inverting. Inverting helps only if `lost` has more.
    lost, kept = ((a > 4 * b) & is_audible for a, b in ((side, mid), (mid, side)))
    return bool(lost.sum() > max(kept.sum(), 0.25 * is_audible.sum()))


def _is_pair(left: Sound, right: Sound, waves: Mapping[int, Wave]) -> bool:
    """Whether two mono tracks are the left and right channels of one stereo recording.

    Cameras and broadcasters store each channel in a mono track of its own.
    """
    are_mono_neighbours = left.channels == right.channels == 1 and right.index == left.index + 1
    is_copy = np.abs(waves[left.index] - waves[right.index]).max() < _SILENCE
    return are_mono_neighbours and _is_alike(right, left) and not is_copy


def _is_alike(track: Sound, main: Sound) -> bool:
    return track.codec == main.codec and max(track.channels, main.channels) <= 2


def _belongs(track: Sound, wave: Wave, main: Sound, mix: Wave) -> bool:
    sounding = _sounding(wave)
    # A track that plays almost only while the mix so far is silent fills the gaps in the other
    # tracks, so it is mixed in.
    if (sounding & _sounding(mix)).sum() <= 0.05 * sounding.sum():
        return True
    shared, own, theirs = (
        float(np.sum(a * b, dtype=np.float64)) for a, b in ((wave, mix), (wave, wave), (mix, mix))
    )
    is_related = abs(shared) > _RELATED * (own * theirs) ** 0.5
    # A track that resembles the mix is another version of the same audio, and is left out. A mono
    # track is left out only if the resemblance is strong: it may be the centre channel, which has
    # the dialogue and a little of the other channels.
    is_a_version = shared > _CONTAINED * own or (is_related and track.channels > 1)
    return _is_alike(track, main) and not is_a_version


def _sounding(wave: Wave) -> NDArray[np.bool_]:
    """For each block of `_BLOCK` consecutive audio samples, whether it is louder than silence."""
    blocks = np.pad(wave, (0, -len(wave) % _BLOCK)).reshape(-1, _BLOCK)
    return np.asarray(blocks.std(axis=1) > _SILENCE)
