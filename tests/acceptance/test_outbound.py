"""Fetching from URLs, webhooks and delivery, against this test's own loopback servers."""

import json
import threading
import time

import pytest
from standardwebhooks import Webhook

from tests.harness import marked, media
from tests.harness.servers import http_server, serving
from tests.harness.service import Service, until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"allow_hosts": "localhost", "backoff_seconds": 0.3, "http_timeout_seconds": 2}
    with Service(tmp_path_factory.mktemp("service"), **settings) as running:
        yield running


def allowed(server, path="/"):
    """By name it is allowed; by address it is not."""
    return f"http://localhost:{server.server_port}{path}"


def ingest(service, url, **fields):
    return service.json("POST", "/api/videos", json={"url": url, "profile": "audio", **fields})[
        "id"
    ]


def failures(service, video_id):
    return [e["error"]["code"] for e in service.events(video_id) if e["type"] == "step_failed"]


def test_a_flaky_source_is_waited_for_and_resumed(service, clip):
    data, times = clip.read_bytes() + (200_008).to_bytes(4) + b"free" + bytes(200_000), []

    def answer(exchange):
        times.append(time.monotonic())
        match len(times):
            case 1:
                exchange.reply(429, headers={"Retry-After": 3})
            case 2:
                exchange.reply(503)
            case 3:
                exchange.rfile.read(1)  # until the client gives up
            case 4:
                exchange.reply(200, data[: 2**17], {"Content-Length": len(data), "ETag": '"1"'})
            case _:
                start = int(exchange.headers["Range"][6:-1])
                span = f"bytes {start}-{len(data) - 1}/{len(data)}"
                exchange.reply(206, data[start:], {"Content-Range": span, "ETag": '"1"'})

    with http_server(answer) as server:
        video_id = ingest(service, allowed(server, "/my%20film.mp4"))
        assert service.when(video_id, lambda video: video["error"])["state"] == "pending"
        assert service.finished(video_id)["name"] == "my film.mp4"
    assert failures(service, video_id) == ["source_unavailable"] * 2 + [
        "timed_out",
        "connection_failed",
    ]
    assert times[1] - times[0] >= 3
    assert (server.seen[-1].headers["Range"], server.seen[-1].headers["If-Range"]) == (
        "bytes=131072-",
        '"1"',
    )
    [source] = (service.data / "storage/videos" / video_id).glob("*/source")
    assert source.read_bytes() == data


def test_slow_sources_keep_no_video_from_being_encoded(service, clip):
    """There are more of them than workers, and than places for videos being encoded."""
    release = threading.Event()

    def drip(exchange):
        exchange.reply(200, headers={"Content-Length": 10**8})
        while not release.wait(0.5):
            exchange.wfile.write(bytes(1000))

    with http_server(drip) as slow, serving(clip) as quick:
        held = [ingest(service, allowed(slow)) for _ in range(9)]
        until(lambda: len(slow.seen) == 9)
        service.convert(clip)
        service.finished(ingest(service, allowed(quick)))
        assert {service.get(video_id)["state"] for video_id in held} == {"submitting"}
        for video_id in held:
            service.call("DELETE", f"/api/videos/{video_id}")
        release.set()


def test_a_source_that_changed_is_fetched_afresh(service, clip):
    def answer(exchange):
        if len(exchange.server.seen) == 1:
            exchange.reply(200, b"old" * 40_000, {"Content-Length": 10**6, "ETag": '"old"'})
        else:
            exchange.reply(200, clip.read_bytes())

    with http_server(answer) as server:
        assert (
            service.finished(ingest(service, allowed(server)))["source_bytes"]
            == clip.stat().st_size
        )


@pytest.mark.parametrize(
    ("status", "headers", "code"),
    [
        (404, {}, "source_not_found"),
        (403, {}, "source_refused"),
        (200, {"Content-Length": 10**12}, "too_large"),
    ],
)
def test_a_source_that_will_not_come_fails_without_showing_its_credentials(
    service, status, headers, code
):
    with http_server(lambda exchange: exchange.reply(status, headers=headers)) as server:
        url = allowed(server, "/a.mp4?key=hunter2").replace("//", "//user:hunter2@")
        video = service.settled(ingest(service, url))
    assert (video["error"]["code"], video["attempts"]) == (code, 1)
    assert server.seen[0].headers["Authorization"].startswith("Basic ")
    paths = [
        f"/videos/{video['id']}",
        f"/api/videos/{video['id']}/events",
        "/rq/0/data/jobs/reelq-normal-transfer/failed/99/asc/1.json",
    ]
    shown = [
        json.dumps(video),
        service.log.read_text(),
        *(service.call("GET", path).text for path in paths),
    ]
    assert not any("hunter2" in text for text in shown)


def test_a_redirect_is_judged_like_the_url_itself(service, clip):
    with serving(clip) as target:
        for location, state in ((target.url, "failed"), (allowed(target), "finished")):
            with http_server(
                lambda e, to=location: e.reply(302, headers={"Location": to})
            ) as server:
                assert service.settled(ingest(service, allowed(server)))["state"] == state
    assert len(target.seen) == 1


def test_webhooks_are_signed_retried_logged_and_replayed(service, clip):
    with http_server(lambda e: e.reply(500 if len(e.server.seen) == 1 else 204)) as receiver:
        video = service.convert(clip, webhook_url=allowed(receiver, "/hook?key=hunter2"))
        path = f"/api/videos/{video['id']}/webhooks"
        until(
            lambda: {d["state"] for d in service.json("GET", path)["deliveries"]} == {"delivered"}
        )
        playable, finished = service.json("GET", path)["deliveries"]
        assert [sent["status"] for sent in playable["tries"]] == [500, 204]
        assert "hunter2" not in playable["url"]
        assert service.call("POST", f"{path}/{finished['id']}/replay").status_code == 202
        until(lambda: len(receiver.seen) == 4)
    verifier = Webhook(service.cli("secret").stdout.strip())
    events = [verifier.verify(exchange.body, dict(exchange.headers)) for exchange in receiver.seen]
    assert (
        sorted(event["type"] for event in events) == ["video.finished"] * 2 + ["video.playable"] * 2
    )
    assert (events[-1]["data"]["mp4_url"], receiver.seen[-1].headers["webhook-id"]) == (
        video["mp4_url"],
        finished["id"],
    )


def test_failure_and_cancelling_are_announced_past_a_receiver_that_hangs(service, clip):
    release = threading.Event()
    with (
        http_server(lambda e: release.wait(60)) as slow,
        http_server(lambda e: e.reply(503 if e.command == "GET" else 200)) as quick,
    ):
        service.convert(clip, webhook_url=allowed(slow))
        ingest(service, quick.url, webhook_url=allowed(quick))
        service.call(
            "POST",
            f"/api/videos/{ingest(service, allowed(quick), webhook_url=allowed(quick))}/cancel",
        )
        until(lambda: len([e for e in quick.seen if e.command == "POST"]) == 2)
        release.set()
    assert {json.loads(e.body)["type"] for e in quick.seen if e.body} == {
        "video.failed",
        "video.cancelled",
    }


def test_a_webhook_does_not_reach_a_private_address(service, clip):
    with http_server(lambda exchange: exchange.reply(200)) as receiver:
        path = f"/api/videos/{service.convert(clip, webhook_url=receiver.url, profile='audio')['id']}/webhooks"
        tries = until(lambda: service.json("GET", path)["deliveries"][0]["tries"])
    assert ("private address" in tries[0]["error"], receiver.seen) == (True, [])


def test_delivery_falls_back_and_goes_on_from_where_it_stopped(service, marked_clip, tmp_path):
    accepting = threading.Event()

    def store(exchange):
        is_allowed = exchange.path.startswith("/second/") and exchange.path.endswith("?sig=1")
        if not is_allowed or (".m3u8" in exchange.path and not accepting.is_set()):
            return exchange.reply(500)
        file = tmp_path / exchange.path.removesuffix("?sig=1").lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(exchange.body)
        return exchange.reply(201)

    source = marked_clip(seconds=5)
    with http_server(store) as server:
        places = {
            "destination": allowed(server, "/first"),
            "secondary_destination": allowed(server, "/second/?sig=1"),
        }
        video_id = service.upload(source, **places)
        waiting = service.when(video_id, lambda video: video["error"])
        assert (waiting["state"], waiting["error"]["code"]) == ("pending", "delivery_failed")
        assert media.fetch(waiting["mp4_url"])
        accepting.set()
        video = service.finished(video_id)
    sent = [e.path for e in server.seen if e.path.startswith("/second/") and ".m3u8" not in e.path]
    assert len(sent) == len(set(sent)) > 5
    assert video["destinations"][0]["delivered_to"] == "secondary"
    assert "The secondary one was used" in video["warnings"][0]
    assert [event["step"] for event in service.events(video_id)].count("web-chunk-0") == 1
    assert marked.check(source, tmp_path / "second/master.m3u8") == []
