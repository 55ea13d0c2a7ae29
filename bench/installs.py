"""Install the committed code outside the checkout in each way, and use it.

From a wheel and from a git URL: `reelq up`, every page with its assets, and `reelq convert`.
From requirements.txt alone: the Procfile's lines under honcho, as on Heroku.
"""

import re
import subprocess
import sys
import venv
from contextlib import ExitStack

from bench import common
from tests.harness import marked
from tests.harness.hosts import Host, heroku_redis
from tests.harness.servers import s3_server
from tests.harness.service import ROOT, Client, Service, environment, free_port


def installed(folder, *what):
    venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *what], check=True)
    return folder / "bin"


def use(client, clip):
    video = client.convert(clip)
    assert marked.check(clip, video["hls_url"]) == []
    assets = set()
    for path in (
        "/",
        f"/videos/{video['id']}",
        "/status",
        "/api/docs",
        "/rq/",
        video["embed_url"].removeprefix(client.url),
    ):
        page = client.call("GET", path)
        assert page.ok, path
        assets.update(re.findall(r'(?:src|href)="([^"]*/static/[^"]+)"', page.text))
    assert all(client.call("GET", asset).ok for asset in assets)
    return len(assets)


if __name__ == "__main__":
    common.parser(__doc__, footage=False).parse_args()
    with common.workspace() as folder:
        clip = marked.make(folder, "ntsc", 14)
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", folder, ROOT],
            check=True,
            capture_output=True,
        )
        for name, what in {
            "wheel": next(folder.glob("*.whl")),
            "git": f"git+file://{ROOT}",
        }.items():
            with Service(
                folder / name, command=[installed(folder / f"{name}-env", what) / "reelq"]
            ) as service:
                assets = use(service, clip)
            service.cli("convert", clip, "-o", "out", cwd=service.folder, check=True)
            common.say(
                name,
                assets=assets,
                convert_faults=marked.check(clip, service.folder / "out/ntsc/video.mp4"),
            )
        programs, client = (
            installed(folder / "plain-env", "-r", ROOT / "requirements.txt"),
            Client(free_port()),
        )
        with heroku_redis(folder) as url, s3_server("videos") as s3, ExitStack() as hosts:
            shared = {
                "storage": "s3://videos",
                "redis_tls": "self-signed",
                "AWS_ENDPOINT_URL": s3.meta.endpoint_url,
            }
            env = environment(REDIS_URL=url, PORT=client.port, **shared)
            for kind in ("web", "worker", "scheduler"):
                hosts.enter_context(Host(kind, folder, env, programs))
            client.wait_until_healthy()
            common.say("requirements.txt", assets=use(client, clip))
