"""Many files to one server."""

import threading

import pytest

from reelq.base.errors import Outage
from reelq.outbound import upload
from reelq.outbound.upload import AT_ONCE, Parcel, upload_all
from tests.harness.servers import http_server


@pytest.fixture(autouse=True)
def _loopback(configure, monkeypatch):
    configure(allow_hosts="127.0.0.1")
    monkeypatch.setattr(upload, "_PAUSES", (0, 0))


def parcels(server, ranks):
    return [
        Parcel(f"{server.url}/{n}", lambda: iter([b"x"]), 1, rank) for n, rank in enumerate(ranks)
    ]


def test_segments_go_side_by_side_and_a_playlist_after_them_all():
    together, answered = threading.Barrier(AT_ONCE, timeout=30), []

    def store(exchange):
        if 1 <= int(exchange.path[1:]) <= AT_ONCE:
            together.wait()
        answered.append(int(exchange.path[1:]))
        exchange.reply(200)

    with http_server(store) as server:
        assert (
            len(list(upload_all(parcels(server, [0] * (1 + AT_ONCE) + [1, 2]), {}))) == AT_ONCE + 3
        )
    assert answered[-2:] == [AT_ONCE + 1, AT_ONCE + 2]


def test_a_passing_error_costs_one_request():
    def store(exchange):
        is_new = [each.path for each in exchange.server.seen].count(exchange.path) == 1
        exchange.reply(503 if exchange.path == "/2" and is_new else 200)

    with http_server(store) as server:
        list(upload_all(parcels(server, [0] * 4), {}))
    assert sorted(exchange.path for exchange in server.seen) == ["/0", "/1", "/2", "/2", "/3"]


def test_a_server_that_refuses_gets_one_request():
    with http_server(lambda exchange: exchange.reply(403)) as server, pytest.raises(Outage):
        list(upload_all(parcels(server, [0] * 40), {}))
    assert len(server.seen) == 1
