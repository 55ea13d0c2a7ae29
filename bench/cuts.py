"""Thumbnails, animated previews, trims and clips of camera-like 1080p. `cached` needs wrk."""

import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from bench import audience, common
from bench.common import say, timed
from tests.harness import media
from tests.harness.service import Service

BROWSER_CONNECTIONS = 6


class Videos:
    def __init__(self, service, footage):
        self.service, self.footage, self.folder = service, footage, service.folder

    @cached_property
    def piece(self):
        return common.source(self.footage, self.folder / "piece.mp4")

    @cached_property
    def source(self):
        return common.repeated(self.piece, 8, self.folder / "four-minutes.mp4")

    @cached_property
    def converted(self):
        """The seconds that four minutes took, and the video."""
        return common.timed_conversion(self.service, self.source)

    def one_ffmpeg(self, seconds, *options):
        seek = ["ffmpeg", "-v", "error", "-y", "-ss", str(seconds), "-i", self.source]
        subprocess.run([*seek, *options, "-frames:v", "1", self.folder / "peer.jpg"], check=True)


def _moments(count, first=0, last=240):
    chance = random.Random(count)
    return [round(chance.uniform(first, last), 2) for _ in range(count)]


def first(videos):
    """Of a finished video, and of a place that is not encoded yet, with every worker busy."""
    service, moments, (_, finished) = videos.service, _moments(9, 120), videos.converted
    peer = statistics.median(timed(lambda at=at: videos.one_ffmpeg(at)) for at in moments)
    common.wait_until_playable(service.redis, busy := common.upload(service, videos.source))
    for name, video in (("encoded", finished), ("not encoded", service.get(busy))):
        urls = (f"{video['thumbnail_url']}&time={at}" for at in moments)
        ours = statistics.median(timed(lambda url=url: media.fetch(url)) for url in urls)
        say(f"first thumbnail, {name}", ours=ours, peer=peer, times=ours / peer)
    service.call("DELETE", f"/api/videos/{busy}")
    service.until(lambda: not service.processes("horse"))


def page(videos):
    moments, (_, video) = _moments(50), videos.converted
    peer = timed(lambda: [videos.one_ffmpeg(at) for at in moments])
    for name, size in (("320 wide", "&width=320"), ("at full size", "")):
        urls = [f"{video['thumbnail_url']}&time={at}{size}" for at in moments]
        with ThreadPoolExecutor(BROWSER_CONNECTIONS) as pool:
            ours = timed(lambda urls=urls: list(pool.map(media.fetch, urls)))
        say(f"50 thumbnails, {name}", ours=ours, peer=peer, times=ours / peer)


def cached(videos):
    service, (_, video) = videos.service, videos.converted
    size = len(media.fetch(url := f"{video['thumbnail_url']}&time=9&width=640").content)
    segment = audience.made_up_segment(service, video, size)
    for process in (servers := service.processes("web", "redis")):
        process.cpu_affinity([audience.SERVER_CORE])
    ours, theirs = (audience.per_second(each, {}, 64) for each in (url, segment))
    for process in servers:
        process.cpu_affinity([])
    say("cached thumbnail", per_second=ours, segment=theirs, share=ours / theirs)


def animated(videos):
    video = videos.service.convert(videos.piece, profile='["web", "gif"]')
    [gif] = (file["bytes"] for file in video["outputs"] if file["format"] == "gif")
    for kind in ("webp", "gif", "mp4"):
        url = f"{video['animated_url']}&start=0&end=6&width=480".replace(".webp", f".{kind}")
        began, size = time.monotonic(), len(media.fetch(url).content)
        say(f"animated.{kind}", seconds=time.monotonic() - began, bytes=size, of_gif=size / gif)


def trim(videos):
    service, (encode, video) = videos.service, videos.converted
    for name, span in (("5 s off", {"start": 5}), ("both ends", {"start": 9.5, "end": 231})):
        began = time.monotonic()
        service.json("PUT", f"/api/videos/{video['id']}/trim", json=span)
        common.wait_until(service.redis, video["id"], lambda record: not record.next, 0.05)
        ours = time.monotonic() - began
        say(f"trim, {name}", ours=ours, first_encode=encode, ratio=encode / ours)


def _clip_seconds(service, parent, start, **options):
    body = {"from": parent["id"], "trim": {"start": start, "end": start + 30}, **options}
    return timed(
        lambda: common.wait(
            service.redis, service.json("POST", "/api/videos", json=body)["id"], 0.03
        )
    )


def clip(videos):
    """Two hours would take an hour to encode, so both lengths are on demand, and lean."""
    service, folder = videos.service, videos.folder
    say("30 s clip, of 4 minutes", seconds=_clip_seconds(service, videos.converted[1], 100.3))
    lean = common.source(videos.footage, folder / "lean.mp4", coding=f"{common.CAMERA} -b:v 2M")
    sources = (common.repeated(lean, times, folder / f"{times}.mp4") for times in (4, 240))
    parents = [common.timed_conversion(service, each, profile="on_demand")[1] for each in sources]
    for profile in ("on_demand", "web"):
        short, long = (
            _clip_seconds(service, parent, parent["duration"] / 2 + 0.3, profile=profile)
            for parent in parents
        )
        say(f"30 s clip, {profile}", of_2_minutes=short, of_2_hours=long, times=long / short)


PARTS = {part.__name__: part for part in (first, page, cached, animated, trim, clip)}

if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder) as service:
        os.environ.update(service.env)
        videos = Videos(service, args.footage)
        for name in args.only:
            PARTS[name](videos)
