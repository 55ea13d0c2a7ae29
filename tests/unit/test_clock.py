"""Mending a recording's clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.planning import clock
from reelq.planning.inventory import Count

FRAME, PACKET = 0.04, 1024 / 48000


def picture(seconds, b_frames):
    """Each frame's true time, in the order of decoding. A GOP lasts a second."""
    gop = [0]
    for first in range(1, 25, b_frames + 1):
        *between, last = range(first, min(first + b_frames + 1, 25))
        gop += [last, *between]
    return np.array([second + n * FRAME for second in range(seconds) for n in gop])


def sound(seconds):
    return np.arange(0, seconds, PACKET)


def mended(*tracks, is_stream=False):
    clocks = {n: clock.Track(t, [1] * len(t), n == 0) for n, t in enumerate(tracks)}
    repairs = clock.repairs(clocks, is_stream=is_stream)
    return [applied(repairs.get(n, clock.Repair()), times) for n, times in enumerate(tracks)]


def applied(repair, times):
    numbers = np.arange(len(times))
    times = times + sum((numbers >= n) * seconds for n, seconds in repair.resets.items())
    times = times + sum((numbers == n) * seconds for n, seconds in repair.strays.items())
    return times - sum((times >= at) * seconds for at, seconds in repair.jumps.items())


B_FRAMES = st.sampled_from([0, 1, 3, 7])
LEAPS = st.sampled_from([-5000, -60, -4, 4, 60, 5000])


@given(B_FRAMES, st.dictionaries(st.sampled_from([5, 12, 20]), LEAPS))
def test_resets_and_jumps_of_both_tracks_are_undone(b_frames, leaps):
    true = picture(26, b_frames), sound(26)
    faulty = [t + sum((t >= at) * seconds for at, seconds in leaps.items()) for t in true]
    for got, wanted in zip(mended(*faulty), true, strict=True):
        assert got == pytest.approx(wanted, abs=0.07)


@given(st.sampled_from([0, 1, 3]), st.integers(20, 220), LEAPS)
def test_a_stray_frame_goes_back_to_its_place(b_frames, number, seconds):
    faulty = (true := picture(10, b_frames)).copy()
    faulty[number] += seconds
    assert mended(faulty)[0] == pytest.approx(true)


@given(
    B_FRAMES, st.dictionaries(st.integers(1, 249), st.floats(0.1, 600), max_size=30), st.booleans()
)
def test_a_screen_recordings_pauses_stay(b_frames, pauses, has_sound):
    even = picture(10, b_frames)
    paused = even + sum((even > (n - 0.5) * FRAME) * seconds for n, seconds in pauses.items())
    tracks = [paused, np.arange(0, paused.max(), 0.5)] if has_sound else [paused]
    assert mended(*tracks)[0] == pytest.approx(paused)
    count = Count.of(paused, 0, FRAME)
    assert count.seconds <= 1.02 * paused.max()
    assert count.span == pytest.approx((0, paused.max() + FRAME))


@pytest.mark.parametrize(("number", "seconds"), [(0, -90), (0, 90), (-1, 90)])
def test_a_stray_at_either_end_adds_no_length(number, seconds):
    faulty = (true := picture(4, 0)).copy()
    faulty[number] += seconds
    assert mended(faulty, sound(4))[0] == pytest.approx(true)


def test_a_long_gap_in_a_silent_picture_is_a_jump_only_in_a_stream():
    faulty = (true := picture(4, 3)) + (true >= 2) * 900
    assert mended(faulty, is_stream=True)[0] == pytest.approx(true)
    assert mended(faulty)[0] == pytest.approx(faulty)


@given(B_FRAMES, st.sampled_from([1, 25, 500]), st.integers(2, 9), st.integers(1, 3))
def test_a_count_gives_the_length_at_any_rate_and_across_resets(b_frames, slowness, seconds, parts):
    times = np.tile(picture(seconds + 2, b_frames) * slowness, parts)
    length = (seconds + 2) * slowness * parts
    assert 0.95 * length < Count.of(times, 0, FRAME).seconds <= length
