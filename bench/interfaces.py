"""Everything else that users call: uploads, segments, pages, commands, S3, and a large library."""

import os
import subprocess
import threading
import time
from functools import partial

import requests

from bench import common
from bench.common import say, timed
from bench.managing import add_copies
from reelq.state.records import videos
from tests.harness import media
from tests.harness.servers import s3_server
from tests.harness.service import AUTH, Service


def uploads(folder, _, size=5 * 10**9):
    """The largest web process while it takes 5 GB, by form and by tus."""
    with (folder / "big").open("wb") as file:
        file.truncate(size)

    def by_tus():
        tus = AUTH | {"Tus-Resumable": "1.0.0"}
        url = requests.post(
            f"{service.url}/api/uploads", headers=tus | {"Upload-Length": str(size)}
        ).headers["Location"]
        headers = tus | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
        options = [part for name, value in headers.items() for part in ("-H", f"{name}: {value}")]
        subprocess.run(
            ["curl", "-fsS", "-X", "PATCH", *options, "-T", folder / "big", url], check=True
        )

    with Service(folder, workers=0) as service:
        web = service.processes("web")
        for name, send in {
            "form": partial(common.upload, service, folder / "big"),
            "tus": by_tus,
        }.items():
            thread, began, peak = threading.Thread(target=send), time.monotonic(), 0
            thread.start()
            while thread.is_alive():
                peak = max(peak, *(process.memory_info().rss for process in web))
                thread.join(0.1)
            seconds = time.monotonic() - began
            [video] = service.json("GET", "/api/videos")["videos"]
            assert video["source_bytes"] == size
            service.call("DELETE", f"/api/videos/{video['id']}")
            say(f"5 GB by {name}", mb_per_second=size / 1e6 / seconds, web_mb=peak / 1e6)


def _milliseconds(url):
    with requests.Session() as session:
        return 1000 * timed(lambda: session.get(url, headers=AUTH).raise_for_status(), 41)


def requests_and_commands(folder, footage):
    clip = common.source(footage, folder / "clip.mp4", 10)
    with Service(folder) as service:
        seconds, video = common.timed_conversion(service, clip)
        playlist = media.listed(video["hls_url"])[0]
        urls = {
            "playlist": playlist,
            "segment": media.listed(playlist)[2],
            "embed": video["embed_url"],
        }
        urls |= {path: service.url + path for path in ("/", "/status", "/metrics")}
        urls["video_page"] = f"{service.url}/videos/{video['id']}"
        say("requests, ms", **{name: _milliseconds(url) for name, url in urls.items()})
        say(
            "commands, s",
            **{
                c.strip("-"): timed(partial(service.cli, c), 3)
                for c in ("--help", "status", "doctor")
            },
        )
        convert = timed(lambda: service.cli("convert", clip, "-o", folder / "out", check=True))
    with (
        s3_server("videos") as s3,
        Service(
            folder / "s3", storage="s3://videos", AWS_ENDPOINT_URL=s3.meta.endpoint_url
        ) as service,
    ):
        on_s3 = common.timed_conversion(service, clip)[0]
    say("10 s clip, s", api=seconds, convert=convert, s3_by_moto=on_s3)


def library(folder, footage):
    with Service(folder, rate_limit="1000000/minute") as service:
        os.environ.update(service.env)
        video = service.convert(common.source(footage, folder / "clip.mp4", 3))
        service.wait_until_saved()
        content, made, results = videos.whole_hash(video["id"]), 0, []
        [scheduler] = service.processes("scheduler")
        for count in (100, 100_000):
            add_copies(content, range(made, count))
            made, busy = count, [scheduler, *service.processes("redis")]
            before = sum(sum(process.cpu_times()[:2]) for process in busy)
            time.sleep(15)
            paths = {
                "get": f"/api/videos/{video['id']}",
                "list": "/api/videos",
                "filter": "/api/videos?state=finished",
                "search": "/?search=recording+000042",
                "status": "/status",
            }
            chores = sum(sum(process.cpu_times()[:2]) for process in busy) - before
            results.append(
                {"chores": chores / 15}
                | {n: _milliseconds(service.url + p) for n, p in paths.items()}
            )
        say("100 videos, ms", **results[0])
        say(
            "100,000 against 100",
            **{name: results[1][name] / results[0][name] for name in results[0]},
        )
        say("Redis", kb_per_video=service.redis.info("memory")["used_memory"] / made / 1000)


if __name__ == "__main__":
    measures = {"uploads": uploads, "requests": requests_and_commands, "library": library}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    for name in args.only:
        with common.workspace() as workspace:
            measures[name](workspace, args.footage)
