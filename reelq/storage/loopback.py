"""Serve a remote file over loopback, so that ffmpeg can seek and fetch only the ranges it reads.

A presigned URL would be worse: it is a secret, and ffmpeg takes a broken connection for the end of
the file.
"""

import re
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = 64 * 1024
# The most blocks of the file, of `BLOCK` bytes each, that one request to remote storage fetches.
LONGEST_READ = 128
KEPT_BLOCKS = 1024


class Blocks:
    """An in-memory cache of the most recently fetched 64 KiB blocks of a remote file.

    A cache miss reads ahead. It fetches two blocks, starting with the missing one, plus one more
    for every four consecutive cached blocks just before it. So the longer a reader goes on
    sequentially, the larger the requests get, up to `LONGEST_READ` blocks.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size, self.fetch = size, fetch
        self.kept: dict[int, bytes] = {}
        self.lock = threading.Lock()

    def __getitem__(self, number: int) -> bytes:
        with self.lock:
            if number not in self.kept:
                run = next(n for n in range(KEPT_BLOCKS + 1) if number - n - 1 not in self.kept)
                count = min(2 + run // 4, LONGEST_READ)
                count = next((n for n in range(1, count) if number + n in self.kept), count)
                data = self.fetch(number * BLOCK, min((number + count) * BLOCK, self.size))
                for at in range(0, len(data), BLOCK):
                    self.kept[number + at // BLOCK] = data[at : at + BLOCK]
                for old in list(self.kept)[:-KEPT_BLOCKS]:
                    del self.kept[old]
            return self.kept[number]


@contextmanager
def serve(size: int, fetch: Callable[[int, int], bytes]) -> Iterator[str]:
    """Yield a loopback URL for the file that `fetch(start, end)` reads.

    If a fetch fails, ffmpeg sees only a truncated response, and may report a misleading error or
    none. So the fetch's own error is raised when the `with` block ends.
    """
    blocks, path = Blocks(size, fetch), f"/{secrets.token_hex(16)}"
    failures: list[OSError] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked = re.match(r"bytes=(\d+)-", self.headers.get("Range", ""))
            at = int(asked[1]) if asked else 0
            if self.path != path or at >= size:
                self.send_error(404 if self.path != path else 416)
                return
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BLOCK)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {at}-{size - 1}/{size}")
            self.send_header("Content-Length", str(size - at))
            with suppress(ConnectionError):  # ffmpeg hangs up whenever it seeks.
                self.end_headers()
                while at < size:
                    try:
                        data = blocks[at // BLOCK][at % BLOCK :]
                    except OSError as error:
                        failures.append(error)
                        return
                    at += self.wfile.write(data)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()
            if failures:
                raise failures[0]
