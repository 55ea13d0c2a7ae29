"""Finding videos, against real Redis."""

import random
import unicodedata

import pytest

from reelq.base import ids, words
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields, hashes, videos
from reelq.state.search import names, transcripts
from reelq.state.search.selection import Selection
from reelq.workflow.task import State
from reelq.workflow.tracks import Track
from tests.harness import plans


@pytest.fixture
def library(empty_redis):
    for n in range(30):
        name = f"{'Holiday' if n % 2 else 'Wedding'} film {n:02}.mp4"
        state = State.FAILED if n % 3 else State.FINISHED
        video = plans.video(id=f"{n:020}", play_key=str(n), created_at=n, name=name, state=state)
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
    monkeypatch.setattr(names, "COMMON", common)
    monkeypatch.setattr(names, "_READ_AT_ONCE", 7)
    found, cursor = Selection(**query).page(videos.load_many, 4)
    while cursor:
        more, cursor = Selection(**query).page(videos.load_many, 4, cursor)
        found += more
    assert [int(video.id) for video in found] == list(wanted)


NAMES = [
    "東京旅行2024",
    "Café",
    unicodedata.normalize("NFD", "Crème brûlée"),
    "SummerHoliday.mov",
    "DSC01234.MP4",
    " ".join(f"word{n}x" for n in range(30)),
    "हिन्दी पाठ",
    "Lesson 2",
    "Lesson 12",
    "Łódź, Donaudampfschifffahrtsgesellschaft",
]


@pytest.mark.parametrize("common", [0, 1000])
def test_search_finds_any_part_of_a_name_however_it_is_written(empty_redis, monkeypatch, common):
    monkeypatch.setattr(names, "COMMON", common)
    for n, name in enumerate(NAMES):
        video = plans.video(id=f"{n:020}", play_key=f"{n:032}", created_at=n, name=name)
        hashes.put(fields.of_video(video), copies="", replacing=None)
    wanted = {
        "旅行": [0],
        "行": [0],
        "cafe": [1],
        "crème": [2],
        "holiday": [3],
        "1234": [4],
        "word21x": [5],
        "पाठ": [6],
        "lesson 2": [7],
        "lodz schifffahrtsgesell": [9],
        "schifffahrtsgesellen": [],
        f"{3:020}": [3],
        f"https://example.com/embed/{4:032}?t=3": [4],
    }
    found = {text: Selection(search=text).page(videos.load_many, 9)[0] for text in wanted}
    assert {text: [int(video.id) for video in each] for text, each in found.items()} == wanted
    for n in range(len(NAMES)):
        hashes.remove(f"{n:020}")
    assert not redis().exists(keys.TEXTS, keys.ENDINGS)


def test_search_finds_the_starts_of_spoken_words_and_any_part_of_unspaced_ones(empty_redis):
    talks = ["Start the quiz at 9", "Art and a zebra", "iPhone東京旅行です", "Привет, café"]
    track = Track(name="a.vtt", role="captions", origin="person", source="")
    for n, talk in enumerate(talks):
        video = plans.video(id=f"{n:020}", play_key=f"{n:032}", created_at=n)
        video = video.but(tracks=(track.but(source=video.live.source),))
        content = fields.of_video(video) | transcripts.as_fields(words.of(talk))
        content[fields.SPOKEN] = transcripts.digest(video)
        hashes.put(content, copies="", replacing=None)
    wanted = {"art": [1], "a": [1, 0], "quiz sta 9": [0], "quiz art": [], "?": []}
    wanted |= {"旅行": [2], "iphone": [2], "прив cafe": [3]}
    found = {text: Selection(search=text).page(videos.load_many, 9)[0] for text in wanted}
    assert {text: [int(video.id) for video in each] for text, each in found.items()} == wanted


def test_any_mix_of_filters_gives_just_the_videos_that_pass_them(empty_redis):
    """A third were uploaded slowly, so that their ids are older than their `created_at`."""
    choose, library = random.Random(1).choice, []
    values = {
        "owner": [None, "a", "ab", "b"],
        "private": [True, False],
        "state": [State.FAILED, State.FINISHED],
        "external_id": [None, "x", "y"],
    }
    for n in range(120):
        traits = {name: choose(among) for name, among in values.items()}
        traits |= {"name": choose(["cat", "dog"]), "created_at": 1000 + n + choose([0, 0, 30])}
        library.append(plans.video(id=ids.new(1000 + n), play_key=str(n), **traits))
        hashes.put(fields.of_video(library[-1]), copies="", replacing=None)
    for _ in range(150):
        asked = {name: choose([None, None, *among]) for name, among in values.items()}
        after, before = (choose([None, 1000 + choose(range(150))]) for _ in range(2))
        search = choose([None, None, "cat"])
        wanted = [
            video.id
            for video in reversed(library)
            if all(value in (None, getattr(video, name)) for name, value in asked.items())
            and (after or 0) <= video.created_at < (before or 9999)
            and search in (None, video.name)
        ]
        selection = Selection(**asked, search=search, created_after=after, created_before=before)
        found, cursor = selection.page(videos.load_many, 7)
        while cursor:
            more, cursor = selection.page(videos.load_many, 7, cursor)
            found += more
        assert ([video.id for video in found], selection.total()) == (wanted, len(wanted))


def test_search_finds_names_as_people_type_them(empty_redis):
    wanted = {
        "Show.S01E07.mp4": ["07", "7", "s01e07", "e07"],
        "WiFi setup": ["wi-fi", "wifi"],
        "Wi-Fi at home": ["wi-fi", "wifi"],
        "O\u2019Brien": ["obrien", "o'brien"],
        "Party 🎉\ufe0f": ["🎉"],
        "الدَّرْسُ الأَوَّل": ["الدرس", "الاول"],
        "Lesson 4": ["4"],
    }
    for n, name in enumerate(wanted):
        video = plans.video(id=f"{n:020}", play_key=str(n), name=name)
        hashes.put(fields.of_video(video), copies="", replacing=None)
    for text in {text for texts in wanted.values() for text in texts}:
        found = {video.name for video in Selection(search=text).every(videos.load_many)}
        assert found == {name for name, texts in wanted.items() if text in texts}, text
