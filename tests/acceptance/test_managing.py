"""Changing a video after its upload."""

import io
import json
import re

import pytest
import requests
from PIL import Image
from tusclient.client import TusClient

from reelq.durability import records
from tests.harness import media
from tests.harness.servers import http_server
from tests.harness.service import AUTH, at


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    """A second of red and one of blue."""
    path = tmp_path_factory.mktemp("longer") / "longer.mp4"
    colours = "color=red:s=320x180:d=1[a];color=blue:s=320x180:d=1[b];[a][b]concat"
    media.ffmpeg(f"-f lavfi -i {colours} {media.X264}", path)
    return path


@pytest.fixture
def hooks():
    with http_server(lambda exchange: exchange.reply(server.status)) as server:
        server.status = 200
        server.types = lambda: [json.loads(each.body)["type"] for each in server.seen]
        yield server


def test_details_change_and_bad_input_changes_nothing(service, clip, hooks):
    video = service.convert(clip, external_id="before", metadata='{"a": 1}')
    changes = {"name": "Zebra crossing", "external_id": "after", "priority": "high"}
    changed = service.json("PATCH", at(video), json=changes | {"webhook_url": hooks.url})
    assert changed | changes == changed
    assert changed["metadata"] == {"a": 1}
    service.until(lambda: hooks.types() == ["video.updated"])
    queries = ("search=ebra", "external_id=after", "external_id=before")
    assert [service.json("GET", f"/api/videos?{q}")["total"] for q in queries] == [1, 1, 0]
    for method, path, body in [
        ("PATCH", "", {"name": "x", "webhook_url": "ftp://x"}),
        ("PATCH", "", {"private": None}),
        ("PATCH", "", {"profile": "mp4"}),
        ("PATCH", "", {"embed_sites": ["a.com; script-src *"]}),
        ("PUT", "/source", {"url": "file:///etc/passwd"}),
        ("PUT", "/profiles", {"profile": []}),
        ("PUT", "/poster", {"time": 99}),
        ("PUT", "/chapters", {"chapters": [{"time": 0, "title": "a"}, {"time": 0, "title": "b"}]}),
        ("PUT", "/chapters", {"chapters": [{"time": 99, "title": "a"}]}),
        ("DELETE", "/profiles/web", None),
        ("DELETE", "/captions/video.mp4", None),
    ]:
        assert service.call(method, at(video, path), json=body).status_code in (400, 404, 409), body
    assert service.call("PUT", at(video, "/poster"), files={"file": b"no image"}).status_code == 400
    assert service.get(video["id"]) == changed


def test_once_private_no_public_url_works_even_before_the_files_have_moved(service, clip):
    video = service.convert(clip)
    rung = media.listed(video["hls_url"])[0]
    public = [video[f"{name}_url"] for name in ("hls", "mp4", "poster", "embed")] + [
        rung,
        media.first_segment(video["hls_url"]),
    ]
    assert all(requests.get(url).ok for url in public)
    key = video["hls_url"].split("/")[-2]
    private = service.json("PATCH", at(video), json={"private": True})
    assert {requests.get(url).status_code for url in public} == {403}
    assert requests.get(media.first_segment(private["hls_url"])).ok
    service.redis.flushall()
    service.until(lambda: not (service.data / "storage/media" / key).exists())
    assert not any(requests.get(url).ok for url in public)
    assert service.until(lambda: requests.get(media.first_segment(private["hls_url"])).ok)

    service.json("PATCH", at(video), json={"private": False})
    assert all(requests.get(url).ok for url in public)
    service.until(lambda: not (service.data / "storage/private" / key).exists())
    assert service.cli("verify", video["id"], "--read").returncode == 0


def test_a_replacement_takes_over_whole_and_cuts_no_viewer_off(service, clip, longer, hooks):
    video = service.convert(clip, profile='["web", "mp4"]', webhook_url=hooks.url)
    service.add_captions(video["id"], "de")
    old_rung, old_file = media.listed(video["hls_url"])[0], media.fetch(video["mp4_url"]).content
    old_segments = media.listed(old_rung)
    assert (
        service.call("PUT", at(video, "/source"), files={"file": longer.read_bytes()}).status_code
        == 202
    )
    service.when(video["id"], lambda v: v["revision"]["state"] == "transcoding")
    service.run(records.save, video["id"])
    service.redis.flushall()
    assert service.call("GET", at(video, "/source")).content in (
        clip.read_bytes(),
        longer.read_bytes(),
    )

    new = service.revised(video["id"])
    assert (new["state"], new["revision"], new["duration"]) == ("finished", None, 2)
    assert {f["url"] for f in new["outputs"]} > {f["url"] for f in video["outputs"]}
    assert (new["hls_url"], new["embed_url"]) == (video["hls_url"], video["embed_url"])
    assert media.fetch(new["mp4_url"]).content != old_file
    part = service.call("GET", at(video, "/source"), headers={"Range": "bytes=4-99"})
    assert (part.status_code, part.content) == (206, longer.read_bytes()[4:100])
    service.wait_until_saved()
    assert media.listed(old_rung) == old_segments
    assert all(requests.get(url).ok for url in old_segments)
    assert service.traces_of(f"videos/{video['id']}") == ["captions-de.vtt", "source"]
    service.until(lambda: json.loads(hooks.seen[-1].body)["data"]["duration"] == 2)
    assert len({e.headers["webhook-id"] for e in hooks.seen if b"video.finished" in e.body}) == 1


def test_a_replacement_that_fails_leaves_the_video_and_can_be_retried(service, clip, longer):
    video, status = service.convert(clip), [404]
    with http_server(lambda exchange: exchange.reply(status[0], longer.read_bytes())) as server:
        service.json("PUT", at(video, "/source"), json={"url": server.url})
        failed = service.revised(video["id"])
        assert (failed["state"], failed["revision"]["error"]["code"]) == (
            "finished",
            "source_not_found",
        )
        assert (failed["duration"], requests.get(media.first_segment(video["hls_url"])).ok) == (
            1,
            True,
        )
        status[0] = 200
        service.json("POST", at(video, "/retry"))
        assert service.revised(video["id"])["duration"] == 2


@pytest.mark.parametrize("way", ["tus", "ticket"])
def test_a_failed_video_gets_a_new_source(service, longer, tmp_path, way):
    (tmp_path / "bad").write_text("no video")
    video = service.settled(service.upload(tmp_path / "bad"))
    if way == "tus":
        client = TusClient(f"{service.url}/api/uploads", headers=AUTH)
        with longer.open("rb") as file:
            client.uploader(
                file_stream=file, chunk_size=2000, metadata={"replaces": video["id"]}
            ).upload()
    else:
        url = service.json("POST", "/api/tickets", json={"replaces": video["id"]})["url"]
        answers = [requests.post(url, files={"file": longer.read_bytes()}) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [201, 404]
    assert service.finished(video["id"])["duration"] == 2


def test_poster_captions_and_chapters(service, longer):
    video = service.convert(longer)

    def poster():
        return Image.open(io.BytesIO(media.fetch(video["poster_url"]).content))

    for second, colour in ((0.96, (255, 0, 0)), (1, (0, 0, 255)), (2, (0, 0, 255))):
        service.json("PUT", at(video, "/poster"), json={"time": second})
        assert media.near(poster().getpixel((9, 9)), colour, 8)
    photo, tags = io.BytesIO(), Image.Exif()
    tags.update({0x0112: 6, 0x010F: "a camera"})  # It was held on its side.
    Image.new("RGB", (40, 20)).save(photo, "JPEG", exif=tags)
    service.json("PUT", at(video, "/poster"), files={"file": photo.getvalue()})
    assert (poster().size, dict(poster().getexif())) == ((20, 40), {})

    def add(text, **label):
        srt = f"1\n00:00:00,100 --> 00:00:00,900\n{text}\n".encode()
        shown = service.json(
            "POST", at(video, "/captions"), files={"file": srt}, data={"language": "en"} | label
        )
        return {f["label"]: f for f in shown["outputs"] if f["role"] == "captions"}

    add("first", label="Plain")
    add("hard of hearing", label="English SDH")
    tracks = add("second")
    answers = {label: media.fetch(track["url"]) for label, track in tracks.items()}
    assert {label: a.text.splitlines()[-1] for label, a in answers.items()} == {
        "Plain": "second",
        "English SDH": "hard of hearing",
    }
    assert answers["Plain"].headers["Cache-Control"] == "public, max-age=0"
    service.json("DELETE", at(video, f"/captions/{tracks['Plain']['name']}"))
    assert re.findall('SUBTITLES,.*NAME="(.*?)"', media.fetch(video["hls_url"]).text) == [
        "English SDH"
    ]

    chapters = [{"time": 0, "title": "<b>One</b> --> & more"}, {"time": 1.5, "title": "Two"}]
    service.json("PUT", at(video, "/chapters"), json={"chapters": chapters[::-1]})
    assert service.json("GET", at(video, "/chapters")) == {"chapters": chapters}
    assert (
        service.json("PUT", at(video, "/chapters"), json={"chapters": []})["chapters_url"] is None
    )


def test_a_deletion_is_told_although_the_receiver_and_redis_fail(service, clip, hooks):
    video = service.convert(clip)
    service.json("PATCH", at(video), json={"webhook_url": hooks.url})
    service.until(lambda: hooks.seen)
    hooks.status = 500
    service.call("DELETE", at(video))
    service.until(lambda: hooks.types()[-1] == "video.deleted")
    hooks.status = 200
    service.redis.flushall()
    service.until(lambda: not service.traces_of("farewell"))
    assert hooks.types().count("video.deleted") > 1
    assert json.loads(hooks.seen[-1].body)["data"]["id"] == video["id"]


def test_a_skipped_profile_never_takes_the_place_of_one_that_plays(service, clip):
    hd = {"name": "hd", "only_if": {"min_pixels": 1280 * 720}}
    video = service.convert(clip, profile=json.dumps([hd, "mp4"]))
    path = f"/api/videos/{video['id']}"
    assert (video["playable"], video["hls_url"], "hd was skipped" in video["warnings"][0]) == (
        True,
        None,
        True,
    )
    assert service.call("DELETE", f"{path}/profiles/mp4").json()["error"]["code"] == "last_profile"
    service.json("PUT", f"{path}/profiles", json={"profile": hd})
    after = service.when(video["id"], lambda video: video["revision"]["state"] == "failed")
    assert (after["revision"]["error"]["code"], after["mp4_url"]) == (
        "all_skipped",
        video["mp4_url"],
    )
    assert media.tracks(after["mp4_url"], "video")


def test_a_clip_and_the_plain_urls_outlast_new_and_dropped_profiles(service, longer):
    video = service.convert(longer, profile='{"clip_start": 1, "max_fps": 10}')
    path = f"/api/videos/{video['id']}"
    assert "options are lost: max_fps." in service.call("GET", f"/videos/{video['id']}").text
    service.json("PUT", f"{path}/profiles", json={"profile": ["web", "quality"]})
    service.when(video["id"], lambda video: not video["revision"])
    left = service.json("DELETE", f"{path}/profiles/web")
    assert (left["profiles"], left["duration"]) == (["quality"], 1)
    for url in ("hls_url", "mp4_url", "poster_url"):
        assert media.fetch(video[url]).content == media.fetch(left[url]).content
    two_ranges = requests.get(left["mp4_url"], headers={"Range": "bytes=0-9,20-29"})
    assert two_ranges.content == media.fetch(left["mp4_url"]).content


def test_a_correction_of_captions_that_have_changed_since_is_refused(service, clip):
    video_id = service.convert(clip)["id"]
    service.add_captions(video_id, "de")
    read = service.json("GET", path := f"/api/videos/{video_id}/captions/captions-de.vtt")
    assert [service.call("PUT", path, json=read).status_code for _ in range(2)] == [200, 409]


def test_only_a_new_trim_mends_one_that_starts_past_the_end(service, clip):
    video_id = service.upload(clip, profile='{"clip_start": 5}')
    assert service.settled(video_id)["error"]["code"] == "clip_past_end"
    service.json("PUT", f"/api/videos/{video_id}/profiles", json={"profile": "audio"})
    assert service.settled(video_id)["error"]["code"] == "clip_past_end"
    service.json("PUT", f"/api/videos/{video_id}/trim", json={})
    assert service.finished(video_id)["profiles"] == ["audio"]
