"""Any second of a video plays before it is encoded. bench/viewing.py times the waits."""

import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from playwright.sync_api import expect

from tests.harness import marked, media, viewer
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server
from tests.harness.service import ROOT, TOKEN, Service, error_of, send, until

SHAKA = ROOT / "tests/clients/node_modules/shaka-player/dist/shaka-player.compiled.js"
SECONDS = 40


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    settings = {"ffmpeg": rigged.path, "backoff_seconds": 0.5, "keep_sources_days": 0}
    with Service(tmp_path_factory.mktemp("service"), **settings) as running:
        yield running


@pytest.fixture(autouse=True)
def _fresh(service, rigged):
    rigged.reset()
    yield
    service.redis.delete("reelq:viewers")
    for video in service.json("GET", "/api/videos")["videos"]:
        service.call("DELETE", f"/api/videos/{video['id']}")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "source.mkv"
    sides = f"{media.pattern(seconds=SECONDS)} {media.tone(SECONDS)}"
    media.ffmpeg(f"{sides} -c:v mpeg4 -q:v 5 -g 25 -c:a pcm_s16le", path)
    return path


@pytest.fixture(scope="module")
def long_source(tmp_path_factory):
    """Five minutes, so that its end is far beyond what a player or the prefetch has asked for."""
    path = tmp_path_factory.mktemp("source") / "long.mkv"
    media.ffmpeg(f"{media.pattern('160x90', 5, 300)} -c:v mpeg4 -g 5", path)
    return path


def playable(service, file, **fields):
    return service.when(service.upload(file, **fields), lambda video: video["playable"])


def test_a_viewer_goes_ahead_of_workers_that_are_all_busy(service, rigged, source):
    rigged.hold_later_chunks()
    video = playable(service, source, profile='{"dash": true}')
    until(lambda: len(rigged.starts) == 3 and len(service.processes("ffmpeg")) == 2)
    rigged.each_chunk("")
    for url in media.playlists(video["hls_url"]):
        text = media.fetch(url).text
        assert "PLAYLIST-TYPE:VOD" in text
        assert sum(map(float, re.findall(r"EXTINF:([\d.]+)", text))) == pytest.approx(40, abs=0.1)
    assert 'type="static"' in media.fetch(video["dash_url"]).text
    for second in (37, 9):  # The second is in a chunk that a worker has begun.
        assert all(viewer.fetch_together(viewer.needed_at(video["hls_url"], second)))
    assert service.get(video["id"])["state"] == "transcoding"


@pytest.mark.long
def test_a_black_opening_does_not_lower_the_stated_bandwidth(service, tmp_path):
    busy = f"{media.pattern('320x180', seconds=12)} -vf noise=alls=30:allf=t,fade=in:150:1"
    media.ffmpeg(f"{busy} -c:v mpeg4 -q:v 3 -g 25", tmp_path / "black.mkv")
    video = service.convert(tmp_path / "black.mkv", profile="on_demand")

    def stated():
        return int(re.search(r":BANDWIDTH=(\d+)", media.fetch(video["hls_url"]).text)[1])

    planned = stated()
    service.json("POST", f"/api/videos/{video['id']}/complete")
    service.when(video["id"], lambda video: video["mp4_url"])
    assert 0.9 * stated() < planned < 2 * stated()


def test_on_demand_keeps_the_source_and_encodes_nothing_until_asked(
    page, service, rigged, marked_clip
):
    video = service.convert(marked_clip(), profile="on_demand")
    assert (video["mp4_url"], video["profile_states"]["on_demand"]["whole"]) == (None, False)
    assert media.fetch(video["poster_url"]).content
    others = service.convert(marked_clip(seconds=2))["id"]
    until(lambda: "source" not in service.traces_of(others))
    assert "source" in service.traces_of(video["id"])
    assert len(rigged.starts) == 2, "the opening, and the other video"

    page.goto(f"{service.url}/?token={TOKEN}")
    page.goto(f"{service.url}/videos/{video['id']}")
    page.get_by_role("button", name="Encode the rest now").click()
    whole = service.when(video["id"], lambda video: video["mp4_url"])
    assert marked.check(marked_clip(), whole["mp4_url"]) == []
    assert (whole["state"], whole["hls_url"]) == ("finished", video["hls_url"])
    until(lambda: "source" not in service.traces_of(video["id"]))


@pytest.mark.long
def test_a_crawler_gets_bounded_work_and_starves_nobody(tmp_path, source, clip):
    def as_crawler(url):
        return requests.get(url, headers={"User-Agent": "crawler"})

    rigged = RiggedFfmpeg(tmp_path)
    with Service(tmp_path, ffmpeg=rigged.path, on_demand_pace=0.02) as service:
        videos = [service.convert(source, profile="on_demand") for _ in range(2)]
        first, second = (media.listed(media.listed(video["hls_url"])[0]) for video in videos)
        rigged.slow(4)
        with ThreadPoolExecutor(len(first)) as pool:
            all_at_once = pool.map(as_crawler, first)
            service.convert(clip)
            assert media.fetch(second[-1]).content
        one_by_one = list(map(as_crawler, second))
        for replies in (all_at_once, one_by_one):
            refused = [reply for reply in replies if not reply.ok]
            assert {error_of(reply) for reply in refused} == {(503, "too_much_asked")}
            assert all(int(reply.headers["Retry-After"]) > 0 for reply in refused)
        assert one_by_one[0].ok, "what is encoded is always served"
        assert not any(service.get(video["id"])["mp4_url"] for video in videos)


@pytest.mark.long
def test_chromium_never_goes_backwards_behind_a_slow_encoder(page, service, rigged, source):
    rigged.each_chunk("[ $first_frame = 0 ] || before='-readrate 2'")
    page.goto(service.convert(source, profile="on_demand")["embed_url"])
    video = page.locator("video")
    video.evaluate(viewer.RECORDER)
    video.evaluate("video => (video.playbackRate = 8)")  # That is four times the encoder's speed.
    viewer.press_play(page)
    viewer.wait_until_past(page, 9)
    viewer.jump(page, 31)
    viewer.wait_until_past(page, 37)
    seen = page.evaluate("seen")
    assert seen["stalls"], "playback caught up with the encoder"
    assert seen["positions"] == sorted(seen["positions"])
    assert not [second for second in seen["positions"] if 25 < second < 31]


def test_a_cancelled_video_says_so_and_plays_on_after_a_retry(page, service, rigged, source):
    rigged.hold_later_chunks()
    video = playable(service, source)
    late = viewer.needed_at(video["hls_url"], 37)[0]
    page.goto(video["embed_url"])
    page.wait_for_function("() => document.querySelector('video').readyState > 1")
    service.json("POST", f"/api/videos/{video['id']}/cancel")
    for url in (video["hls_url"], late):
        assert error_of(requests.get(url)) == (410, "video_cancelled")
    assert not service.get(video["id"])["playable"]
    viewer.jump(page, 30)
    expect(page.get_by_role("alert")).to_contain_text("was cancelled", timeout=60_000)

    rigged.reset()
    service.json("POST", f"/api/videos/{video['id']}/retry")
    expect(page.get_by_role("alert")).to_be_hidden(timeout=60_000)
    viewer.press_play(page)
    viewer.wait_until_past(page, 30.5)


def test_the_player_explains_a_full_house_and_goes_on_when_there_is_room(
    page, service, long_source
):
    page.goto(service.convert(long_source, profile="on_demand")["embed_url"])
    viewer.plays_past(page, 0.1)
    page.locator("video").evaluate("video => video.pause()")
    # An earlier viewer, who takes every core.
    service.redis.hset("reelq:viewers", "first", json.dumps([0, "first", time.time() + 600, 99]))
    viewer.jump(page, 250)
    expect(page.get_by_role("alert")).to_contain_text("Many people are watching")
    service.redis.delete("reelq:viewers")
    viewer.plays_past(page, 250.5)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_small_player_takes_the_copied_rendition_and_needs_no_encoder(phone, service, tmp_path):
    media.ffmpeg(
        f"-f lavfi -i smptebars=s=1280x720:r=5:d=30 {media.X264} -g 10", tmp_path / "web.mp4"
    )
    video = service.convert(tmp_path / "web.mp4", profile="on_demand")
    assert video["renditions"][0]["copied"]
    phone.goto(video["embed_url"] + "?t=20")
    viewer.plays_past(phone, 21)
    assert {file.name.split("-")[0] for file in service.made(video["id"], "*-cache/*")} == {"720p"}


def test_a_viewer_keeps_its_place_across_a_trim_and_loads_little_ahead(page, service, long_source):
    video = service.convert(long_source, profile="on_demand")
    playlists = []
    page.on(
        "request", lambda request: "master.m3u8" in request.url and playlists.append(request.url)
    )
    page.goto(video["embed_url"])
    viewer.plays_past(page, 1)
    element = page.locator("video")
    until(lambda: element.evaluate("video => video.buffered.end(0)") > 30)
    viewer.wait_until_past(page, element.evaluate("video => video.currentTime") + 3)
    assert element.evaluate("video => video.buffered.end(0) - video.currentTime") < 40

    service.json("PUT", f"/api/videos/{video['id']}/trim", json={"start": 100})
    service.revised(video["id"])
    viewer.jump(page, 250)
    until(
        lambda: element.evaluate(
            "v => v.duration < 201 && !v.paused && !v.seeking && v.currentTime"
        )
    )
    assert 150 <= element.evaluate("video => video.currentTime") < 190
    assert len(set(playlists)) == 2, "no cache can give it the old playlist"


def test_only_forced_captions_show_until_others_are_chosen(page, service, tmp_path):
    (srt := tmp_path / "s.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    tracks = "-map 0 -map 1 -map 1 -metadata:s:s language=eng -disposition:s:1 forced"
    media.ffmpeg(f"{media.pattern()} -i {srt} {tracks} {media.X264}", tmp_path / "in.mkv")
    page.goto(service.convert(tmp_path / "in.mkv")["embed_url"])
    viewer.press_play(page)
    viewer.wait_until_past(page, 0.3)
    showing = "v => [...v.textTracks].filter(t => t.mode === 'showing').map(t => t.label)"
    assert page.locator("video").evaluate(showing) == ["English (forced)"]
    viewer.choose(page, "Captions", "English")
    assert page.locator("video").evaluate(showing) == ["English"]


def test_a_viewer_waits_out_a_killed_encoder(service, rigged, source):
    video = service.convert(source, profile="on_demand")
    rigged.once("exec sleep 600")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(media.fetch, viewer.needed_at(video["hls_url"], 37)[0])
        until(lambda: not (rigged.folder / "armed").exists())
        send(service.processes("worker"), signal.SIGKILL)
        assert waiting.result().content


def test_ffmpeg_reads_a_video_that_is_not_encoded(service, marked_clip):
    video = service.convert(marked_clip(), profile="on_demand", private="true")
    assert marked.check(marked_clip(), video["hls_url"]) == []


@pytest.mark.parametrize("url", ["hls_url", "dash_url"])
def test_shaka_player_starts_at_a_place_that_is_not_encoded(page, service, source, url):
    video = service.convert(source, profile='{"on_demand": true, "dash": true}')
    assert video["mp4_url"] is None
    start = """async (url) => {
      const video = document.querySelector("video"), player = new shaka.Player();
      await player.attach(video);
      await player.load(url, 31.5);
      video.playbackRate = 4;
      await video.play();
    }"""
    html = {"Content-Type": "text/html"}
    with http_server(lambda exchange: exchange.reply(200, b"<video></video>", html)) as site:
        page.goto(site.url)
        page.add_script_tag(path=SHAKA)
        page.evaluate(start, video[url])
        viewer.wait_until_past(page, 37)
    assert page.locator("video").evaluate("video => video.webkitAudioDecodedByteCount") > 0
