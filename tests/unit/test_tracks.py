"""Decisions about a source's tracks that need no ffmpeg."""

import numpy as np
import pytest

from reelq.media.check import combing
from reelq.media.probe import transport
from reelq.packaging import aperture, line21
from reelq.planning import mixing
from reelq.planning.source import Sound

MUSIC, ENGLISH, SPANISH = np.random.default_rng(1).normal(0, 0.1, (3, 40_000)).astype(np.float32)


@pytest.mark.parametrize(
    ("tracks", "heard"),
    [
        ([(2, MUSIC), (2, ENGLISH)], [0, 1]),
        ([(2, MUSIC + ENGLISH), (2, MUSIC + SPANISH)], [0]),
        ([(2, MUSIC + ENGLISH / 9), (2, MUSIC), (1, ENGLISH / 9)], [0]),
        ([(2, MUSIC), (6, np.roll(MUSIC, 256))], [0]),
        ([(1, MUSIC), (1, MUSIC)], [0]),
        ([(1, MUSIC), (1, MUSIC * 0.9), (1, ENGLISH + MUSIC / 3)], [0, 1, 2]),
    ],
    ids=["apart", "dub", "mix-and-its-parts", "surround-version", "dual-mono", "centre"],
)
def test_tracks_are_mixed_unless_they_are_versions_of_each_other(tracks, heard):
    sounds = [
        Sound(index=n, codec="aac", channels=channels, sample_rate=48000, start=0, end=5)
        for n, (channels, _) in enumerate(tracks)
    ]
    assert mixing.combine(sounds, dict(enumerate(wave for _, wave in tracks))).indexes == heard


def test_combing_is_told_from_noise_cuts_and_still_stripes():
    chance = np.random.default_rng(1)
    noise = chance.integers(0, 256, (2, 200, 160), np.uint8)
    stripes, black = np.zeros((2, 200, 160), np.uint8)
    stripes[::2] = 200
    assert not combing.is_combed(*noise)
    assert not combing.is_combed(noise[0], black)
    assert not combing.is_combed(stripes, stripes)
    assert combing.is_combed(stripes, black)


@pytest.mark.parametrize("size", [188, 192])
@pytest.mark.parametrize("block", [1000, 1777, 10**6])
def test_pids_are_replaced_across_blocks_and_junk(size, block):
    def stream(pid):
        packets = (bytes([0x47, 0x40 | each >> 8, each & 255]) for each in (pid, 0x11) * 20)
        return b"junk".join(
            [b"", *[b"".join(p.rjust(size - 185, b"t") + bytes(185) for p in packets)] * 2]
        )

    before = stream(0x345)
    blocks = (before[at : at + block] for at in range(0, len(before), block))
    assert b"".join(transport.renumbered(blocks, {0x345: 0x100})) == stream(0x100)


def test_a_dvds_captions_are_spread_over_their_gop():
    user_data = b"CC\x01\xf8\x84" + b"\xffAB\xfexx\xffCD\xfexx"
    assert list(line21.pairs(7, user_data)) == [
        (7, b"AB"),
        (pytest.approx(7.0334, abs=1e-4), b"CD"),
    ]


@pytest.mark.parametrize("container", ["mov", "matroska"])
def test_junk_gives_no_crop(container):
    starts = {"mov": b"\0\0\0\0moov", "matroska": bytes.fromhex("18538067ff1654ae6bff")}
    for seed in range(300):
        data = starts[container] + np.random.default_rng(seed).bytes(60)
        read = lambda start, end, data=data: data[start:end]  # noqa: E731
        assert aperture.margins(container, read, len(data), 0, (160, 90)) is None
