import statistics
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from reelq.base.errors import BadInput
from reelq.media.encode import stills
from reelq.planning import encoding, svt_av1, timing
from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.ladder import ladder, picture_in
from reelq.planning.planner import make_plan
from reelq.planning.rung import Size
from reelq.planning.source import Frames, Picture, SourceFacts
from tests.harness import plans

[WEB] = choose("web", BUILT_IN)
RATES = [Fraction(1), Fraction(24000, 1001), Fraction(25), Fraction(30000, 1001), Fraction(120)]


def frames(count, rate, gop=50, start=0.0, digits=6, bytes_per_frame=10**6):
    times = [round(start + float(n / rate), digits) for n in range(count)]
    return Frames(
        times=times,
        keyframes=times[::gop],
        end=start + float(count / rate),
        gop_bytes=[bytes_per_frame * len(times[n : n + gop]) for n in range(0, count, gop)],
        self_contained=True,
    )


def plan(scanned, size=(1920, 1080), profile=WEB, container="mov", workers=2, codec="h264"):
    picture = Picture(index=0, codec=codec, width=size[0], height=size[1])
    source = SourceFacts(container=container, picture=picture, frames=scanned)
    return make_plan(source, profile, id="plan", input="source", may_copy=True, workers=workers)


@given(
    count=st.integers(1, 6000),
    rate=st.sampled_from(RATES),
    gop=st.integers(1, 7000),
    start=st.floats(-10, 90_000),
    size=st.sampled_from([(320, 180), (1920, 1080), (7680, 4320)]),
    weight=st.sampled_from([10, 10**6]),
    container=st.sampled_from(["mov", "matroska"]),
    workers=st.none() | st.integers(1, 200),
)
def test_chunks_and_segments_tile_the_frames(
    count, rate, gop, start, size, weight, container, workers
):
    scanned = frames(count, rate, gop, start, bytes_per_frame=weight)
    made = plan(scanned, size, container=container, workers=workers)
    segments = [segment for chunk in made.chunks for segment in chunk.segments]
    assert [n for first, end in segments for n in range(first, end)] == list(range(made.frames))
    assert all(end > first for first, end in segments)
    assert made.frames == count or rate > 60 or count == 1
    for chunk in made.chunks:
        assert set(chunk.cuts) <= set(chunk.keyframes)
        assert chunk.seek is None or chunk.seek < made.origin + made.time_of(chunk.start + 0.5)
        assert not made.rungs[0].copied or chunk.start % gop == 0


@given(
    width=st.integers(2, 8192), height=st.integers(2, 8192), box=st.none() | st.integers(16, 4000)
)
def test_rungs_are_even_never_upscaled_and_keep_the_shape(width, height, box):
    rungs = ladder((width, height), WEB.but(max_width=box))
    for rung in rungs:
        assert rung.width % 2 == rung.height % 2 == 0
        assert 2 <= rung.width <= min(width, box or width)
        assert 2 <= rung.height <= height
        assert abs(rung.width * height - rung.height * width) <= 2 * (width + height)
    assert all(a.pixels > b.pixels for a, b in pairwise(rungs))
    assert len({min(rung.width, rung.height) for rung in rungs}) == len(rungs)


@pytest.mark.parametrize(
    ("size", "wanted"),
    [
        ((3840, 2160), [(1920, 1080), (1280, 720), (854, 480), (640, 360)]),
        ((720, 1280), [(720, 1280), (480, 854), (360, 640)]),
        ((960, 540), [(960, 540), (854, 480), (640, 360)]),
        ((320, 240), [(320, 240)]),
    ],
)
def test_the_default_ladder(size, wanted):
    assert [(rung.width, rung.height) for rung in ladder(size, WEB)] == wanted


@pytest.mark.parametrize("rate", [*RATES, Fraction(30), Fraction(25, 2), Fraction(60000, 1001)])
def test_the_rate_survives_timestamps_in_milliseconds(rate):
    assert timing.natural_rate(frames(3000, rate, digits=3)) == rate


@pytest.mark.parametrize(
    ("natural", "cap", "wanted"),
    [(120, 60, 60), (90, 60, 45), (50, 30, 25), (31, 30, 30), (25, 60, 25)],
)
def test_a_capped_rate_keeps_motion_even_where_it_can(natural, cap, wanted):
    assert timing.capped_rate(Fraction(natural), cap) == wanted


@pytest.mark.parametrize("count", [3000, 30_000, 300_000])
def test_one_keyframe_costs_a_bounded_share_of_extra_decoding(count):
    assert (
        sum(chunk.lead for chunk in plan(frames(count, Fraction(25), gop=count)).chunks)
        < 2.6 * count
    )


@pytest.mark.parametrize("count", [250, 750, 1500, 15_000])
def test_the_first_chunk_is_short_and_playback_never_catches_the_encode(count):
    """With two workers that each encode at the speed of playback."""
    chunks, free = plan(frames(count, Fraction(25), gop=25)).chunks, [0, 0]
    assert chunks[0].frames == 25
    for chunk in chunks:
        free = sorted([free[0] + chunk.frames, free[1]])
        assert max(free) <= chunks[0].frames * 2 + chunk.start


def test_the_chunks_of_a_light_video_grow_sooner():
    light, heavy = (
        [chunk.frames for chunk in plan(frames(300, Fraction(rate), gop=rate)).chunks]
        for rate in (10, 30)
    )
    assert len(light) <= 4 < len(heavy)


@pytest.mark.parametrize(
    ("codec", "seconds", "usual"), [("h264", 600, 3), ("hevc", 600, 2), ("hevc", 50, 3)]
)
def test_a_long_video_that_is_slow_to_decode_has_the_shortest_segments(codec, seconds, usual):
    made = plan(frames(25 * seconds, Fraction(25), gop=25), codec=codec)
    lengths = [end - start for chunk in made.chunks for start, end in chunk.segments]
    assert round(statistics.median(lengths) / 25) == usual


@pytest.mark.parametrize(("size", "wanted"), [((1920, 1080), [0.2, 0, 0, 0]), ((854, 480), [0, 0])])
def test_short_segments_raise_only_the_top_renditions_crf(size, wanted):
    """With a higher CRF, the lower renditions of dark footage fall below the peer's quality."""
    plan = plans.plan(plans.profile(), size=size)
    usual = encoding.tuned(plan.profile, plan.rate, plan.rungs)
    added = [a.encoding.crf - b.encoding.crf for a, b in zip(plan.rungs, usual, strict=True)]
    assert added == pytest.approx(wanted)


def test_the_segments_of_a_long_video_start_on_keyframes_of_the_source():
    made = plan(frames(15_000, Fraction(25), gop=12))
    parts = [chunk.part(n, n + 1) for chunk in made.chunks for n in range(len(chunk.cuts))]
    assert sum(part.lead == 0 for part in parts) > 0.95 * len(parts)


def test_only_a_lean_source_is_copied():
    lean, heavy = (frames(500, Fraction(25), bytes_per_frame=size) for size in (20_000, 80_000))
    assert [plan(lean).rungs[0].copied, plan(heavy).rungs[0].copied] == [True, False]
    assert not plan(lean, profile=WEB.but(clip_start=1)).rungs[0].copied


def lengths(made):
    return [chunk.frames for chunk in made.chunks]


def test_a_short_file_is_dealt_out_in_equal_shares():
    [mp4], clip = choose("mp4", BUILT_IN), frames(600, Fraction(25), gop=25)
    assert lengths(plan(clip, profile=mp4, workers=2)) == [300, 300]
    assert lengths(plan(clip, profile=mp4, workers=6)) == [100] * 6


@pytest.mark.parametrize(("seconds", "wanted"), [(4, [60, 60]), (10, [30, 150, 120])])
def test_a_short_file_that_is_slow_to_decode_has_few_chunks(seconds, wanted):
    assert lengths(plan(frames(30 * seconds, 30, gop=30), codec="hevc")) == wanted


@pytest.mark.parametrize(("codec", "wanted"), [("h264", [90]), ("hevc", [30, 60])])
def test_a_slow_opening_on_demand_is_as_long_but_plays_sooner(codec, wanted):
    made = plan(frames(1800, 30, gop=30), profile=WEB.but(on_demand=True), codec=codec)
    assert lengths(made)[: made.chunks_ahead] == wanted


def test_behind_a_backlog_a_clip_is_one_chunk_on_one_thread():
    [chunk] = plan(frames(75, Fraction(25), gop=25), workers=None).chunks
    assert chunk.threads == 1


def test_only_a_chunk_that_would_run_alone_gets_more_threads():
    copied = plan(frames(750, Fraction(25), gop=250, bytes_per_frame=20_000))
    assert [(chunk.frames, chunk.threads) for chunk in copied.chunks] == [
        (250, 1),
        (250, 1),
        (250, 3),
    ]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"fit": "pad"}, (400, 400)),
        ({"fit": "crop"}, (400, 400)),
        ({"fit": "crop", "max_width": 1000, "max_height": 1000}, (480, 480)),
        ({"fit": "pad", "max_width": 1000, "max_height": 1000}, (854, 854)),
        ({"upscale": True, "max_width": 1281, "max_height": None}, (1280, 720)),
    ],
)
def test_a_box_gives_its_shape_and_only_with_upscale_a_larger_size(options, size):
    [rung] = plans.plan(
        plans.profile("mp4", **{"max_width": 400, "max_height": 400, **options})
    ).rungs
    assert (rung.width, rung.height) == size


def test_a_fixed_keyframe_interval_holds_across_chunks():
    made = plans.plan(plans.profile("web", keyframe_frames=70), seconds=60)
    assert len(made.chunks) > 2
    assert [frame for chunk in made.chunks for frame in chunk.keyframes] == list(range(0, 1500, 70))


def test_a_crop_that_would_enlarge_without_bound_is_refused():
    with pytest.raises(BadInput, match="too far"):
        picture_in(Size(width=16, height=8192), (1920, 1080), "crop")


@pytest.mark.parametrize(
    ("levels", "blur", "steps"),
    [(256, 0, [0, 1, 1]), (256, 9, [0, -3, -3]), (40, 0, [-5, 0, 0])],
    ids=["crisp", "soft", "dark"],
)
def test_av1_follows_the_look_of_the_picture(levels, blur, steps):
    noise = np.random.default_rng(1).integers(0, levels, (180, 320), np.uint8)
    frame = Image.fromarray(noise).filter(ImageFilter.GaussianBlur(blur))
    rungs = plans.plan(plans.profile("efficient").av1_ladder, size=(1280, 720)).rungs
    suited = svt_av1.suited_to(stills.complexity(frame), rungs)
    assert [
        new.encoding.crf - old.encoding.crf for old, new in zip(rungs, suited, strict=True)
    ] == steps
