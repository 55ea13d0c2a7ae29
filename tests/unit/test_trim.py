"""How a profile's clip and the video's trim bear on each other."""

import pytest

from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.trim import CLIP_OPTIONS, WHOLE, Trim, shared_clip

PRESENT = Trim(start=15, end=19)
CLIP = {"clip_start": 2, "clip_seconds": 4}


@pytest.mark.parametrize(
    ("asked", "present", "explicit", "trim"),
    [
        (["gif", CLIP], WHOLE, (), (2, 6)),
        ([CLIP, {"extends": "audio", **CLIP}], WHOLE, (), (2, 6)),
        ([CLIP, "audio"], WHOLE, (), (0, None)),
        ("gif", WHOLE, (), (0, None)),
        (["efficient", "gif"], PRESENT, (), (15, 19)),
        ({"clip_start": 16, "clip_seconds": 9}, PRESENT, (), (16, 19)),
        (CLIP, PRESENT, (), (15, 19)),
        (CLIP, PRESENT, CLIP_OPTIONS, (2, 6)),
        ({"clip_start": 0, "clip_seconds": None}, PRESENT, CLIP_OPTIONS, (0, None)),
    ],
)
def test_a_shared_clip_is_the_trim_and_only_an_explicit_one_shows_more(
    asked, present, explicit, trim
):
    found, _ = shared_clip(choose(asked, BUILT_IN), present, explicit)
    assert (found.start, found.end) == trim


@pytest.mark.parametrize(
    ("clip", "left"),
    [
        ((0, None), (15, 19)),
        ((0, 2), (15, 17)),
        ((17, 9), (17, 19)),
        ((3, 13), (15, 16)),
        ((3, 4), None),
    ],
)
def test_a_profiles_own_clip_is_limited_to_the_trim(clip, left):
    found = PRESENT.clipped(*clip)
    assert (found and (found.start, found.end)) == left


@pytest.mark.parametrize("given", [{"start": -1}, {"start": 2, "end": 2}, {"end": 0}, {"from": 1}])
def test_a_trim_without_a_length_is_refused(given):
    with pytest.raises(ValueError, match=r"start|end|from"):
        Trim.model_validate(given)
