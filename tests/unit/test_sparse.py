"""The work that is planned follows what a source holds, not what its timestamps claim."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.base.errors import BadInput
from reelq.planning.allowance import allowance
from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.planner import make_plan
from reelq.planning.source import Frames, Picture, Sound, SourceFacts

MINUTE, HOUR = 60, 3600
AAC_PACKETS_PER_SECOND = 47


def motion(seconds, rate=30, at=0):
    return [at + n / rate for n in range(round(seconds * rate))]


def source(times=(), last=0.04, first_keyframe=None, sound=None, packets=None, tracks=1):
    """`sound` is its start and end. It has no pauses unless `packets` says how few it has."""
    facts = {}
    if times:
        keyframes = [times[0] if first_keyframe is None else first_keyframe]
        facts["frames"] = Frames(times=times, keyframes=keyframes, end=times[-1] + last)
        facts["picture"] = Picture(index=0, codec="vp9", width=1920, height=1080)
    if sound:
        start, end = sound
        track = Sound(index=1, codec="aac", channels=2, sample_rate=48000, start=start, end=end)
        facts["sounds"] = (track,) * tracks
        facts["sound_packets"] = packets or round((end - start) * AAC_PACKETS_PER_SECOND)
    return SourceFacts(container="mov", **facts)


def plan(facts, choice="web"):
    [profile] = choose(choice, BUILT_IN)
    return make_plan(facts, profile, id="plan", input="source", may_copy=True, workers=2)


ORDINARY = {
    "short screen recording": (source(motion(2, 60) + motion(2, 60, at=20 * MINUTE)), 60),
    "mostly idle working day": (source([t for m in range(480) for t in motion(2, at=m * 60)]), 30),
    "three slides in an hour": (source([0, 20 * MINUTE, 40 * MINUTE], last=20 * MINUTE), 1),
    "timelapse of a day": (source(range(0, 24 * HOUR, 10 * MINUTE), last=10 * MINUTE), 1),
    "still with hours of sound": (source([0], sound=(0, 10 * HOUR)), 25),
    "short clip with hours of sound": (source(motion(10, 60), sound=(0, 3 * HOUR)), 60),
    "sound that starts late": (source(motion(10), sound=(30 * MINUTE, 31 * MINUTE)), 30),
}


@pytest.mark.parametrize(("facts", "rate"), ORDINARY.values(), ids=ORDINARY)
def test_real_pauses_keep_their_length_and_the_rate(facts, rate):
    made = plan(facts)
    assert (made.rate, made.warnings) == (rate, ())
    assert made.seconds == pytest.approx(facts.seconds, abs=0.1)


ABSURD = {
    "a gap of a day": source(motion(0.1, 50) + motion(0.02, 50, at=24 * HOUR - 1)),
    "a gap of two hours": source(motion(0.1, 50) + motion(0.02, 50, at=2 * HOUR)),
    "seconds of motion around a day": source(motion(5) + motion(5, at=23 * HOUR)),
    "a gap in every hour": source([t for h in range(24) for t in motion(0.2, at=h * HOUR)]),
    "a great rate": source([0, 0.001, 0.002, 0.003, 20 * HOUR]),
    "one frame that lasts a day": source([0], last=23 * HOUR),
    "sound long after": source(motion(2), sound=(20 * HOUR, 20 * HOUR + 1)),
    "sound long before": source(motion(2, at=20 * HOUR), sound=(0, 1)),
    "two packets of sound": source(sound=(0, 23 * HOUR), packets=2),
    "many empty tracks": source(sound=(0, HOUR), packets=200, tracks=99),
    "a hidden gap before the start": source(motion(2), first_keyframe=-1000 * HOUR),
}


@pytest.mark.parametrize("facts", ABSURD.values(), ids=ABSURD)
def test_hours_of_nothing_are_refused(facts):
    with pytest.raises(BadInput) as refusal:
        plan(facts)
    assert refusal.value.code == "too_sparse"


def test_a_still_without_sound_gets_a_lower_rate_and_no_warning():
    made = plan(source([0], last=HOUR))
    assert (made.rate, made.seconds, made.warnings) == (1, HOUR, ())


def test_motion_before_a_very_long_pause_gets_a_lower_rate_and_a_warning():
    made = plan(source(motion(10, 60) + motion(1, 60, at=HOUR)))
    assert made.rate == 30
    assert "at 30 frames a second in place of 60" in made.warnings[0]


def test_an_endless_last_frame_is_cut_and_the_motion_keeps_its_rate():
    made = plan(source(motion(10), last=20 * HOUR, sound=(0, 10)))
    assert (made.rate, made.frames) == (30, 329)
    assert made.warnings == ("The last frame claims to last 1200 minutes, and was cut.",)


def test_a_clip_is_charged_for_the_pauses_before_it_but_not_those_after():
    facts = source(motion(5) + motion(5, at=23 * HOUR))
    assert plan(facts, {"clip_seconds": 5}).frames == 150
    with pytest.raises(BadInput, match="timestamps are probably wrong"):
        plan(facts, {"clip_start": 23 * HOUR})


@given(
    bursts=st.lists(st.tuples(st.integers(1, 100), st.floats(0, 4 * HOUR)), min_size=1, max_size=5),
    rate=st.sampled_from([1, Fraction(30000, 1001), 60, 1000]),
    last=st.floats(0.01, 4 * HOUR),
)
def test_no_plan_passes_the_allowance(bursts, rate, last):
    times, at = [], 0.0
    for count, pause in bursts:
        times += [at + float(n / rate) for n in range(count)]
        at = times[-1] + pause
    facts = source(times, last=last)
    try:
        frames = plan(facts).frames
    except BadInput:
        assert facts.seconds > 10 * MINUTE
    else:
        assert frames <= allowance(facts) + 2  # its two ends are rounded to whole frames
