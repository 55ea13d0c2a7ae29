"""Build the Dockerfile without Docker, and run an upload through the image's three processes.

It needs root, buildah and debootstrap, and no registry: debootstrap makes the base image, which is
how Debian makes its own. The containers run in chroots, on this machine's network.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import requests

from bench import common
from tests.harness import marked
from tests.harness.servers import redis_server, running
from tests.harness.service import ROOT, TOKEN, Client, free_port, send, until

BASE = "docker.io/library/debian:13-slim"
CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


class Buildah:
    def __init__(self, folder):
        places = ["--root", folder / "images", "--runroot", folder / "run"]
        self.command = ["buildah", *places, "--storage-driver", "vfs"]

    def __call__(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], text=True).strip()


def make_base(buildah):
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    subprocess.run(
        ["debootstrap", "--variant=minbase", "trixie", root], check=True, stdout=subprocess.DEVNULL
    )
    # The build trusts what this machine trusts, which matters behind a mirror of the registries.
    trusted = shutil.copy(CERTIFICATES, root / "host.crt").relative_to(root)
    variables = ("PIP_CERT", "NODE_EXTRA_CA_CERTS")
    buildah("config", *(f"--env={name}=/{trusted}" for name in variables), container)
    buildah("commit", "--rm", container, BASE)


def rehearse(buildah, folder):
    (data := folder / "data").mkdir()
    shutil.chown(data, 1000)
    container, client = buildah("from", "--pull-never", "reelq"), Client(free_port())
    config = json.loads(buildah("inspect", "--type", "image", "reelq"))["OCIv1"]["config"]
    with ExitStack() as stack:
        settings = {
            "REDIS_URL": stack.enter_context(redis_server(folder)),
            "REELQ_TOKEN": TOKEN,
            "REELQ_HOST": "127.0.0.1",
            "REELQ_SECRET": secrets.token_hex(),
            "PORT": client.port,
            "REELQ_PORT": "tcp://10.0.0.1:80",
        }
        run = ["run", "--isolation=chroot", f"--volume={data}:/data"]
        run += [*(f"--env={name}={value}" for name, value in settings.items()), container, "--"]
        assert subprocess.run([*buildah.command, *run, "reelq", "alive"]).returncode == 1
        commands = config["Cmd"], ["python", "worker.py"], ["python", "scheduler.py"]
        started = []
        for command in commands:
            started.append(
                stack.enter_context(running([*buildah.command, *run, *command], stderr=None))
            )
            until(lambda: requests.get(f"{client.url}/livez").ok)
        until(lambda: client.call("GET", "/metrics").text.count("reelq_scheduler_up 1"))
        inside = [
            each for outer in started for each in psutil.Process(outer.pid).children(recursive=True)
        ]
        stack.callback(psutil.wait_procs, inside, 20)
        stack.callback(send, [each for each in inside if each.uids().real == 1000], signal.SIGTERM)
        clip = marked.make(folder, "ntsc", 14)
        video = client.convert(clip)
        scripts = re.findall(r'src="(.*?vendor.*?)"', requests.get(video["embed_url"]).text)
        assert {requests.get(client.url + path).status_code for path in scripts} == {200}
        print(buildah(*run, "reelq", "doctor"))
        buildah(*run, "reelq", "alive")
        common.say(
            "in the image",
            version=buildah(*run, "reelq", "--version").split()[-1],
            user=buildah(*run, "whoami"),
            owners_of_files={file.stat().st_uid for file in data.rglob("*")},
            state=video["state"],
            faults=marked.check(clip, video["hls_url"]) + marked.check(clip, video["mp4_url"]),
            megabytes=int(
                subprocess.check_output(["du", "-smx", buildah("mount", container)]).split()[0]
            ),
        )


if __name__ == "__main__":
    common.parser(__doc__, footage=False).parse_args()
    assert os.geteuid() == 0, "A chroot needs root."
    with common.workspace() as workspace:
        workspace.chmod(0o755)
        tool = Buildah(workspace)
        make_base(tool)
        build = ["build", "--isolation=chroot", "--pull-never", "--tag", "reelq", ROOT]
        subprocess.run([*tool.command, *build], check=True)
        rehearse(tool, workspace)
