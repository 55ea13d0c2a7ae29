"""Loopback servers that stand in for a user's own."""

import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import redis
import requests

from tests.harness.service import environment, free_port, until


class Exchange(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with suppress(ConnectionError):
            self.server.answer(self)

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = do_PATCH = do_OPTIONS = handle_any

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def forward(self, base):
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        return requests.request(
            self.command, base + self.path, data=self.body, headers=headers, timeout=60
        )

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the usual 5, connections that come at once wait a second.


@contextmanager
def http_server(answer, host="127.0.0.1", port=0):
    """`answer` gets each exchange; `.seen` lists them."""
    with _Server((host, port), Exchange) as server:
        server.answer, server.seen, server.url = answer, [], f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def serving(file):
    return http_server(lambda exchange: exchange.reply(200, file.read_bytes()))


@contextmanager
def running(command, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def redis_server(folder, *options, host="127.0.0.1"):
    port = free_port()
    with running(
        ["redis-server", "--port", port, "--bind", host, "--save", "", "--dir", folder, *options]
    ):
        until(lambda: redis.Redis(host, port).ping())
        yield f"redis://{host}:{port}"


@contextmanager
def s3_server(*buckets, host="127.0.0.1"):
    """A client, whose `.meta.endpoint_url` is the server. A bucket needs its own CORS rule."""
    port, env = free_port(), environment(MOTO_DISABLE_GLOBAL_CORS="true")
    with running([sys.executable, "-m", "moto.server", "-H", host, "-p", port], env=env):
        until(lambda: requests.get(f"http://{host}:{port}/moto-api/", timeout=20).ok)
        keys = {
            "aws_access_key_id": "test",
            "aws_secret_access_key": "test",
            "region_name": "us-east-1",
        }
        client = boto3.client("s3", endpoint_url=f"http://{host}:{port}", **keys)
        for bucket in buckets:
            client.create_bucket(Bucket=bucket)
        yield client
