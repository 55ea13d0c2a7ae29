"""A failover as on ElastiCache: the name leads to a new primary, and the old one stays up as its replica.

The path of the private Redis's socket stands for the name.
"""

from contextlib import contextmanager
from pathlib import Path

import redis

from tests.harness.servers import redis_server
from tests.harness.service import free_port, until


def _promote(new, old, name):
    """`new` and `old` are the paths of their own sockets."""
    new_client, old_client = (redis.Redis(unix_socket_path=str(path)) for path in (new, old))
    until(lambda: new_client.info()["master_link_status"] == "up")
    new_client.replicaof("no", "one")
    old_client.replicaof("127.0.0.1", new_client.config_get("port")["port"])
    (draft := name.with_name("next.sock")).hardlink_to(new)
    draft.replace(name)


@contextmanager
def failed_over(service):
    """At its end, it fails over to the first Redis again."""
    client, port = service.redis, free_port()
    name = Path(client.config_get("unixsocket")["unixsocket"])
    first, second = name.with_name("first.sock"), name.with_name("second.sock")
    first.unlink(missing_ok=True)
    first.hardlink_to(name)
    for option, value in {"bind": "127.0.0.1", "port": port, "repl-diskless-sync-delay": 0}.items():
        client.config_set(option, value)
    options = [
        "--unixsocket",
        second,
        "--replicaof",
        "127.0.0.1",
        port,
        "--repl-diskless-sync-delay",
        0,
    ]
    with redis_server(service.folder, *options, "--dbfilename", f"{port}.rdb"):
        _promote(second, first, name)
        try:
            yield
        finally:
            _promote(first, second, name)
