"""How long viewers of ten minutes of 1080p wait: at its start, after a jump, and in a crowd."""

import itertools
import random
import re
import shutil
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import requests

from bench import common, peers
from bench.common import say, timed, upload
from tests.harness import media, viewer
from tests.harness.service import Service

PIECES = 20  # Of 30 s each. The peer's times are those of one piece, multiplied up.
JUMPS = 11
WATCHED_SECONDS = 60


class Sources:
    def __init__(self, folder, footage):
        self.folder, self.footage = folder, footage
        self.piece = common.source(footage, folder / "piece.mp4")
        self.long = common.repeated(self.piece, PIECES, folder / "long.mp4")

    @cached_property
    def phone(self):
        piece = common.phone_like(self.piece, self.folder / "phone-piece.mp4")
        return common.repeated(piece, PIECES, self.folder / "phone.mp4")

    @cached_property
    def web_ready(self):
        piece = common.source(self.footage, self.folder / "web-piece.mp4", coding=common.WEB_READY)
        return common.repeated(piece, PIECES, self.folder / "web.mp4")

    def peertube(self, heights):
        return PIECES * peers.run("peertube", self.piece, self.folder / "peer", heights)["wall_s"]

    @cached_property
    def ladder_seconds(self):
        return self.peertube([1080, 720, 480, 360])


def _playing(service, file, **fields):
    common.wait_until_playable(service.redis, video_id := upload(service, file, **fields))
    return service.get(video_id)


def first_play(folder, sources):
    """From the upload's end until the first segments of picture and sound have been fetched."""
    top_rung, waits = sources.peertube([1080]), []
    with Service(folder) as service:
        for _ in range(5):
            redis, video_id = service.redis, upload(service, sources.long)
            began = time.monotonic()
            common.wait_until_playable(redis, video_id)
            viewer.fetch_together(viewer.needed_at(service.get(video_id)["hls_url"], 0))
            waits.append(time.monotonic() - began)
            service.call("DELETE", f"/api/videos/{video_id}")
            time.sleep(3)
    ours = statistics.median(waits)
    say("first play", ours=ours, peer_top_rung=top_rung, ratio=top_rung / ours)


def _jumps(name, folder, file, heights):
    """Every worker is encoding the same video. The viewer stays at each place for two seconds."""
    places = [at + random.Random(at).uniform(0, 20) for at in range(150, 590, 440 // JUMPS)]
    random.Random(0).shuffle(places)

    def one_ffmpeg(second):
        options = (
            f"-ss {int(second)} -i {file} -t 4 -an -pix_fmt yuv420p -c:v libx264 -preset veryfast"
        )
        return timed(partial(media.ffmpeg, options, folder / "four.mp4"))

    theirs = statistics.median(map(one_ffmpeg, places))
    for height in heights:
        with Service(folder / str(height)) as service:
            video, waits = _playing(service, file), []
            for second in places:
                time.sleep(2)
                needed = [viewer.segment_at(url, second) for url in _playlists(video, height)]
                waits.append(timed(partial(viewer.fetch_together, needed)))
        median = statistics.median(waits)
        ratios = {"median": median / theirs, "worst": max(waits) / theirs}
        say(f"{name} at {height}p", seconds=median, ffmpeg=theirs, **ratios)


def _playlists(video, height):
    *rungs, sound = media.playlists(video["hls_url"])
    return [next(url for url in rungs if url.endswith(f"~{height}p.m3u8")), sound]


def jumps(folder, sources):
    _jumps("jump", folder, sources.long, [1080, 720])


def phone_jumps(folder, sources):
    _jumps("phone jump", folder, sources.phone, [1080, 720])


def _play(playlists, second, name):
    """As a player would that keeps 30 s ahead. Gives its first wait and its stalls, in seconds.

    None means that it was told to come back later.
    """

    def load(playlist):
        lengths = map(float, re.findall(r"EXTINF:([\d.]+)", media.fetch(playlist).text))
        ends, start = (
            zip(media.listed(playlist), itertools.accumulate(lengths), strict=True),
            second,
        )
        for url, end in ((url, end) for url, end in ends if end > second):
            if start > second + WATCHED_SECONDS or refused.is_set():
                return
            time.sleep(max(0, began + start - second - 30 - time.monotonic()))
            while not requests.get(url, headers={"User-Agent": name}, timeout=60).ok:
                if start == second:
                    refused.set()
                    return
                time.sleep(1)
            lateness.append((start - second, time.monotonic() - began - (start - second)))
            start = end

    began, lateness, refused = time.monotonic(), [], threading.Event()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(load, playlists))
    wait = max((late for at, late in lateness if not at), default=0)
    return None if refused.is_set() else (wait, max(late for _, late in lateness) - wait)


def _several(name, folder, file, height, counts):
    """On demand. They arrive two seconds apart, each at the start of a segment of its own."""
    for count in counts:
        with Service(folder / str(count)) as service, ThreadPoolExecutor(count) as pool:
            common.wait(service.redis, video_id := upload(service, file, profile="on_demand"))
            playlists, viewers = _playlists(service.get(video_id), height), []
            for number in range(count):
                second = viewer.start_of_segment(playlists[0], 20 + number * 500 / count)
                viewers.append(pool.submit(_play, playlists, second, f"viewer {number}"))
                time.sleep(min(2, 20 / count))
            waits, stalls = zip(*filter(None, (each.result() for each in viewers)), strict=True)
        figures = {"first_wait": statistics.median(waits), "stalled_seconds": sum(stalls)}
        say(f"{count} {name}", playing=len(waits), stalling=sum(s > 0.1 for s in stalls), **figures)


def several(folder, sources):
    _several("viewers at 720p", folder, sources.long, 720, [3, 4, 8])


def several_of_a_copy(folder, sources):
    _several("viewers of a copy", folder, sources.web_ready, 1080, [10, 50])


def stalls(folder, sources):
    """Chromium decodes on the same cores as the busy workers."""
    with Service(folder) as service, viewer.chromium() as browser:
        page = browser.new_page()
        page.goto(_playing(service, sources.long)["embed_url"])
        viewer.press_play(page)
        viewer.wait_until_past(page, 1)
        viewer.jump(page, 400)
        wait = timed(partial(viewer.wait_until_past, page, 400.1))
        video = page.locator("video")
        video.evaluate(viewer.RECORDER)
        seconds = timed(partial(viewer.wait_until_past, page, 400 + WATCHED_SECONDS, 300))
        count, height = page.evaluate("seen.stalls"), video.evaluate("video => video.videoHeight")
    say("a minute after a jump", wait=wait, stalls=count, seconds=seconds, last_height=height)


def on_demand(folder, sources):
    """From the upload's end to `finished`."""
    theirs, times = sources.ladder_seconds, []
    with Service(folder) as service:
        for _ in range(5):
            redis, video_id = service.redis, upload(service, sources.long, profile="on_demand")
            times.append(timed(partial(common.wait, redis, video_id, 0.02)))
            service.call("DELETE", f"/api/videos/{video_id}")
    ours = statistics.median(times)
    say("on demand", ours=ours, peer_ladder=theirs, ratio=theirs / ours)


def archive(folder, sources, count=20):
    """From the start of `reelq import` until all are finished, copying included."""
    theirs = count * sources.ladder_seconds
    (folder / "archive").mkdir()
    for n in range(count):
        (folder / f"archive/{n}.mp4").hardlink_to(sources.long)
    with Service(folder) as service:
        redis, began = service.redis, time.monotonic()
        service.cli("import", folder / "archive", "--profile", "on_demand", check=True)
        while redis.zcard("reelq:state:finished") < count:
            assert not redis.exists("reelq:state:failed")
            time.sleep(0.1)
        ours = time.monotonic() - began
        stored = sum(file.stat().st_size for file in service.files("storage/media")) / count
    say(f"import of {count}", ours=ours, peer=theirs, ratio=theirs / ours, mb_each=stored / 1e6)


if __name__ == "__main__":
    measures = {
        f.__name__: f
        for f in (
            first_play,
            jumps,
            phone_jumps,
            stalls,
            several,
            several_of_a_copy,
            on_demand,
            archive,
        )
    }
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    with common.workspace() as workspace:
        made = Sources(workspace, args.footage)
        for name in args.only:
            (workspace / name).mkdir()
            measures[name](workspace / name, made)
            shutil.rmtree(workspace / name)
