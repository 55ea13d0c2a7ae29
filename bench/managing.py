"""The routes that change a video, in a small and a large library and on a long video.

Also search by speech, the routes for long captions, and an import.
"""

import io
import os
import random
import string
import time
from functools import partial

import jwt
import numpy as np
import requests
from PIL import Image

from bench import common
from bench.common import say, timed
from reelq.state.records import fields, hashes, videos
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.state.search import transcripts
from tests.harness import media
from tests.harness.inline import forget_settings
from tests.harness.service import AUTH, Service

WORDS = ["team", "meeting", "lesson", "holiday", "keynote", "review", "Café", "東京旅行", "draft"]
VOCABULARY = [
    "".join(random.Random(rank).choices(string.ascii_lowercase, k=4 + rank % 6))
    for rank in range(50_000)
]
SRT = b"1\n00:00:00,100 --> 00:00:00,900\nHello\n"


def routes(service, video_id):
    """Milliseconds for each. The scheduler and the workers go on meanwhile."""
    session, at = requests.Session(), f"{service.url}/api/videos/{video_id}"
    session.headers.update(AUTH)
    key_id, secret = (line.split("=")[1] for line in service.cli("key", "create").stdout.split())
    token = jwt.encode({"sub": video_id, "exp": time.time() + 600}, secret, headers={"kid": key_id})
    Image.new("RGB", (1280, 720)).save(image := io.BytesIO(), "JPEG")
    captions = {"files": {"file": SRT}, "data": {"language": "en"}}
    chapters = {"json": {"chapters": [{"time": 0, "title": "One"}, {"time": 1, "title": "Two"}]}}
    sequences = [
        {"get": ("GET", at, {})},
        {"patch": ("PATCH", at, {"json": {"name": "Renamed"}})},
        {"source": ("GET", f"{at}/source", {"headers": {"Range": "bytes=0-999"}})},
        {"poster_time": ("PUT", f"{at}/poster", {"json": {"time": 1}})},
        {"poster_file": ("PUT", f"{at}/poster", {"files": {"file": image.getvalue()}})},
        {"chapters": ("PUT", f"{at}/chapters", chapters)},
        {
            "captions": ("POST", f"{at}/captions", captions),
            "delete_captions": ("DELETE", f"{at}/captions/captions-en.vtt", {}),
        },
        {"jwt_embed": ("GET", f"{service.url}/embed/{token}", {})},
        {
            "replace": ("PUT", f"{at}/source", {"json": {"url": "http://127.0.0.1:9/a.mp4"}}),
            "profiles": ("PUT", f"{at}/profiles", {"json": {"profile": ["on_demand", "audio"]}}),
            "trim": ("PUT", f"{at}/trim", {"json": {"start": 1}}),
            "cancel": ("POST", f"{at}/cancel", {}),
        },
        {
            "private": ("PATCH", at, {"json": {"private": True}}),
            "public": ("PATCH", at, {"json": {"private": False}}),
        },
    ]
    times = {}
    for sequence in sequences:
        for _ in range(7):
            for name, (method, url, options) in sequence.items():
                began = time.monotonic()
                session.request(method, url, **options).raise_for_status()
                times.setdefault(name, []).append(1000 * (time.monotonic() - began))
            time.sleep(0.1)
    return {name: sorted(each)[len(each) // 2] for name, each in times.items()}


def searches(service):
    queries = {
        "list": "",
        "rare": "search=000042",
        "common": "search=meeting",
        "within": "search=旅行",
        "none": "search=zebra",
        "never_together": "search=meeting+holiday",
    }
    return {
        name: 1000 * timed(lambda q=query: service.json("GET", f"/api/videos?limit=10&{q}"), 15)
        for name, query in queries.items()
    }


def compare(name, figures, baseline):
    say(name, **{route: figures[route] / baseline[route] for route in figures})


def add_copies(content, numbers, more=lambda number: {}):
    """Copies of one finished video's hash stand in for the other videos of a library."""
    record = fields.video_in(content)
    for at in range(0, len(numbers), 1000):
        batch = numbers[at : at + 1000]
        others = [record.but(id=f"{n:020x}", play_key=f"{n:032x}", name=name_of(n)) for n in batch]
        pairs = zip(batch, others, strict=True)
        contents = [content | fields.of_video(other) | more(n) for n, other in pairs]
        hashes.put_new(others, contents, copies=FIRST_SNAPSHOT)


def short_clip(folder):
    media.ffmpeg(f"{media.pattern(seconds=4)} {media.tone(4)} {media.X264}", folder / "a.mp4")
    return folder / "a.mp4"


def library(folder):
    clip = short_clip(folder)
    with Service(folder, rate_limit="1000000/minute", allow_hosts="127.0.0.1") as service:
        os.environ.update(service.env)
        video_id = service.convert(clip)["id"]
        service.wait_until_saved()
        fill = partial(add_copies, videos.whole_hash(video_id))
        fill(range(100))
        small = routes(service, video_id) | searches(service)
        say("100 videos, ms", **small)

        long = common.repeated(clip, 9000, folder / "long.mkv", "-c:a pcm_u8 -ar 8000 -ac 1")
        long_id = common.upload(service, long, profile="on_demand")
        common.wait(service.redis, long_id)
        compare("10 hours against 4 s", routes(service, long_id), small)

        fill(range(100, 100_000))
        large = routes(service, service.convert(clip)["id"]) | searches(service)
        compare("100,000 against 100", large, small)
        indexes = sum(service.redis.memory_usage(f"reelq:{key}") for key in ("texts", "endings"))
        used = service.redis.info("memory")["used_memory"]
        say("Redis, kB a video", all=used / 1e8, search=indexes / 1e8)


def name_of(number):
    return f"{WORDS[number % len(WORDS)]} recording {number:06}.mp4"


def talk(seed, length):
    """Made-up words that are as unevenly common as real ones. A minute of speech has 150."""
    return [
        VOCABULARY[rank] for rank in (np.random.default_rng(seed).zipf(1.15, length) - 1) % 50_000
    ]


def speech(folder):
    """Every video has ten minutes of speech, and one has two hours."""
    with Service(folder, rate_limit="1000000/minute") as service:
        os.environ.update(service.env)
        forget_settings()  # An earlier measure had another Redis.
        video_id = service.convert(short_clip(folder))["id"]
        service.add_captions(video_id, "en")
        service.wait_until_saved()
        content, made = videos.whole_hash(video_id), 0

        def words(number):
            return transcripts.as_fields(dict.fromkeys(talk(number, 1500)))

        queries = {"common": VOCABULARY[20], "rare": VOCABULARY[40_000], "unsaid": "zebra"}
        for count in (100, 10_000, 100_000):
            add_copies(content, range(made, count), words)
            made = count
            times = {
                f"{name}_{where}": 1000 * timed(partial(fetch, service, f"{path}?search={word}"), 5)
                for name, word in queries.items()
                for where, path in (("api", "/api/videos"), ("page", "/"))
            }
            say(f"search in {count:,}, ms", **times)

        spoken, path = talk(0, 18_000), f"/api/videos/{video_id}/captions/captions-en.vtt"
        cues = [
            {"start": at / 2.5, "end": at / 2.5 + 3, "text": " ".join(spoken[at : at + 9])}
            for at in range(0, len(spoken), 9)
        ]
        correct = timed(lambda: service.json("PUT", path, json={"cues": cues}), 5)
        paths = {
            "cues": path,
            "transcript": service.get(video_id)["transcript_url"].removeprefix(service.url),
            "page": f"/videos/{video_id}",
        }
        times = {name: 1000 * timed(partial(fetch, service, p), 5) for name, p in paths.items()}
        say("2 hours of captions, ms", correct=1000 * correct, **times)


def fetch(service, path):
    service.call("GET", path).raise_for_status()


def importing(folder):
    rows = "".join(f"{n},http://127.0.0.1:9/{n}.mp4,{name_of(n)}\n" for n in range(10_000))
    (folder / "list.csv").write_text(f"id,url,name\n{rows}", "utf-8")
    with Service(folder, workers=0) as service:
        first, again = (
            timed(lambda: service.cli("import", folder / "list.csv", check=True)) for _ in range(2)
        )
    say("10,000 rows, s", first=first, again=again)


if __name__ == "__main__":
    measures = {"import": importing, "library": library, "speech": speech}
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    for name in parser.parse_args().only:
        with common.workspace() as workspace:
            measures[name](workspace)
