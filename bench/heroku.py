"""app.json's formation, with the smallest Redis plan's 20 connections and each dyno's memory."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import redis
import requests

from bench import common
from tests.harness import media, viewer
from tests.harness.hosts import Host, heroku_redis
from tests.harness.servers import s3_server, serving
from tests.harness.service import ROOT, Client, environment, free_port

APP = json.loads((ROOT / "app.json").read_text())
MEGABYTES = {"standard-1x": 512, "standard-2x": 1024}


def megabytes(host):
    """Pages that its processes share count once. honcho stands for Heroku, so it is left out."""
    total = 0
    for process in psutil.Process(host.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total // 2**20


@contextmanager
def peaks(name, dynos, server):
    most, is_over = Counter(), threading.Event()

    def watch():
        while not is_over.wait(0.2):
            for kind, host in dynos:
                most[f"{kind}_mb"] = max(most[f"{kind}_mb"], megabytes(host))
            others = server.info("clients")["connected_clients"] - 1
            most["connections"] = max(most["connections"], others)

    (watcher := threading.Thread(target=watch)).start()
    figures = {}
    try:
        yield figures
    finally:
        is_over.set()
        watcher.join()
    common.say(name, **figures, **most, refused=server.info("stats")["rejected_connections"])


def busy_day(client, clip, url):
    """Every kind of work at once: encodes, downloads, webhooks, waiting viewers and a crowd."""
    lazy = client.finished(common.upload(client, clip, profile="on_demand"), 300)
    order = {"url": url, "profile": "audio", "webhook_url": url}
    ids = [client.json("POST", "/api/videos", json=order)["id"] for _ in range(6)]
    ids += [common.upload(client, clip) for _ in range(2)]
    waited_for = [url for second in (10, 20) for url in viewer.needed_at(lazy["hls_url"], second)]
    urls = [
        *waited_for,
        *[lazy["hls_url"], lazy["embed_url"], media.listed(lazy["hls_url"])[0]] * 200,
    ]
    with ThreadPoolExecutor(100) as crowd:
        answered = sum(crowd.map(lambda url: requests.get(url, timeout=120).ok, urls))
    for video_id in ids:
        client.finished(video_id, 600)
    return {"answered": f"{answered}/{len(urls)}"}


def uploads(client, file, count):
    with ThreadPoolExecutor(count) as users:
        ids = list(users.map(lambda _: common.upload(client, file), range(count)))
    for video_id in ids:
        client.call("DELETE", f"/api/videos/{video_id}")


if __name__ == "__main__":
    footage = common.parser(__doc__).parse_args().footage
    with (
        common.workspace() as folder,
        heroku_redis(folder) as redis_url,
        s3_server("videos") as s3,
        ExitStack() as stack,
    ):
        client, dynos = Client(free_port()), []
        given = {name: entry["value"] for name, entry in APP["env"].items() if "value" in entry}
        given |= {
            "REDIS_URL": redis_url,
            "AWS_ENDPOINT_URL": s3.meta.endpoint_url,
            "PORT": client.port,
        }
        for kind, dyno in APP["formation"].items():
            size = MEGABYTES[dyno["size"]]
            env = environment(
                **given, storage="s3://videos", allow_hosts="127.0.0.1", DYNO_RAM=size
            )
            dynos += [
                (kind, stack.enter_context(Host(kind, folder, env)))
                for _ in range(dyno["quantity"])
            ]
        server = redis.Redis.from_url(redis_url, ssl_cert_reqs="none")
        clip = common.source(footage, folder / "1080.mp4", 24)
        large = common.source(footage, folder / "4k.mp4", 6, size="3840:2160")
        (zeros := folder / "zeros").write_bytes(bytes(40 * 2**20))
        client.wait_until_healthy()
        with peaks("idle", dynos, server):
            time.sleep(2)
        for count in (8, 64):
            with peaks(f"{count} uploads of 40 MB", dynos, server):
                uploads(client, zeros, count)
        with peaks("a busy day", dynos, server) as figures, serving(clip) as site:
            figures |= busy_day(client, clip, site.url)
        with peaks("4K", dynos, server):
            client.finished(common.upload(client, large), 300)
