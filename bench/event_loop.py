"""For how long each heavy request keeps the web process from answering others, and its memory."""

import base64
import io
import multiprocessing
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import requests
from PIL import Image

from bench import common, managing
from bench.common import say
from reelq.packaging.captions import clock
from reelq.state.records import videos
from tests.harness import media
from tests.harness.service import Service

CUES = 72_000


def keep_asking(url, longest):
    """In a process of its own, so that nothing else holds its GIL."""
    with requests.Session() as session:
        while True:
            began = time.monotonic()
            session.get(url).raise_for_status()
            longest.value = max(longest.value, time.monotonic() - began)
            time.sleep(0.002)


def heavy_requests(service, folder):
    """Each with its name. They run in this order, and only once, so that none finds a cache."""
    clip = managing.short_clip(folder)
    long = common.repeated(clip, 9000, folder / "long.mkv", "-c:a pcm_u8 -ar 8000 -ac 1")
    common.wait(
        service.redis,
        long_id := common.upload(service, long, profile='{"on_demand": true, "dash": true}'),
    )
    managing.add_copies(videos.whole_hash(service.convert(clip)["id"]), range(10_000))
    at, play = f"/api/videos/{long_id}", service.get(long_id)["hls_url"].removeprefix(service.url)
    play = play.removesuffix("master.m3u8")
    cues = [{"start": n / 2, "end": n / 2 + 0.4, "text": f"w{n}"} for n in range(CUES)]
    srt = "".join(f"{clock(c['start'])} --> {clock(c['end'])}\n{c['text']}\n\n" for c in cues)
    chapters = [{"time": n, "title": "A chapter" * 20} for n in range(1000)]
    Image.new("RGBA", (8000, 8000)).save(poster := io.BytesIO(), "PNG")
    Image.new("RGBA", (4000, 4000)).save(logo := io.BytesIO(), "PNG")
    marked = {"extends": "gif", "watermark": {"image": base64.b64encode(logo.getvalue()).decode()}}

    def call(method, path, **options):
        return lambda: service.call(method, path, **options).raise_for_status()

    def at_once(action, count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda _: action(), range(count)))

    put_poster = call("PUT", f"{at}/poster", files={"file": poster.getvalue()})
    pages = ["/", f"/videos/{long_id}", "/status", "/metrics", "/rq/", "/api/openapi.json"]
    files = ["master.m3u8", "90p.m3u8", "manifest.mpd", "captions-en.vtt", "transcript.txt"]
    return {
        "add captions": call(
            "POST", f"{at}/captions", files={"file": srt}, data={"language": "en"}
        ),
        "get cues": call("GET", f"{at}/captions/captions-en.vtt"),
        "wait for the index": service.wait_until_saved,
        "search": call("GET", "/api/videos?search=w49999"),
        "search page": call("GET", "/?search=w49998"),
        "list of 200": call("GET", "/api/videos?limit=200"),
        "chapters": call("PUT", f"{at}/chapters", json={"chapters": chapters}),
        **{name: call("GET", play + name) for name in files},
        **{path[:17]: call("GET", path) for path in pages},
        "a huge poster": put_poster,
        "six at once": partial(at_once, put_poster, 6),
        "correct cues": call("PUT", f"{at}/captions/captions-en.vtt", json={"cues": cues[:5000]}),
        "rename": call("PATCH", at, json={"name": "Renamed"}),
        "a huge watermark": call("POST", f"{at}/profiles", json={"profile": marked}),
        "delete": call("DELETE", at),
    }


if __name__ == "__main__":
    common.parser(__doc__, footage=False).parse_args()
    with common.workspace() as folder, Service(folder, 1) as service:
        os.environ.update(service.env)
        table = heavy_requests(service, folder)
        other = service.convert(folder / "a.mp4")
        web = max(service.processes("web"), key=lambda process: process.pid)
        longest = multiprocessing.Value("d")
        url = media.listed(media.listed(other["hls_url"])[0])[0]
        multiprocessing.Process(target=keep_asking, args=(url, longest), daemon=True).start()
        for name, action in table.items():
            time.sleep(0.5)
            longest.value = 0
            seconds = common.timed(action)
            time.sleep(0.1)
            say(name, ms=round(1000 * seconds), longest_pause_ms=round(1000 * longest.value))
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{web.pid}/status").read_text())
        say("web process", peak_mb=int(peak[1]) // 1000)
        for asker in multiprocessing.active_children():
            asker.terminate()
