"""Once a person edits the source's chapters, no download has them."""

import json
from unittest import mock

import pytest
import requests

from reelq.base.errors import BadInput
from reelq.settings import settings
from tests.harness import media
from tests.harness.coloured import Video, chapters_in, colours_in, with_text

OWN = {"chapters": [{"time": 0, "title": "mine"}]}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return with_text(tmp_path_factory.mktemp("source"), "eng")


def downloads(video):
    files = (file for file in video.files("media") if file["format"] != "m3u8")
    return {file["name"]: media.fetch(file["url"]).content for file in files}


def assert_only_the_chapters_are_gone(before, after):
    assert after.keys() == before.keys()
    for name, content in after.items():
        # ffmpeg 5 moves the video of a WebM file by Opus's delay of 7 ms at each remux.
        leeway = 0.008 if name.endswith(".webm") else 0
        wanted = [(md5, pytest.approx(at, abs=leeway)) for md5, at in media.packets(before[name])]
        assert media.packets(content) == wanted, name
        assert not any("inlime".encode(coding) in content for coding in ("ascii", "utf-16-le"))


def test_downloads_lose_the_chapters_even_after_the_source_has_expired(service, source):
    with mock.patch.object(settings(), "keep_sources_days", 0):
        video = Video.of(service, source, profile='["web", "mp4"]')
        service.until(lambda: video.ask("GET", "/source").status_code == 410)
    before = downloads(video)
    assert [b"inlime" in content for content in before.values()] == [True, True]

    edited = video.ask("PUT", "/chapters", json=OWN).json()
    assert (edited["state"], media.fetch(edited["mp4_url"]).ok) == ("finished", True)
    assert video.ask("POST", "/cancel").ok
    service.work()
    assert_only_the_chapters_are_gone(before, downloads(video))
    assert {each["state"] for each in video["profile_states"].values()} == {"finished"}
    assert video.cues("chapters.vtt") == [(0, "mine")]
    service.until(
        lambda: not any(b"inlime" in file.read_bytes() for file in service.files("storage/media"))
    )


@pytest.mark.long
def test_an_edit_during_a_revision_reaches_the_old_and_the_new_download(service, source):
    video = Video.of(service, source, trim='{"start": 1}')
    old = video.url(f"{service.output_id(video.id)}~video.mp4")
    video.change("PUT", "/trim", json={})
    assert chapters_in(old) == ["inlime", "inblue"]

    video.change("PUT", "/source", files={"file": b"no video"})
    video.change("PUT", "/chapters", json=OWN)
    assert (video["revision"]["state"], requests.get(old).status_code) == ("failed", 404)
    assert chapters_in(video["mp4_url"]) == []

    video = Video.of(service, source)
    assert video.ask("PUT", "/trim", json={"start": 1}).ok
    video.change("PUT", "/chapters", json={"chapters": []})
    assert (chapters_in(video["mp4_url"]), colours_in(video["mp4_url"])) == ([], ["lime", "blue"])


@pytest.mark.long
def test_a_failed_remux_shows_and_can_be_retried_without_the_source(service, source):
    with mock.patch.object(settings(), "keep_sources_days", 0):
        video = Video.of(service, source)
        service.until(lambda: video.ask("GET", "/source").status_code == 410)
    with mock.patch("reelq.media.encode.container.join", side_effect=BadInput("broken", "No.")):
        video.change("PUT", "/chapters", json=OWN)
    assert (video["state"], video["profile_states"]["web"]["state"]) == ("finished", "failed")
    video.change("POST", "/retry")
    assert (video["profile_states"]["web"]["state"], chapters_in(video["mp4_url"])) == (
        "finished",
        [],
    )


@pytest.mark.long
def test_every_kind_of_file_keeps_all_else(service_of_each_ffmpeg, source):
    service, formats = (
        service_of_each_ffmpeg,
        ["webm", "mov", "mkv", "ts", "flv", "3gp", "ogg", "wmv", "m4a", "mp3", "aac"],
    )
    for some in (formats[:6], formats[6:]):
        profiles = [{"extends": "mp4", "name": f"as-{each}", "format": each} for each in some]
        profiles.append({"name": "stored", "store_download": True})
        video = Video.of(service, source, profile=json.dumps(profiles))
        before = downloads(video)
        video.change("PUT", "/chapters", json={"chapters": []})
        assert_only_the_chapters_are_gone(before, downloads(video))
