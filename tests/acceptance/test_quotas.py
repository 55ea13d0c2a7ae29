"""An upload past its owner's quota is refused, before its bytes are sent if its size is known."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.harness.servers import serving
from tests.harness.service import AUTH, Service

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream", "Upload-Offset": "0"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), workers=1, allow_hosts="127.0.0.1") as running:
        yield running


@pytest.fixture
def owner(request):
    return request.node.name[-100:]


@pytest.fixture
def limit(service, owner):
    return lambda **quota: service.json("PUT", f"/api/owners/{owner}", json=quota)


def ticket(service, **terms):
    return service.json("POST", "/api/tickets", json=terms)["url"]


def begin(url, size):
    return requests.post(url, headers=TUS | {"Upload-Length": str(size)})


def is_refused(reply):
    return reply.status_code == 403 and reply.json()["error"]["code"] == "quota_exceeded"


@pytest.mark.parametrize("quota", [{"max_videos": 3}, {"max_stored_bytes": 3000}])
def test_of_many_at_once_just_as_many_pass_as_fit(service, owner, limit, quota):
    limit(**quota)
    urls = [ticket(service, owner=owner) for _ in range(12)]
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(lambda url: begin(url, 1000), urls))
    first, second, third = (reply.headers["Location"] for reply in replies if reply.ok)
    refused = [url for url, reply in zip(urls, replies, strict=True) if is_refused(reply)]
    assert len(refused) == 9
    assert requests.patch(first, bytes(1000), headers=BYTES).ok
    assert is_refused(begin(refused[0], 1000))
    requests.delete(second, headers=TUS)
    assert begin(refused[0], 1000).ok
    limit(max_videos=0, max_stored_bytes=0)
    assert requests.patch(third, bytes(1000), headers=BYTES).ok, "it had its room"
    usage = service.json("GET", f"/api/owners/{owner}")
    assert (usage["videos"], usage["stored_bytes"]) == (2, 2000)


def test_forms_that_arrive_at_once_do_not_pass_the_quota(service, owner, limit, tmp_path):
    (file := tmp_path / "noise").write_bytes(bytes(100_000))
    limit(max_stored_bytes=399_999)
    with ThreadPoolExecutor(10) as threads:
        replies = list(threads.map(lambda _: service.post_file(file, owner=owner), range(10)))
    assert (sum(reply.ok for reply in replies), sum(map(is_refused, replies))) == (3, 7)


@pytest.mark.parametrize("way", ["ticket", "field"])
def test_a_form_is_refused_before_its_file_is_sent(service, owner, limit, way):
    limit(max_stored_bytes=10**6)
    part = '--b\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'.format
    start = f"{part('owner', '')}{owner}\r\n{part('file', '; filename=a')}{'x' * 40_000}"
    path = (
        ticket(service, owner=owner).removeprefix(service.url) if way == "ticket" else "/api/videos"
    )
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
    headers = AUTH | {
        "Content-Type": "multipart/form-data; boundary=b",
        "Content-Length": 2 * 10**6,
    }
    connection.request("POST", path, start.encode() if way == "field" else None, headers)
    with connection.getresponse() as reply:
        assert (reply.status, json.load(reply)["error"]["code"]) == (403, "quota_exceeded")
    connection.close()


def test_a_full_quota_stops_every_way_in_and_deletes_nothing(
    service, owner, limit, clip, marked_clip
):
    key = {"Idempotency-Key": "once"}
    video = service.finished(service.post_file(clip, headers=key, owner=owner).json()["id"])
    path = f"/api/videos/{video['id']}"
    limit(max_stored_bytes=1)
    replies = [
        service.post_file(clip, owner=owner),
        service.call(
            "POST", "/api/videos", json={"url": "https://example.invalid/a", "owner": owner}
        ),
        service.call("POST", "/api/videos", json={"from": video["id"]}),
        service.call("POST", "/api/tickets", json={"owner": owner}),
        service.call("PUT", f"{path}/source", files={"file": clip.read_bytes() + b"more"}),
    ]
    assert all(map(is_refused, replies))
    assert service.post_file(clip, headers=key, owner=owner).json()["id"] == video["id"]
    assert service.call("PUT", f"{path}/source", files={"file": clip.read_bytes()}).ok, (
        "it is no larger"
    )
    assert requests.get(service.revised(video["id"])["mp4_url"]).ok


def test_a_download_fails_once_its_size_is_known_and_can_be_retried(service, owner, limit, clip):
    limit(max_stored_bytes=clip.stat().st_size - 1)
    with serving(clip) as server:
        video_id = service.json("POST", "/api/videos", json={"url": server.url, "owner": owner})[
            "id"
        ]
        video = service.settled(video_id)
        assert (video["error"]["code"], video["stored_bytes"]) == ("quota_exceeded", 0)
        limit(max_stored_bytes=clip.stat().st_size)
        service.json("POST", f"/api/videos/{video_id}/retry")
        assert service.finished(video_id)["source_bytes"] == clip.stat().st_size


def test_a_ticket_limits_the_length_of_a_video_and_of_a_replacement(service, clip):
    def send(**terms):
        return requests.post(ticket(service, **terms), files={"file": clip.read_bytes()}).json()[
            "id"
        ]

    assert service.settled(send(max_seconds=0.5))["error"]["code"] == "too_long"
    video = service.finished(send(max_seconds=1))
    revision = service.revised(send(max_seconds=0.5, replaces=video["id"]))["revision"]
    assert revision["error"]["code"] == "too_long"
