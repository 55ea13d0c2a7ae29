"""Install the committed code outside the checkout in each way, and use it.

From a wheel and from a git URL: `reelq up`, every page with its assets, and `reelq convert`.
With the extra for captions: `reelq captions` on real speech, which the base install refuses.
From requirements.txt alone: the Procfile's lines under honcho, as on Heroku.
"""

import re
import subprocess
import sys
import venv
from contextlib import ExitStack

from bench import common
from tests.harness import marked, media, speech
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


def caption(folder, program):
    """The share of wrong words, with the smallest model."""
    placed = speech.write(sound := folder / "speech.wav", speech.readings(), pause=0.4)
    with Service(folder, command=[program], speech_model="openai/whisper-tiny") as service:
        video_id = service.convert(sound)["id"]
        done = service.cli("captions", "--wait")
        if done.returncode:
            return done.stderr.strip()
        transcript = media.fetch(service.get(video_id)["transcript_url"]).text
    return speech.error_rate(" ".join(each.text for each in placed), transcript)


def megabytes(folder):
    return round(sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6)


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
        with_extra = installed(folder / "extra-env", f"{next(folder.glob('*.whl'))}[captions]")
        for name, programs in {"base": folder / "wheel-env/bin", "extra": with_extra}.items():
            (folder / name).mkdir()
            result = caption(folder / name, programs / "reelq")
            common.say(name, mb=megabytes(programs.parent), captions=result)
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
