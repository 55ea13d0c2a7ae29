"""Each profile is made, fails, is cancelled and is repaired on its own."""

import json

import pytest
import requests

from tests.harness import marked, media
from tests.harness.inline import Inline
from tests.harness.servers import http_server


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with (
        http_server(lambda exchange: exchange.reply(503)) as away,
        Inline(
            tmp_path_factory.mktemp("service"),
            1,
            remote_url=away.url,
            allow_hosts="127.0.0.1",
        ) as running,
    ):
        yield running


@pytest.fixture(scope="module")
def silent(tmp_path_factory):
    path = tmp_path_factory.mktemp("silent") / "silent.mp4"
    media.ffmpeg(f"{media.pattern()} {media.X264}", path)
    return path


def add(service, video, profile):
    return service.json("POST", f"/api/videos/{video['id']}/profiles", json={"profile": profile})


def states(video):
    return {name: profile["state"] for name, profile in video["profile_states"].items()}


def test_an_added_profile_fails_alone(service, silent):
    before = service.convert(silent)
    assert add(service, before, "audio")["state"] == "pending"
    video = service.finished(before["id"])
    assert (states(video), video["error"]) == ({"web": "finished", "audio": "failed"}, None)
    assert video["profile_states"]["audio"]["error"]["code"] == "no_sound"
    assert (video["hls_url"], video["outputs"]) == (before["hls_url"], before["outputs"])
    assert "The file has no sound" in service.call("GET", f"/videos/{video['id']}").text
    add(service, video, {"extends": "gif", "name": "audio"})
    assert media.fetch(media.output_url(service.finished(video["id"]), "audio.preview.gif"))


@pytest.mark.parametrize("scope", ["", "/profiles/mp4"])
def test_an_added_profile_is_cancelled_and_retried_alone(service, clip, scope):
    video = service.convert(clip)
    add(service, video, "mp4")
    cancelled = service.json("POST", f"/api/videos/{video['id']}{scope}/cancel")
    assert (cancelled["state"], states(cancelled)) == (
        "finished",
        {"web": "finished", "mp4": "cancelled"},
    )
    service.json("POST", f"/api/videos/{video['id']}{scope}/retry")
    assert media.fetch(media.output_url(service.finished(video["id"]), "mp4.video.mp4"))


def test_a_remote_that_is_away_holds_up_nothing_else(service, clip):
    video_id = service.upload(clip, profile='["web", "remote"]')
    video = service.when(video_id, lambda video: video["mp4_url"] and video["error"])
    assert (video["state"], states(video)) == ("pending", {"web": "finished", "remote": "pending"})
    assert media.tracks(video["hls_url"], "video")
    service.call("DELETE", f"/api/videos/{video_id}")


@pytest.mark.long
def test_a_gif_does_not_set_the_length(service, marked_clip):
    assert service.convert(marked_clip(seconds=9), profile='["gif", "web"]')[
        "duration"
    ] == pytest.approx(9, abs=0.05)


def test_an_optional_profile_is_made_after_the_video_is_finished_and_delivered(service, clip):
    with http_server(lambda exchange: exchange.reply(200)) as site:
        profiles = json.dumps(["audio", {"extends": "mp4", "optional": True}])
        video_id = service.upload(
            clip, profile=profiles, webhook_url=site.url, destination=site.url
        )
        video = service.when(video_id, lambda video: video["state"] == "finished")
        assert states(video)["mp4"] != "finished"
        service.until(lambda: [e for e in site.seen if b"video.updated" in e.body])
    sent = [e.path for e in site.seen if e.command == "PUT"]
    assert (sent.count("/audio.m4a"), sent.count("/mp4.video.mp4")) == (1, 1)
    assert states(json.loads(site.seen[-1].body)["data"]) == {
        "audio": "finished",
        "mp4": "finished",
    }


@pytest.mark.long
def test_lost_files_are_found_and_made_again_while_the_rest_plays(real_service, marked_clip):
    source = marked_clip(seconds=9)
    video = real_service.convert(source, profile='["web", "audio"]')
    real_service.wait_until_saved()
    assert real_service.cli("verify").returncode == 0
    [first, *_] = media.listed(media.listed(video["hls_url"])[0])
    [segment] = real_service.made(video["id"], "chunk-1-*/*-0.m4s")
    segment.write_bytes(segment.read_bytes()[::-1])
    assert [real_service.cli("verify", *flag).returncode for flag in ([], ["--read"])] == [0, 1]
    real_service.made(video["id"], "assemble-*/*")[0].unlink()
    found = real_service.cli("verify", video["id"])
    assert (found.returncode, "video.mp4" in found.stdout, "audio" in found.stdout) == (
        1,
        True,
        False,
    )

    repaired = real_service.cli("verify", "--repair")
    assert (repaired.returncode, repaired.stdout.endswith("1 damaged, 1 repaired.\n")) == (0, True)
    assert [event["state"] for event in real_service.events(video["id"]) if event["state"]].count(
        "finished"
    ) == 1
    real_service.wait_until_saved()
    assert marked.check(source, video["hls_url"]) == marked.check(source, video["mp4_url"]) == []
    assert requests.get(first).ok, "a viewer in mid-play still gets the old segments"

    next((real_service.data / "storage/videos" / video["id"]).glob("*/source")).unlink()
    assert "the source is missing" in real_service.cli("verify", "--repair", video["id"]).stdout
