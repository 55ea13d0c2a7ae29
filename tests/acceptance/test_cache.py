"""Segments that viewers ask for before the background has made them."""

import random
import re
from unittest import mock
from urllib.parse import urljoin

import pytest
import requests

from reelq.planning.chunks import Sizing
from reelq.settings import settings
from reelq.state.queue import queues
from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.inline import Inline

ON_DEMAND = '{"extends": "on_demand", "rungs": [180, 90]}'


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    with Inline(tmp_path_factory.mktemp("service"), ffmpeg=rigged.path) as running:
        yield running


@pytest.fixture(autouse=True)
def _fresh(service, rigged):
    rigged.reset()
    yield
    for video in service.json("GET", "/api/videos")["videos"]:
        service.call("DELETE", f"/api/videos/{video['id']}")
    service.work()
    for key in service.redis.keys("reelq:allowance:*"):
        service.redis.delete(key)
    service.redis.delete("reelq:viewers")


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    path = tmp_path_factory.mktemp("minute") / "minute.mkv"
    media.ffmpeg(
        f"{media.pattern('320x180', 5, 60)} {media.tone(60)} -c:v mpeg4 -g 5 -c:a pcm_s16le", path
    )
    return path


def segments(video, track=0):
    return media.listed(media.playlists(video["hls_url"])[track])


def cached(service, video):
    return [file.name for file in service.made(video["id"], "*-cache/*")]


def as_viewer(name, url):
    return requests.get(url, headers={"User-Agent": name})


def saved(video, folder, contents):
    """The playlists as they are now, on disk, with these contents for the segments."""
    for url in (video["hls_url"], *media.playlists(video["hls_url"])):
        text = media.fetch(url).text
        for name in re.findall(r"watch/[^\"\s]+", text):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(
                contents.get(urljoin(url, name)) or media.fetch(urljoin(url, name)).content
            )
        (folder / url.split("/")[-1]).write_text(text)
    return folder / "master.m3u8"


QUICK_KINDS = ("web-ready", "open-gop")


@pytest.mark.parametrize("kind", [k if k in QUICK_KINDS else long(k) for k in marked.KINDS])
def test_each_kind_is_exact_in_random_order_and_mixed_with_the_background(
    service, marked_clip, tmp_path, kind
):
    source = marked_clip(kind)
    video = service.convert(source, profile=ON_DEMAND)
    tracks = [media.listed(url) for url in media.playlists(video["hls_url"])]
    order = [url for track in tracks for url in track]
    random.Random(kind).shuffle(order)
    with mock.patch("reelq.playback.addresses.PREFETCH_SECONDS", 3):  # Runs start at many places.
        watched = {url: media.fetch(url).content for url in order}
    assert marked.check(source, saved(video, tmp_path, watched)) == []

    whole = service.when(video["id"], lambda video: video["mp4_url"])
    assert (whole["attempts"], whole["warnings"]) == (1, [])
    for url in (url for track in tracks for url in track[::2]):
        (tmp_path / url[url.index("watch/") :]).write_bytes(media.fetch(url).content)
    assert marked.check(source, tmp_path / "master.m3u8") == []
    service.work()
    assert cached(service, video) == []


def test_only_the_rendition_that_is_asked_for_is_made_and_nothing_is_committed(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    media.fetch(segments(video, 1)[10])
    made, after = service.made(video["id"], "*-cache/*"), service.get(video["id"])
    assert ({file.name.split("-")[0] for file in made}, 3 <= len(made) <= 6) == ({"90p"}, True)
    assert after["lock_version"] == video["lock_version"]
    assert after["stored_bytes"] == video["stored_bytes"] + sum(
        file.stat().st_size for file in made
    )


def test_a_copied_rendition_needs_no_encoder(service, rigged, marked_clip):
    video = service.convert(marked_clip("web-ready"), profile=ON_DEMAND)
    assert video["renditions"][0]["copied"]
    with mock.patch("reelq.media.process.log") as log:
        media.fetch(segments(video)[-1])
    [command] = (call.kwargs["command"] for call in log.debug.call_args_list)
    assert ("copy" in command, "x264" in command, "-filter_complex " in command) == (
        True,
        False,
        False,
    )


def test_prefetch_follows_the_viewer_and_ends_when_it_leaves(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    urls = segments(video)
    media.fetch(urls[5])
    at_first = set(cached(service, video))
    media.fetch(urls[7])
    service.work()
    then = cached(service, video)
    assert len(at_first) < len(then) < 10

    media.fetch(urls[5 + len(then) - 1])
    service.redis.delete(*service.redis.keys("reelq:position:*"))
    assert service.next_job(queues.FOR_VIEWERS)
    assert cached(service, video) == then


def test_a_segment_with_the_wrong_picture_is_never_served(service, rigged, minute):
    """The segment is mirrored, but the thumbnail that it is compared with is right."""
    video = service.convert(minute, profile=ON_DEMAND)
    rigged.each_chunk(
        'exec >/dev/null; ffmpeg "$@" && mv "$last" "$out/right" && ffmpeg -display_hflip "$@" && mv "$out/right" "$last"; exit'
    )
    with mock.patch("reelq.playback.viewing.LONGEST_WAIT", 1):
        reply = requests.get(segments(video)[10])
    assert (reply.status_code, reply.json()["error"]["code"], cached(service, video)) == (
        503,
        "not_ready",
        [],
    )


def test_segments_that_nobody_asks_for_are_evicted(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    media.fetch(url := segments(video)[10])
    for member in service.redis.zrange("reelq:cached", 0, -1):
        service.redis.zincrby("reelq:cached", -31 * 24 * 3600, member)
    media.fetch(url)
    service.chores()
    assert cached(service, video) == [url.split("/")[-1]]
    assert service.get(video["id"])["stored_bytes"] == video["stored_bytes"] + len(
        media.fetch(url).content
    )


def test_the_cache_is_counted_again_after_redis_is_lost(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    media.fetch(segments(video)[10])
    before = service.get(video["id"])["stored_bytes"]
    service.redis.flushall()
    service.when(video["id"], lambda video: video["stored_bytes"] == before)


def test_a_video_that_is_mostly_watched_is_completed_at_low_priority(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    urls = segments(video)
    for count, queued in ((len(urls) // 3, 0), (2 * len(urls) // 3, 2)):
        list(map(media.fetch, urls[:count]))
        while service.next_job(queues.FOR_VIEWERS):
            pass
        assert (
            sum(service.redis.llen(f"rq:queue:reelq-low{sort}") for sort in ("", "-urgent"))
            == queued
        )
    assert service.when(video["id"], lambda video: video["mp4_url"])["state"] == "finished"


def test_a_video_that_cannot_be_encoded_as_fast_as_it_plays_is_encoded_ahead(service, minute):
    with mock.patch("reelq.media.process.cpu_seconds", side_effect=range(0, 10**6, 1000)):
        video = service.convert(minute, profile="on_demand")
    assert (bool(video["mp4_url"]), "encoded ahead" in video["warnings"][0]) == (True, True)


def test_those_who_are_playing_keep_their_places_and_a_newcomer_is_told_to_wait(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    urls = segments(video)
    with mock.patch("reelq.playback.limits._cost", return_value=0.9):
        assert [as_viewer(name, urls[at]).ok for name, at in (("first", 2), ("second", 8))] == [
            True,
            True,
        ]
        late = as_viewer("third", urls[-1])
        assert (late.status_code, late.json()["error"]["code"]) == (503, "too_many_viewers")
        assert int(late.headers["Retry-After"]) > 0
        assert as_viewer("third", urls[8]).ok, "what is cached is always served"
        assert as_viewer("third", segments(video, 2)[-1]).ok, "sound is too light to count"
        assert as_viewer("second", urls[-1]).ok


def test_the_source_is_kept_for_viewers_of_a_replaced_on_demand_output(service, minute):
    video = service.convert(minute, profile=ON_DEMAND)
    urls = segments(video)
    with mock.patch.object(settings(), "keep_sources_days", 0):
        service.json("PUT", f"/api/videos/{video['id']}/profiles", json={"profile": "audio"})
        service.revised(video["id"])
        service.work()
        assert requests.get(urls[-1]).ok


def test_an_opening_of_two_chunks_is_made_ahead_and_the_rest_follows_it(service, marked_clip):
    source = marked_clip("ntsc")
    with mock.patch.object(Sizing, "opening", (1, 2)):
        video = service.convert(source, profile=ON_DEMAND)
    assert len(service.made(video["id"], "chunk-*")) == 2
    assert marked.check(source, video["hls_url"]) == []
    service.json("POST", f"/api/videos/{video['id']}/complete")
    whole = service.when(video["id"], lambda video: video["mp4_url"])
    assert marked.check(source, whole["mp4_url"]) == []
