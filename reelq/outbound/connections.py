"""Outgoing connections that refuse private IP addresses (against SSRF) and obey a deadline."""

import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import urllib3
from requests.adapters import HTTPAdapter

from reelq.base import urls
from reelq.base.errors import BadInput
from reelq.outbound.limits import Deadline


def guarded_adapter(allowed: str, limit: Deadline) -> HTTPAdapter:
    """A requests adapter that checks the IP address of each connection, also after a redirect.

    The address must be public, or match `allowed`, a comma-separated list of hosts and networks.
    """

    def new_socket(connection: Any) -> socket.socket:
        return _connect(connection.host, connection.port, allowed, limit)

    def guarded(pool: Any) -> type:
        connection = type("Guarded", (pool.ConnectionCls,), {"_new_conn": new_socket})
        return type("GuardedPool", (pool,), {"ConnectionCls": connection})

    adapter = HTTPAdapter()
    adapter.poolmanager.pool_classes_by_scheme = {
        "http": guarded(urllib3.HTTPConnectionPool),
        "https": guarded(urllib3.HTTPSConnectionPool),
    }
    return adapter


def _connect(host: str, port: int, allowed: str, limit: Deadline) -> socket.socket:
    """Resolve the host, and connect to one of its IP addresses that is public or in `allowed`.

    The connection is made to the checked IP address, not to the host name, so a second DNS lookup
    cannot substitute a private address (DNS rebinding).
    """
    found = _resolve(host, port, limit.seconds_left)
    addresses = [address for address in found if urls.may_connect(host, address, allowed)]
    if not addresses:
        message = f"{host} is a private address. To allow it, add it to REELQ_ALLOW_HOSTS."
        raise BadInput("address_not_allowed", message)
    for address in addresses[:-1]:
        # Give this address half of the remaining time, to leave some for the others if it hangs.
        with suppress(OSError):
            return _open(address, port, limit.seconds_left / 2, limit)
    return _open(addresses[-1], port, limit.seconds_left, limit)


def _open(address: str, port: int, seconds: float, limit: Deadline) -> socket.socket:
    if seconds <= 0:
        raise TimeoutError("timed out")
    connection = socket.create_connection((address, port), min(seconds, limit.silent_seconds))
    connection.settimeout(limit.silent_seconds)
    limit.watch(connection)
    return connection


def _resolve(host: str, port: int, seconds: float) -> list[str]:
    """Resolve the host within `seconds`.

    `getaddrinfo` takes no timeout, so it runs in a thread that can be abandoned.
    """
    answer: Future[list[Any]] = Future()

    def look_up() -> None:
        try:
            answer.set_result(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=look_up, daemon=True).start()
    return [str(info[4][0]) for info in answer.result(seconds)]
