"""Storage is the arbiter: whatever Redis forgets or gets wrong is mended, and costs no file."""

import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import requests

from tests.harness import media
from tests.harness.cases import long
from tests.harness.servers import http_server, redis_server
from tests.harness.service import TOKEN, Service, paused, until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), 1, allow_hosts="127.0.0.1") as running:
        yield running


def listed(service, query=""):
    reply = service.call("GET", f"/api/videos?{query}")
    return {video["id"]: video for video in reply.json()["videos"]} if reply.ok else {}


def is_whole(service, video):
    service.wait_until_saved()
    has_source = "source" in service.traces_of(video["id"])
    return has_source and all(requests.get(output["url"]).ok for output in video["outputs"])


@pytest.mark.parametrize("how", ["restarted", long("replaced in place")])
def test_an_older_redis_gives_way_to_storage(service, clip, how):
    doomed, captioned = service.convert(clip), service.convert(clip)
    token = service.cli("token", "create", how).stdout.strip()
    with paused(service.processes("worker")):
        waiting = service.upload(clip)
        older, raw = service.copy_redis(), service.raw_redis
        dumped = {key: raw.dump(key) for key in raw.scan_iter()}
    finished, newer = service.finished(waiting), service.convert(clip)
    captioned = service.add_captions(captioned["id"], "fr").json()
    service.call("DELETE", f"/api/videos/{doomed['id']}")
    service.cli("token", "revoke", how)

    if how == "restarted":
        service.roll_redis_back(older)
        assert service.get(waiting) == finished
    else:
        swap = raw.pipeline().flushall()
        for key, value in dumped.items():
            if value and b":turn:" not in key:
                swap.restore(key, 0, value)
        swap.execute()
    assert service.call("POST", f"/api/videos/{waiting}/cancel").status_code == 409

    wanted = {video["id"]: video for video in (finished, newer, captioned)}
    until(
        lambda: wanted.items() <= (found := listed(service)).items() and doomed["id"] not in found
    )
    assert all(is_whole(service, video) for video in wanted.values())
    assert requests.get(doomed["mp4_url"]).status_code == 404
    assert (
        service.call("GET", "/status", headers={"Authorization": f"Bearer {token}"}).status_code
        == 401
    )


def test_unsent_webhooks_outlast_an_empty_redis_and_sent_ones_stay_sent(service, clip):
    status = {"/early": 200, "/late": 500}
    with http_server(lambda exchange: exchange.reply(status[exchange.path])) as site:
        early, late = (service.convert(clip, webhook_url=site.url + path)["id"] for path in status)

        def states(video_id):
            reply = service.call("GET", f"/api/videos/{video_id}/webhooks")
            return [each["state"] for each in reply.json().get("deliveries", ())]

        until(lambda: states(early) == ["delivered"] * 2)
        service.wait_until_saved()
        service.roll_redis_back(None)
        status["/late"] = 200
        until(lambda: states(late) == ["delivered"] * 2)
    assert json.loads(site.seen[-1].body)["data"]["id"] == late
    assert [exchange.path for exchange in site.seen].count("/early") == 2


def test_signing_out_ends_every_copy_of_the_cookie_and_no_other(service):
    browser, other = requests.Session(), requests.Session()
    for each in (browser, other):
        assert each.get(f"{service.url}/?token={TOKEN}").ok
    saved = browser.cookies.get_dict()
    assert requests.get(service.url, cookies=saved).ok
    older = service.copy_redis()
    browser.post(f"{service.url}/sign-out", headers={"Origin": service.url})
    assert requests.get(service.url, cookies=saved).status_code == 401
    service.roll_redis_back(older)
    assert requests.get(service.url, cookies=saved).status_code == 401
    assert other.get(service.url).ok


def test_an_evicted_hash_or_table_is_mended_at_once(service, clip):
    key = {"Idempotency-Key": "evicted"}
    video = service.finished(service.post_file(clip, headers=key).json()["id"])
    own = f"reelq:video:{video['id']}"
    for lost, still_works in [
        (own, lambda: service.get(video["id"]) == video),
        (own, lambda: requests.get(video["hls_url"]).ok),
        (own, lambda: video["id"] in listed(service)),
        ("reelq:play-keys", lambda: requests.get(video["hls_url"]).ok),
        ("reelq:once", lambda: service.post_file(clip, headers=key).json()["id"] == video["id"]),
    ]:
        with paused(service.processes("scheduler")):
            service.redis.delete(lost)
            assert still_works(), lost


def test_an_evicted_index_is_mended_by_itself(service, clip):
    video_id = service.convert(clip, name="unusual", external_id="e")["id"]
    service.redis.delete(
        "reelq:videos", "reelq:state:finished", "reelq:endings", "reelq:external:e"
    )
    for query in ("", "state=finished", "search=unusual", "external_id=e"):
        until(lambda query=query: video_id in listed(service, query), 30)


def test_an_unfinished_video_outlasts_the_eviction_of_all_that_moves_it(service, clip):
    with paused(service.processes("worker")):
        video_id = service.upload(clip)
        service.redis.delete(
            f"reelq:video:{video_id}", "reelq:due", "reelq:unsaved", "rq:queue:reelq-normal"
        )
    until(lambda: service.redis.hget(f"reelq:video:{video_id}", "state") == "finished")


def test_captions_that_are_added_at_once_all_stay(service, clip):
    video_id, languages = (
        service.convert(clip)["id"],
        ["de", "en", "es", "fr", "it", "nl", "pl", "pt"],
    )
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda language: service.add_captions(video_id, language), languages * 2)
        )
    assert {reply.status_code for reply in replies} == {201}
    service.wait_until_saved()
    for language in languages:
        assert (
            f"In {language}"
            in media.fetch(media.output_url(service.get(video_id), f"captions-{language}.vtt")).text
        )
    until(lambda: len(service.traces_of(f"{video_id}/captions-")) == 8)


def test_a_tus_upload_that_redis_takes_for_unfinished_keeps_its_video(service, clip):
    tus, data = {"Tus-Resumable": "1.0.0"}, clip.read_bytes()
    made = service.call("POST", "/api/uploads", headers=tus | {"Upload-Length": str(len(data))})
    path, older = made.headers["Location"].removeprefix(service.url), service.copy_redis()
    sending = tus | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    video = service.finished(
        service.call("PATCH", path, data=data, headers=sending).headers["Reelq-Video-Id"]
    )
    service.roll_redis_back(older)
    assert service.call("DELETE", path, headers=tus).status_code == 204
    assert is_whole(service, video)


@contextmanager
def losing_replies(port, marker):
    """A proxy for Redis. Commands with `marker` in them get through, but their replies do not."""

    def relay(source, target, other_way=None):
        with suppress(OSError):
            while data := source.recv(2**20):
                if other_way and marker and marker[0] in data:
                    other_way.shutdown(socket.SHUT_RDWR)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                sockets.append(client := listener.accept()[0])
                sockets.append(server := socket.create_connection(("127.0.0.1", port)))
                for way in ((client, server, client), (server, client)):
                    threading.Thread(target=relay, args=way, daemon=True).start()

    sockets = [listener := socket.create_server(("127.0.0.1", 0))]
    threading.Thread(target=serve, daemon=True).start()
    try:
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        for each in sockets:
            each.close()


@pytest.mark.long
def test_a_video_whose_creation_got_no_reply_keeps_its_source(tmp_path, clip):
    marker, key = [], {"Idempotency-Key": "k"}
    with (
        redis_server(tmp_path, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru") as url,
        losing_replies(int(url.rpartition(":")[2]), marker) as proxy,
        Service(tmp_path, 1, REDIS_URL=proxy) as service,
    ):
        marker.append(b'"copies", "00000001-first"')
        assert service.post_file(clip, headers=key).status_code == 503
        marker.clear()
        [made] = listed(service)
        assert service.post_file(clip, headers=key).json()["id"] == made
        assert service.finished(made)["source_bytes"] == clip.stat().st_size
        doctor = service.cli("doctor")
    for report in (doctor.stdout, service.log.read_text()):
        assert "it evicts keys when it is full (volatile-lru)" in report
    assert doctor.returncode == 1


def test_a_retry_beats_retention_even_if_redis_has_forgotten_it(tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    with Service(tmp_path, 1) as service:
        retried, left = (
            service.settled(service.upload(tmp_path / "bad.mp4"))["id"] for _ in range(2)
        )
        service.wait_until_saved()
        raw = service.raw_redis
        own = f"reelq:video:{retried}"
        failed = raw.dump(own)
        with paused(service.processes("worker", "scheduler")):
            service.json("POST", f"/api/videos/{retried}/retry")
            sweep = [
                *service.command[:2],
                "-c",
                "from jobs.chores import retention; retention.expired_failures()",
            ]
            for has_forgotten in (False, True):
                if has_forgotten:
                    raw.restore(own, 0, failed, replace=True)
                raw.zadd("reelq:failed-since", {retried: 0})  # As the sweep had read it.
                subprocess.run(sweep, env=service.env | {"REELQ_KEEP_FAILED_DAYS": "0"}, check=True)
                assert service.get(retried)["state"] == "pending"
            assert service.call("GET", f"/api/videos/{left}").status_code == 404
            assert "source" in service.traces_of(retried)
