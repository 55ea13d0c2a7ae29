"""A real `reelq up`, and a client for it."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil
import redis
import requests

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
TOKEN = "a-token-for-tests"
AUTH = {"Authorization": f"Bearer {TOKEN}"}
REELQ = [sys.executable, "-P", "-m", "reelq"]
SETTLED = ("finished", "failed", "cancelled")
DEADLINE = 180  # Seconds.


def _free_ports():
    """Ports that stay free until a server binds them, and while that server restarts.

    The kernel could give a port in its ephemeral range (from 32768) to another test in the
    meantime. So these ports lie below that range, and each pytest process has a block of its own.
    """
    first = 12000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10)
    for port in cycle(random.sample(range(first, first + 2000), 2000)):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port


free_port = _free_ports().__next__


def until(condition, seconds=DEADLINE, pause=0.05):
    """The condition's first true value. The deadline only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, (
            f"line {condition.__code__.co_firstlineno} never came true"
        )
        time.sleep(pause)
        pause = max(pause, min(1.1 * pause, 0.25))  # Asking costs CPU that the answer needs.


def environment(**settings):
    """Nothing of the developer's own reelq or cloud account leaks in."""
    kept = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("REELQ_", "REDIS_", "AWS_", "PORT"))
    }
    offline = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    own = {"REELQ_TOKEN": TOKEN, "REELQ_MIN_FREE_BYTES": 10**7}
    named = {name if name.isupper() else f"REELQ_{name.upper()}": v for name, v in settings.items()}
    return {name: str(value) for name, value in (kept | offline | own | named).items()}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def at(video, path=""):
    """The API path of a video, or of something under it."""
    return f"/api/videos/{video['id']}{path}"


def error_of(reply):
    return reply.status_code, reply.json()["error"]["code"]


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def call(self, method, path, **options):
        headers = AUTH | options.pop("headers", {})
        return requests.request(method, self.url + path, headers=headers, timeout=300, **options)

    def json(self, method, path, **options):
        response = self.call(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def post_file(self, file, name=None, headers=None, **fields):
        with Path(file).open("rb") as content:
            files = {"file": (name or Path(file).name, content)}
            return self.call("POST", "/api/videos", files=files, data=fields, headers=headers or {})

    def upload(self, file, **fields):
        response = self.post_file(file, **fields)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def get(self, video_id):
        return self.json("GET", f"/api/videos/{video_id}")

    def events(self, video_id):
        return self.json("GET", f"/api/videos/{video_id}/events")["events"]

    def add_captions(self, video_id, language):
        srt = f"1\n00:00:00,100 --> 00:00:00,900\nIn {language}\n".encode()
        form = {"files": {"file": srt}, "data": {"language": language}}
        return self.call("POST", f"/api/videos/{video_id}/captions", **form)

    def until(self, condition, seconds=DEADLINE):
        return until(condition, seconds)

    def when(self, video_id, condition, seconds=DEADLINE):
        def check():
            response = self.call("GET", f"/api/videos/{video_id}")
            return response.ok and condition(response.json()) and response.json()

        return self.until(check, seconds)

    def settled(self, video_id, seconds=DEADLINE):
        return self.when(video_id, lambda video: video["state"] in SETTLED, seconds)

    def finished(self, video_id, seconds=DEADLINE):
        video = self.settled(video_id, seconds)
        assert video["state"] == "finished", (video["error"], self.events(video_id)[-2:])
        return video

    def revised(self, video_id):
        """The video, once its revision has taken over or failed."""
        return self.when(video_id, lambda v: (v["revision"] or {}).get("state") in (None, "failed"))

    def convert(self, file, **fields):
        return self.finished(self.upload(file, **fields))

    def wait_until_healthy(self):
        until(lambda: requests.get(f"{self.url}/healthz", timeout=20).ok)


class Deployment(Client):
    """A service whose data the test can look at."""

    def __init__(self, folder, workers=2, command=REELQ, port=None, **settings):
        super().__init__(port or free_port())
        self.folder, self.workers, self.command = Path(folder), workers, command
        self.data, self.log = self.folder / "data", self.folder / "log"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = environment(**{"data": self.data, "PORT": self.port, **settings})

    def cli(self, *arguments, **options):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, **options)

    @property
    def redis(self):
        return self._connect(decode_responses=True)

    @property
    def raw_redis(self):
        return self._connect()

    def traces_of(self, *words):
        """The names of the files that have any of these words in their path."""
        return sorted(f.name for f in self.files("") if any(word in str(f) for word in words))

    def wait_until_saved(self):
        self.until(lambda: not self.redis.exists("reelq:unsaved"))

    def files(self, folder="storage"):
        return [Path(at, name) for at, _, names in os.walk(self.data / folder) for name in names]

    def record(self, video_id):
        return json.loads(self.redis.hget(f"reelq:video:{video_id}", "record"))

    def output_id(self, video_id, profile=None):
        live = self.record(video_id)["live"]
        return live["outputs"][profile or live["plain"]]

    def made(self, video_id, pattern):
        """The stored files of a public video's first output, by a pattern such as `chunk-0-*/*.m4s`."""
        folder = self.data / "storage/media" / self.record(video_id)["play_key"]
        return sorted(folder.glob(f"{self.output_id(video_id)}-{pattern}"))


class Service(Deployment):
    """A real `reelq up`."""

    def start(self):
        with self.log.open("ab") as log:
            command = [*self.command, "up", "--workers", str(self.workers)]
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )

        def is_up():
            assert self.process.poll() is None, self.log.read_text()
            return (
                requests.get(f"{self.url}/healthz", timeout=20).ok
                and self.live_workers() >= self.workers
            )

        try:
            until(is_up)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def live_workers(self):
        lines = self.call("GET", "/metrics").text.splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith("reelq_workers{"))

    def _connect(self, **options):
        [server] = self.processes("redis")
        [address] = {c.laddr for c in server.net_connections("unix") if c.laddr}
        return redis.Redis(unix_socket_path=address, **options)

    def processes(self, *roles):
        """Its own descendants: web, worker, horse, ffmpeg, scheduler or redis; all if none is named."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                words = " ".join(process.cmdline())
                role = next(
                    (r for r in ("ffmpeg", "ffprobe", "redis") if process.name().startswith(r)),
                    None,
                )
                if not role and "-m worker" in words:
                    role = "worker" if process.ppid() == self.process.pid else "horse"
                role = role or (
                    "web" if "gunicorn" in words else "scheduler" if "scheduler" in words else ""
                )
                if is_alive(process) and (not roles or role in roles):
                    found.append(process)
        return found

    def copy_redis(self):
        """A copy of the private Redis's data as it is now, for `roll_redis_back`."""
        copy, server = Path(tempfile.mkdtemp(dir=self.folder), "redis"), self.processes("redis")
        with paused(server):
            return shutil.copytree(self.data / "redis", copy)

    def roll_redis_back(self, copy):
        """It restarts with that data, as after a failover. With None it restarts empty."""
        with paused([psutil.Process(self.process.pid)]):
            server = self.processes("redis")
            send(server, signal.SIGKILL)
            until(lambda: not any(map(is_alive, server)))
            shutil.rmtree(self.data / "redis")
            shutil.copytree(copy, self.data / "redis") if copy else (self.data / "redis").mkdir()
        self.wait_until_healthy()


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def paused(processes):
    send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)
