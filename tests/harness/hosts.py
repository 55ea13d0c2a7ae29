"""One line of the Procfile under honcho, in a folder of its own, like a dyno."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis

from tests.harness.servers import running
from tests.harness.service import BIN, ROOT, free_port, is_alive, send, until


class Host:
    def __init__(self, kind, parent, env, bin_folder=BIN):
        self.folder = Path(tempfile.mkdtemp(prefix=kind, dir=parent))
        for name in ("Procfile", "worker.py", "scheduler.py", "reelq", "jobs", "webapp"):
            (self.folder / name).symlink_to(ROOT / name)
        env = env | {"PATH": f"{bin_folder}:{os.environ['PATH']}", "DYNO": f"{kind}.1"}
        with Path(parent, "hosts.log").open("ab") as log:
            command = [BIN / "honcho", "start", kind]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=log, stderr=log
            )

    def destroy(self, number):
        """Heroku signals every process of a dyno, then discards its disk."""
        if self.process.poll() is None:
            honcho = psutil.Process(self.process.pid)
            everything = [honcho, *honcho.children(recursive=True)]
            send(everything, number)
            self.process.wait()
            until(lambda: not any(map(is_alive, everything)), 30)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.destroy(signal.SIGKILL)


def self_signed(folder):
    """A key and its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command = [*request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return key, certificate


@contextmanager
def heroku_redis(folder):
    """As on the smallest plan: a self-signed certificate, a password and 20 connections."""
    (key, certificate), port = self_signed(folder), free_port()
    options = {
        "port": 0,
        "bind": "127.0.0.1",
        "save": "",
        "requirepass": "secret",
        "maxclients": 20,
        "tls-port": port,
        "tls-cert-file": certificate,
        "tls-key-file": key,
        "tls-auth-clients": "no",
    }
    with running(["redis-server", *(w for name, v in options.items() for w in (f"--{name}", v))]):
        url = f"rediss://:secret@127.0.0.1:{port}"
        until(lambda: redis_info(url))
        yield url


def redis_info(url):
    with redis.Redis.from_url(url, ssl_cert_reqs="none") as client:
        return client.info()


@contextmanager
def nginx(folder, server_block):
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in temporary)
    whole = f"pid {folder}/nginx.pid; events {{}} http {{ access_log off; {paths} {server_block} }}"
    (folder / "nginx.conf").write_text(whole)
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    alone = "daemon off; master_process off;"
    with running([program, "-e", folder / "nginx.log", "-c", folder / "nginx.conf", "-g", alone]):
        yield
