"""Names, times and sizes as pages and players show and read them."""

import pytest

from reelq.base import embedding, file_names, languages
from webapp.pages.filters import shortened
from webapp.playback.embed import seconds_in


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("1.5", 1.5),
        ("1:30", 90),
        ("1:01:30", 3690),
        ("1m30s", 90),
        ("2h", 7200),
        ("-5", 0),
        ("nan", 0),
        ("", 0),
    ],
)
def test_a_start_time_is_read_as_people_write_it(text, seconds):
    assert seconds_in(text) == seconds


def test_only_a_media_ending_is_taken_for_an_extension():
    names = ["Dr. Smith keynote", "v1.2", "AC/DC live.MOV", "a.b.mp4"]
    assert list(map(file_names.stem, names)) == ["Dr. Smith keynote", "v1.2", "AC/DC live", "a.b"]


def test_long_names_of_a_series_stay_apart():
    names = {shortened(f"{'Team meeting recording ' * 9}{n}.mp4") for n in range(23)}
    assert (len(names), max(map(len, names))) == (23, 71)


def test_languages_have_names():
    names = list(map(languages.name, ["de", "zh-Hant", "qaa"]))
    assert names == ["German", "Chinese (Traditional)", "qaa"]


def test_an_embed_fits_the_room_that_it_is_given():
    assert embedding.size((1080, 1920), max_width=500) == (360, 640)
    assert embedding.size((1920, 1080), 1000, 180) == (320, 180)
    assert 'src="/?a=&quot;&gt;"' in embedding.code('/?a=">', None)
