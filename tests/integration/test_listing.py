"""Finding videos, against real Redis."""

import pytest

from reelq.state import fields, hashes, listing, videos
from reelq.workflow.output import State
from reelq.workflow.video import Video


@pytest.fixture
def library(empty_redis):
    for n in range(30):
        name = f"{'Holiday' if n % 2 else 'Wedding'} film {n:02}.mp4"
        state = State.FAILED if n % 3 else State.FINISHED
        video = Video(id=f"{n:020}", play_key=str(n), created_at=n, name=name, state=state)
        hashes.put(fields.of_video(video), copies="", replacing=None)


@pytest.mark.parametrize("common", [5, 1000])
@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({"search": "film 29"}, [29]),
        ({"search": "FILM holi"}, range(29, 0, -2)),
        ({"search": "wedding", "state": State.FINISHED}, [24, 18, 12, 6, 0]),
        ({"search": "holiday wedding"}, []),
        ({"search": "?!"}, []),
    ],
)
def test_search_finds_every_match_however_common_its_words(
    library, monkeypatch, common, query, wanted
):
    monkeypatch.setattr(listing, "COMMON", common)
    found, cursor = listing.page(videos.load_many, limit=4, **query)
    while cursor:
        more, cursor = listing.page(videos.load_many, limit=4, cursor=cursor, **query)
        found += more
    assert [int(video.id) for video in found] == list(wanted)
