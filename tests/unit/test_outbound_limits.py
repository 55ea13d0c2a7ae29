"""Other servers that trickle, or never stop. The limits here are a second or less."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import requests

from reelq.base.errors import BadInput, Outage
from reelq.outbound import http
from reelq.outbound.download import download
from reelq.outbound.limits import Deadline
from reelq.outbound.upload import Parcel, upload_all
from reelq.zencoder import client
from tests.harness.servers import http_server
from tests.harness.slow import trickle

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(autouse=True)
def short_limits(configure):
    configure(allow_hosts="127.0.0.1", http_timeout_seconds=0.5)


@contextmanager
def raw_server(talk):
    """The address of a server that gives its first connection to `talk`."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(2**16)
            talk(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def upload(url, content, size):
    list(upload_all([Parcel(url, lambda: content, size, rank=0)], {}))


def fetch(url):
    with download(url) as remote:
        return b"".join(remote.content)


@pytest.mark.parametrize(
    ("scheme", "start"),
    [("http", b"HTTP/1.1 200 "), ("http", OK + b"Slow: "), ("https", b"\x16\x03\x03\x30\x00")],
    ids=["status", "headers", "handshake"],
)
def test_a_deadline_covers_all_of_a_request(scheme, start):
    limit = Deadline(0.5, silent_seconds=60)
    with (
        raw_server(lambda connection: trickle(connection, start)) as address,
        pytest.raises(Outage, match=r"did not answer in 0\.5 s"),
        http.request("POST", f"{scheme}://{address}", limit),
    ):
        pass


def test_a_deadline_covers_the_lookup_of_the_name(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait(60) and [])
    with (
        pytest.raises(Outage, match="did not answer"),
        http.request("POST", "http://localhost", Deadline(0.3, silent_seconds=60)),
    ):
        pass
    released.set()


@pytest.mark.parametrize(
    "framing",
    [b"Content-Length: 99999\r\n\r\n", b"\r\n", b"Transfer-Encoding: chunked\r\n\r\nffff\r\n"],
    ids=["length", "no length", "chunked"],
)
def test_a_source_that_trickles_breaks_off_after_giving_what_came(framing):
    received = bytearray()

    def read(url):
        with download(url) as remote:
            with pytest.raises(requests.RequestException) as broken:  # noqa: PT012
                for data in remote.content:
                    received.extend(data)
            raise broken.value

    with (
        raw_server(lambda connection: trickle(connection, OK + framing + b"first")) as address,
        pytest.raises(Outage, match="slower than 1,000 bytes a second"),
    ):
        read(f"http://{address}")
    assert received.startswith(b"first.")


def test_a_slow_source_above_the_rate_is_read_to_its_end():
    def talk(connection):
        trickle(connection, OK + b"\r\n", piece=b"." * 500, times=40)

    with raw_server(talk) as address:
        assert fetch(f"http://{address}") == b"." * 20_000


def test_time_spent_on_our_side_is_not_held_against_the_server():
    def slowly(pieces):
        for number, piece in enumerate(pieces):
            if number == 0:
                time.sleep(1.3)  # Storage takes longer than the server would be allowed.
            yield piece

    data = bytes(200_000)
    with http_server(lambda exchange: exchange.reply(200, data)) as server:
        with download(server.url) as remote:
            assert b"".join(slowly(remote.content)) == data
        upload(server.url, slowly([data]), len(data))
    assert server.seen[-1].body == data


def test_a_compressed_source_is_decoded():
    data, headers = bytes(10**6), {"Content-Encoding": "gzip"}
    with http_server(lambda e: e.reply(200, gzip.compress(data), headers)) as server:
        assert fetch(server.url) == data


def test_the_body_of_a_redirect_is_not_waited_for():
    with http_server(lambda exchange: exchange.reply(200, b"video")) as target:
        start = f"HTTP/1.1 302 Found\r\nLocation: {target.url}\r\n\r\n".encode()
        with raw_server(lambda connection: trickle(connection, start)) as address:
            assert fetch(f"http://{address}") == b"video"


def test_a_redirect_to_a_malformed_url_is_refused():
    with (
        http_server(lambda e: e.reply(302, headers={"Location": "http://["})) as server,
        pytest.raises(BadInput, match="cannot be used"),
    ):
        fetch(server.url)


def test_a_destination_that_reads_slowly_is_given_up_on(configure):
    configure(http_timeout_seconds=1, min_bytes_per_second=10**9)

    def read_slowly(connection):
        while connection.recv(2**18):
            time.sleep(0.02)

    with raw_server(read_slowly) as address, pytest.raises(Outage, match="slower than"):
        upload(f"http://{address}/a.mp4", (bytes(2**20) for _ in range(500)), 500 * 2**20)


@pytest.mark.parametrize(
    ("piece", "reason"),
    [(b" " * 500, "did not answer"), (b" " * 2**25, "too large")],
    ids=["slow", "huge"],
)
def test_an_endless_reply_from_the_remote_encoder_is_an_outage(configure, piece, reason):
    with raw_server(lambda connection: trickle(connection, OK + b"\r\n", piece)) as address:
        configure(remote_url=f"http://{address}", http_timeout_seconds=1)
        with pytest.raises(Outage, match=reason):
            client.details(1)
