"""Spot-check encoded video and audio at one moment, against a separate decode of the source.

This decode shares no seeking or timing code with the encode, so it cannot repeat a bug in those.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from reelq.media import ffmpeg, graph
from reelq.media.check import thumbnails
from reelq.media.encode import chunk, picture
from reelq.media.graph import Stream, step
from reelq.planning import mixing, sound_grid
from reelq.planning.plan import Plan

HEARD_SECONDS = 1
# The largest mean pixel difference, out of 255, at which a frame that was saved on its way to the
# encoder matches the same frame decoded again from the source. The limit is low because neither
# frame has been through reelq's encoder.
MOST_DIFFERENCE = 3
# How many source frames an output frame is compared with. Two source frames may be about equally
# near the time being checked, and the output is correct if it shows either.
_CANDIDATES = 2
_FRAMES = "frames"
_RATE, _BLOCK, _BANDS = 8000, 256, 16
_AUDIBLE = -55  # The level, in dBFS, above which a frequency band counts as audible.
# How many decibels quieter a frequency band may be in the output than in the source before it
# counts as lost. It is generous because limiting and downmixing both change levels.
_MOST_LOSS = 20


class Sample(NamedTuple):
    """The encoded output's frame and audio at the time `seconds`, to compare with the source."""

    seconds: float
    frame: Image.Image | None  # At the size of a thumbnail.
    # Maps each output audio track's name to a file with an excerpt of its encoded audio. The
    # excerpt covers the `HEARD_SECONDS` that follow the time `seconds`, with a small margin.
    sounds: Mapping[str, Path]


class Finding(NamedTuple):
    # The mean pixel difference, out of 255, between the output's frame and the source's. 0 if there
    # was no frame to compare.
    difference: float
    # The indexes of the source's audio tracks that have audible content which the output lacks.
    unheard: list[int]
    # Whether the source's stereo channels cancel out in mono, as they do if one has its polarity
    # inverted. The output must then be planned again, to correct that channel.
    cancels: bool = False


def compare(
    plan: Plan, location: str, sample: Sample, folder: Path, *, by_field: bool = False
) -> Finding | None:
    """Compare a sample of the output with the source at the same moment.

    Return None if there is nothing to compare, or if the source is damaged there, as two decodes of
    damaged data may differ.
    """
    moment = plan.origin + sample.seconds
    inputs = [*_seeking(plan, sample.seconds), *ffmpeg.untrusted(location)]
    wanted: dict[str, Stream] = {}
    if sample.frame and plan.picture:
        until = step("trim", end=f"{moment + 0.4 / plan.rate + 0.006:.6f}")
        frames = picture.cropped(graph.track(inputs, plan.picture.index), plan).through(until)
        if by_field:
            frames = frames.through(step("yadif", mode="send_field"))
        frames = picture.styled(frames, plan, folder)
        if len(plan.rungs) > 1:
            # The sample's frame was scaled to the smallest rendition's size before it became a
            # thumbnail, which may blur colours. The source's frame is scaled in the same two steps,
            # so that the comparison is fair.
            frames = frames.through(*chunk.scaler(plan, plan.rungs[-1]))
        wanted[_FRAMES] = frames.through(*thumbnails.scaler(plan))
    sounds = [sound for sound in plan.sounds if sample.sounds.get(sound.name)]
    # Skip audio tracks in which a seek is not exact, unless the sample is at the very start.
    sounds = [sound for sound in sounds if not sample.seconds or sound_grid.can_seek(plan, sound)]
    window = step("atrim", start=f"{moment:.3f}", end=f"{moment + _heard(plan, sample):.3f}")
    # Audio gets its own input, or ffmpeg would go on decoding video for as long as it reads audio.
    for sound in sounds:
        wanted[sound.name] = _plain(graph.track(["-i", sample.sounds[sound.name]], "a"))
        for index in sound.source.indexes:
            wanted[str(index)] = _plain(graph.track(["-vn", *inputs], index).through(window))
    if not wanted or ffmpeg.shows_damage(_decode(wanted, folder)):
        return None
    allowed = _MOST_LOSS if plan.profile.loudness is None else 3 * _MOST_LOSS
    unheard = [
        index
        for sound in sounds
        for index in sound.source.indexes
        if _is_lost(_bands(folder / str(index)), _bands(folder / sound.name), allowed)
    ]
    pairs = (folder / str(s.source.index) for s in sounds if s.source.channels == 2)
    cancels = any(mixing.cancels(_samples(file).reshape(-1, 2)) for file in pairs)
    if not sample.frame:
        return Finding(0, unheard, cancels)
    shown = thumbnails.split(plan, (folder / _FRAMES).read_bytes())
    near = shown[-_CANDIDATES * (2 if by_field else 1) :]
    difference = min((thumbnails.difference(each, sample.frame) for each in near), default=0)
    if difference > MOST_DIFFERENCE and not by_field:
        # If the source is interlaced, the output may show just one field of the frame. So compare
        # again, with each field as a frame.
        return compare(plan, location, sample, folder, by_field=True)
    return Finding(difference, unheard, cancels)


def _heard(plan: Plan, sample: Sample) -> float:
    return min(HEARD_SECONDS, plan.seconds - sample.seconds)


def _seeking(plan: Plan, seconds: float) -> list[str]:
    # By default ffmpeg rebuilds its filter graph when the input's format changes, and may then
    # hang. `-reinit_filter 0` makes such a change an error instead.
    options = ["-copyts", "-reinit_filter", "0"]
    if plan.picture:
        options += picture.decoder(plan, plan.picture)
    if not (seconds or plan.profile.clip_start):
        return options
    # In containers other than MP4, ffmpeg seeks 3/23 s (about 0.13 s) earlier than it is told to if
    # the video has B-frames. It could then land on the previous keyframe and decode a whole extra
    # GOP, so that much is added to the seek time.
    is_early = plan.container != "mov" and plan.picture and plan.picture.reorders
    moment = plan.origin + seconds + (0.135 if is_early else 0.002)
    return [*options, "-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{moment:.6f}"]


def _plain(sound: Stream) -> Stream:
    return sound.through(
        step("aformat", sample_fmts="flt", sample_rates=_RATE, channel_layouts="stereo")
    )


def _decode(wanted: Mapping[str, Stream], folder: Path) -> str:
    raw_frames: ffmpeg.Options = {**ffmpeg.EVERY_FRAME, "f": "rawvideo"}
    outputs = (
        stream.output(folder / name, raw_frames if name == _FRAMES else {"f": "f32le"})
        for name, stream in wanted.items()
    )
    return ffmpeg.run(graph.command(*outputs))


def _samples(file: Path) -> np.ndarray:
    return np.asarray(np.nan_to_num(np.fromfile(file, "<f4")).clip(-4, 4))


def _bands(file: Path) -> np.ndarray:
    """The energy in each frequency band of a raw audio file, in decibels.

    0 dB is about the energy of full-scale audio that lasts `HEARD_SECONDS`.
    """
    samples = _samples(file)
    blocks = samples[: len(samples) - len(samples) % (2 * _BLOCK)].reshape(-1, _BLOCK, 2)
    # The first two frequency bins of the FFT hold any DC offset, so they are ignored as inaudible.
    power = np.abs(np.fft.rfft(blocks * np.hanning(_BLOCK)[:, None], axis=1)) ** 2
    power[:, :2] = 0
    energy = power[:, 1:].sum(axis=(0, 2)).reshape(_BANDS, -1).sum(axis=1)
    return np.asarray(10 * np.log10(energy * 3 / (_BLOCK * _RATE * HEARD_SECONDS) + 1e-12))


def _is_lost(source: np.ndarray, output: np.ndarray, allowed: float) -> bool:
    """Whether any strong frequency band of the source is over `allowed` dB quieter in the output.

    Both arrays hold each band's energy in decibels. A band is strong if it is audible and within 10
    dB of the source's loudest band. Weaker bands do not count, since an encoder may drop sound that
    the strong bands mask.
    """
    strong = source > max(_AUDIBLE, source.max() - 10)
    return bool((strong & (output < source - allowed)).any())
