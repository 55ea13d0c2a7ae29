"""Creating, reading, listing and deleting videos, and the headers of playback."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.harness import media
from tests.harness.inline import Inline
from tests.harness.service import AUTH, BIN, Service


@pytest.fixture(scope="module")
def video(service, clip):
    return service.convert(clip, external_id="007", metadata='{"user": 5}')


@pytest.fixture
def idle(tmp_path):
    """No job runs here, so no URL that a test sends is ever fetched."""
    with Inline(tmp_path, workers=0, proxies=1, sign_in_limit="1000/minute") as running:
        yield running


def test_a_video_has_the_documented_fields(video, service):
    assert (video["state"], video["progress"], video["playable"], video["error"]) == (
        "finished",
        1,
        True,
        None,
    )
    assert (video["external_id"], video["metadata"], video["attempts"]) == ("007", {"user": 5}, 1)
    assert {check["name"] for check in video["checks"]} == {
        "frames",
        "length",
        "picture",
        "source",
        "sound",
        "file",
    }
    for output in video["outputs"]:
        assert output["url"].startswith(service.url)
        assert len(media.fetch(output["url"]).content) == output["bytes"]
    states = [event["state"] for event in service.events(video["id"]) if event["state"]]
    assert states == ["pending", "submitting", "transcoding", "finished"]
    stored = service.redis.hgetall(f"reelq:video:{video['id']}")
    assert (stored["format"], stored["lock_version"]) == ("3", str(video["lock_version"]))


def test_playback_suits_browsers_and_cdns(video):
    [rung] = media.listed(video["hls_url"])
    for url, kind, caching in [
        (video["hls_url"], "application/vnd.apple.mpegurl", "public, max-age=60"),
        (media.listed(rung)[0], "video/iso.segment", "public, max-age=31536000, immutable"),
        (video["mp4_url"], "video/mp4", "public, max-age=60"),
    ]:
        headers = media.fetch(url).headers
        assert (headers["Content-Type"].split(";")[0], headers["Cache-Control"]) == (kind, caching)
        assert (headers["Access-Control-Allow-Origin"], headers.get("Vary")) == ("*", None)
    part = requests.get(video["mp4_url"], headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")


def test_delete_leaves_no_file_and_no_key(service, clip):
    video = service.convert(clip, external_id="gone", name="unique-name")
    assert service.call("DELETE", f"/api/videos/{video['id']}").status_code == 204
    assert requests.get(video["mp4_url"]).status_code == 404
    play_key = video["mp4_url"].split("/")[-2]
    service.until(lambda: service.traces_of(video["id"], play_key) == ["deleted", "remains"], 10)
    assert service.redis.keys(f"reelq:*{video['id']}*") == []
    for query in ("external_id=gone", "search=unique"):
        assert service.json("GET", f"/api/videos?{query}")["videos"] == []


def test_repeats_with_one_key_make_one_video(idle, clip):
    def post(**fields):
        return idle.post_file(clip, headers={"Idempotency-Key": "k"}, external_id="once", **fields)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: post(), range(6)))
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert len(idle.json("GET", "/api/videos?external_id=once")["videos"]) == 1
    assert len([file for file in idle.files() if file.name == "source"]) == 1
    assert (post(priority="high").status_code, post(priority="high").json()["error"]["code"]) == (
        409,
        "key_reused",
    )


def test_pages_follow_each_other_without_gaps(idle, clip):
    made = [idle.upload(clip, external_id="paged", name=f"Ünï film {n}") for n in range(5)]
    for query in ("external_id=paged", "external_id=paged&state=pending", "search=ÜNÏ+fil"):
        seen, cursor = [], ""
        while cursor is not None:
            page = idle.json(
                "GET", f"/api/videos?{query}&limit=2" + (cursor and f"&cursor={cursor}")
            )
            seen, cursor = seen + [video["id"] for video in page["videos"]], page["next"]
        assert seen == made[::-1]
    assert idle.json("GET", "/api/videos?external_id=paged&state=failed")["videos"] == []


@pytest.mark.long
def test_higher_priority_goes_first_and_oldest_first_within_each(tmp_path, clip):
    with Service(tmp_path, workers=0) as service:
        ids = [
            service.upload(clip, priority=p, profile="audio")
            for p in ("low", "normal", "normal", "high")
        ]
        assert [service.get(video_id)["queue_position"] for video_id in ids] == [4, 2, 3, 1]
        # The README's plain worker
        command = [BIN / "rq", "worker", "-c", "worker", "-w", "worker.Worker", "--burst"]
        subprocess.run(command, env=service.env, cwd=tmp_path, check=True, capture_output=True)
        ends = [service.finished(video_id)["finished_at"] for video_id in ids]
        assert ends[3] < ends[1] < ends[2] < ends[0]


def test_a_waiting_video_has_an_eta(service, video, clip):
    assert service.post_file(clip).json()["eta_seconds"] is not None


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"url": "file:///etc/passwd"}, "url"),
        ({"url": "s3://not-allowed/a.mp4"}, "REELQ_ALLOW_BUCKETS"),
        ({"url": "http://127.0.0.1/a", "priority": "urgent"}, "priority"),
        ({"url": "http://127.0.0.1/a", "colour": "red"}, "colour"),
        ({"url": "http://127.0.0.1/a", "profile": {"rungs": [9000]}}, "profile.rungs.0"),
        ({"url": "http://127.0.0.1/a", "profile": {"steps": ["os:system"]}}, "profile.steps"),
    ],
)
def test_a_wrong_request_names_its_field(idle, body, named):
    response = idle.call("POST", "/api/videos", json=body)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize("proxies", [0, 1])
def test_urls_are_right_behind_a_proxy_that_is_trusted(tmp_path, proxies):
    forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "videos.example"}
    with Inline(tmp_path, proxies=proxies) as service:
        url = service.json("POST", "/api/tickets", headers=forwarded, json={})["url"]
    assert url.startswith("https://videos.example/" if proxies else service.url)


def test_retention_removes_only_what_it_is_told_to(tmp_path, clip):
    (tmp_path / "bad.mp4").write_text("not a video")
    with Inline(
        tmp_path, 1, keep_sources_days=0, keep_failed_days=0, keep_uploads_hours=0.0005
    ) as service:
        headers = {
            "Tus-Resumable": "1.0.0",
            "Upload-Offset": "0",
            "Content-Type": "application/offset+octet-stream",
        }
        upload = service.call(
            "POST", "/api/uploads", headers=headers | {"Upload-Length": "9"}
        ).headers["Location"]
        assert requests.patch(upload, b"half", headers=AUTH | headers).ok
        bad, good = service.upload(tmp_path / "bad.mp4"), service.convert(clip)
        service.until(lambda: not service.files("storage/videos"))
        assert service.call("GET", f"/api/videos/{bad}").status_code == 404
        assert requests.head(upload, headers=AUTH | headers).status_code == 404
        assert media.tracks(good["hls_url"], "video")
        more = service.call("POST", f"/api/videos/{good['id']}/profiles", json={"profile": "gif"})
        assert more.json()["error"]["code"] == "source_expired"


def test_health_tells_of_storage(idle):
    stamp = idle.data / "storage/format"
    stamp.rename(stamp.with_name("away"))
    reply = requests.get(f"{idle.url}/healthz")
    stamp.with_name("away").rename(stamp)
    assert (reply.status_code, reply.json()) == (
        503,
        {"ok": False, "redis": "ok", "storage": "failing"},
    )
