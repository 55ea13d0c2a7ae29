"""What a scan makes of a track's packets, and where it stops."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.base.errors import BadInput
from reelq.media.probe import headers, scan
from reelq.media.probe.packets import Packets
from reelq.planning import arrays
from tests.harness import media


def picture(*lines):
    """Each line is a packet as ffprobe prints it: shown, decoded, duration, size, flags."""
    track = Packets(is_sound=False)
    for line in lines:
        track.add(*line.encode().split(b","))
    return track


def test_reordered_frames_are_listed_as_they_are_shown():
    frames = picture(
        "0,0,1,50,K_", "3,1,1,7,__", "1,1.5,1,2,__", "2,2,1,1,__", "4,3,2,40,K_"
    ).frames(0)
    assert (list(frames.times), list(frames.keyframes)) == ([0, 1, 2, 3, 4], [0, 4])
    assert (frames.end, list(frames.gop_bytes), frames.reorder) == (6, [60, 40], 1)
    assert frames.self_contained


def test_hidden_frames_and_those_before_the_first_keyframe_are_not_shown():
    frames = picture("0,0,1,9,__", "1,1,1,9,KD", "2,2,1,9,__").frames(0)
    assert (list(frames.times), list(frames.keyframes), frames.hidden) == ([2], [1], 2)
    assert not frames.self_contained


def test_an_open_gop_is_not_self_contained():
    assert not picture("0,0,1,9,K_", "2,1,1,9,K_", "1,2,1,9,__").frames(0).self_contained


def test_missing_times_come_from_the_decoding_times_and_the_delay():
    frames = picture("N/A,0,1,9,K_", "N/A,N/A,1,9,__", "N/A,5,1,9,__").frames(2)
    assert list(frames.times) == [2, 3, 7]


def test_a_raw_stream_is_timed_by_counting_its_frames():
    assert list(picture(*["N/A,N/A,0.5,9,K_"] * 3).frames(0).times) == [0, 0.5, 1]


@given(st.lists(st.floats(allow_nan=False)))
def test_sorting_in_blocks_equals_sorting_at_once(numbers):
    with mock.patch.object(arrays, "BLOCK", 3):
        assert list(arrays.ascending("d", numbers)) == sorted(numbers)


@pytest.mark.parametrize("limit", ["MOST_FRAMES", "MOST_PACKETS"])
def test_a_scan_stops_at_its_limit(configure, tmp_path, monkeypatch, limit):
    media.ffmpeg(f"{media.pattern('16x16', seconds=90)} {media.X264}", tmp_path / "x.mkv")
    tracks, _ = scan.scan(str(tmp_path / "x.mkv"))
    assert len(tracks[0].times) == 2250
    monkeypatch.setattr(headers, limit, 1500)
    with pytest.raises(BadInput, match="more than the limit of 1,500"):
        scan.scan(str(tmp_path / "x.mkv"))
