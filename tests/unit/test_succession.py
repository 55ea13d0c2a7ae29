"""What new profiles take over from a video's present ones."""

import pytest

from reelq.base.errors import BadInput
from reelq.planning import succession
from reelq.planning.catalog import BUILT_IN, choose
from reelq.settings import read_profiles

CLIPPED = choose(["gif", {"clip_start": 15, "clip_seconds": 4, "loudness": -16}], BUILT_IN)


@pytest.mark.parametrize(
    ("present", "asked", "clips"),
    [
        (CLIPPED, ["efficient", "gif"], [(15, 4)] * 3),
        (CLIPPED, {"clip_start": 2}, [(2, 4)]),
        (CLIPPED, {"clip_start": 0, "clip_seconds": None}, [(0, None)]),
        (choose("gif", BUILT_IN), "web", [(0, None)]),
    ],
    ids=["kept", "moved", "undone", "a-gif-is-no-clip"],
)
def test_a_clip_stays_unless_it_is_given_anew(present, asked, clips):
    profiles = succession.with_clip(choose(asked, BUILT_IN), present)
    assert [(each.clip_start, each.clip_seconds) for each in profiles] == clips


def test_a_clip_stays_with_a_profile_from_the_operators_file(tmp_path):
    (tmp_path / "profiles.toml").write_text("[small]\nrungs = [360]")
    asked = choose("small", read_profiles(tmp_path / "profiles.toml"))
    [profile] = succession.with_clip(asked, CLIPPED)
    assert (profile.clip_start, profile.hls, profile.rungs) == (15, True, (360,))


def test_an_encoder_that_cannot_clip_is_refused():
    with pytest.raises(BadInput, match=r"The video is a clip.*remote encoder"):
        succession.with_clip(choose("remote", BUILT_IN), CLIPPED)


@pytest.mark.parametrize(
    ("asked", "added"),
    [(["gif", "mp4", "quality"], ["quality-captions"]), ("gif", []), ({"captions": "de"}, [])],
)
def test_captions_join_the_profile_that_is_watched(asked, added):
    profiles = choose(asked, BUILT_IN)
    assert [p.name for p in succession.with_captions(profiles, "auto")[len(profiles) :]] == added


def test_options_that_a_name_would_not_give_again_are_found():
    assert list(succession.own_options(CLIPPED, BUILT_IN)) == ["loudness"]
