"""Slow and waiting clients hold nothing up, and playlists are small and never stale."""

import os
import signal
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import requests

from tests.harness import media
from tests.harness.service import TOKEN, Service, is_alive, paused, until

PLAIN = {"Accept-Encoding": "identity"}
THROUGH_FLASK = {"If-None-Match": '"another"'}
STALLED_HEADERS = b"GET /healthz HTTP/1.1\r\nHo"
STALLED_UPLOAD = (
    f"POST /api/videos HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    "Content-Type: multipart/form-data; boundary=cut\r\nContent-Length: 1000000\r\n\r\n--cut"
).encode()
BIG = os.urandom(8 * 2**20)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), http_timeout_seconds=1.5) as running:
        yield running


@pytest.fixture(scope="module")
def video(service, clip):
    """Its captions make the master playlist long enough to be compressed."""
    video = service.convert(clip)
    for language in ("de", "en", "es", "fr", "it", "nl", "pl", "pt"):
        assert service.add_captions(video["id"], language).ok
    return video


@pytest.fixture(scope="module")
def big_segment(service, clip):
    """A segment's URL, whose file has been replaced by one that no socket's buffer can hold."""
    url = media.first_segment(service.convert(clip)["hls_url"])
    (service.data / "storage/media" / url.partition("/play/")[2]).write_bytes(BIG)
    return url


def get(url):
    return f"GET {urlsplit(url).path} HTTP/1.1\r\nHost: x\r\n\r\n".encode()


def client_that_sent(service, data):
    client = socket.create_connection(("127.0.0.1", service.port), timeout=30)
    client.sendall(data)
    return client


def web_worker(service):
    return max(service.processes("web"), key=lambda process: len(process.parents()))


def open_clients(service):
    return sum(bool(each.raddr) for each in web_worker(service).net_connections("tcp"))


def test_stalled_clients_take_no_thread_and_are_dropped_in_the_end(service, big_segment):
    with ExitStack() as stack:
        for data in [get(big_segment), STALLED_HEADERS, STALLED_UPLOAD] * 100:
            stack.enter_context(client_that_sent(service, data))
        assert requests.get(f"{service.url}/healthz", timeout=30).ok
        assert web_worker(service).num_threads() < 30
        until(lambda: open_clients(service) == 0, 30)
    assert "Traceback" not in service.log.read_text()


def test_more_requests_than_redis_connections_all_succeed(service):
    with ExitStack() as stack:
        with paused(service.processes("redis")):
            request = get(f"{service.url}/healthz")
            clients = [stack.enter_context(client_that_sent(service, request)) for _ in range(300)]
        assert {client.recv(100).split()[1] for client in clients} == {b"200"}


def test_a_large_file_arrives_whole_or_from_any_place(big_segment):
    assert media.fetch(big_segment).content == BIG
    part = requests.get(big_segment, headers={"Range": "bytes=5000000-6999999"})
    assert (part.status_code, part.content) == (206, BIG[5_000_000:7_000_000])
    assert requests.get(big_segment, headers={"Range": "bytes=9000000-"}).status_code == 416


def test_flask_and_the_shortcut_give_the_same_reply(video):
    def described(reply):
        return reply.status_code, {k: v for k, v in reply.headers.items() if k != "Date"}

    for url in (
        video["hls_url"],
        media.listed(video["hls_url"])[0],
        media.first_segment(video["hls_url"]),
    ):
        slow, quick = requests.get(url, headers=THROUGH_FLASK), requests.get(url)
        assert described(quick) == described(slow) == described(requests.head(url))
        assert quick.content == slow.content
        again = requests.get(url, headers={"If-None-Match": quick.headers["ETag"]})
        assert again.status_code == 304
        for part in ("0-", "5-9", "5-999999999", "9-5", "-4", "0-1,4-5"):
            slow, quick = (
                requests.get(url, headers={"Range": f"bytes={part}"} | own)
                for own in (THROUGH_FLASK, {})
            )
            assert (described(quick), quick.content) == (described(slow), slow.content)


def test_a_playlist_is_compressed_only_for_clients_that_ask(video):
    packed, plain = media.fetch(video["hls_url"]), requests.get(video["hls_url"], headers=PLAIN)
    assert [r.headers.get("Content-Encoding") for r in (packed, plain)] == ["gzip", None]
    assert packed.headers["Vary"] == plain.headers["Vary"] == "Accept-Encoding"
    assert packed.headers["ETag"] != plain.headers["ETag"]
    assert packed.text == plain.text


def test_new_captions_and_a_deletion_show_at_once(service, clip):
    video = service.convert(clip)
    assert not any("SUBTITLES" in media.fetch(video["hls_url"]).text for _ in range(2))
    service.add_captions(video["id"], "en")
    assert all("SUBTITLES" in media.fetch(video["hls_url"]).text for _ in range(2))
    service.call("DELETE", f"/api/videos/{video['id']}")
    assert requests.get(video["hls_url"]).status_code == 404


def test_a_crowd_has_a_playlist_made_once(service, video):
    """Each making of a playlist reads the plan from Redis."""
    url = media.listed(video["hls_url"])[0]
    service.add_captions(video["id"], "sv")
    with service.redis.monitor() as monitor, ExitStack() as stack:
        clients = [stack.enter_context(client_that_sent(service, get(url))) for _ in range(100)]
        assert {client.recv(100).split()[1] for client in clients} == {b"200"}
        service.redis.echo("over")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO over")
        assert sum(line.endswith("/plan") for line in commands) == 1


def test_a_killed_web_worker_is_replaced(service):
    (killed := web_worker(service)).send_signal(signal.SIGKILL)
    until(lambda: not is_alive(killed))
    assert requests.get(f"{service.url}/healthz", timeout=30).ok
