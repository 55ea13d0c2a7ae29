"""How long a viewer waits for ten minutes of 1080p: at its start, after a jump, and on demand."""

import random
import shutil
import statistics
import time
from functools import cached_property, partial

from bench import common, peers
from bench.common import say, timed, upload
from tests.harness import media, viewer
from tests.harness.service import Service

PIECES = 20  # Of 30 s each. The peer's times are those of one piece, multiplied up.
JUMPS = 11
WATCHED_SECONDS = 60


class Sources:
    def __init__(self, folder, footage):
        self.folder, self.piece = folder, common.source(footage, folder / "piece.mp4")
        self.long = common.repeated(self.piece, PIECES, folder / "long.mp4")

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


def jumps(folder, sources):
    """Every worker is encoding the same video. The viewer stays at each place for two seconds."""
    places = [at + random.Random(at).uniform(0, 20) for at in range(150, 590, 440 // JUMPS)]
    random.Random(0).shuffle(places)

    def one_ffmpeg(second):
        options = f"-ss {int(second)} -i {sources.long} -t 4 -an -c:v libx264 -preset veryfast"
        return timed(partial(media.ffmpeg, options, folder / "four.mp4"))

    theirs, waits = statistics.median(map(one_ffmpeg, places)), []
    with Service(folder) as service:
        hls_url = _playing(service, sources.long)["hls_url"]
        for second in places:
            time.sleep(2)
            waits.append(timed(partial(viewer.fetch_together, viewer.needed_at(hls_url, second))))
    median = statistics.median(waits)
    say("jump", seconds=median, ffmpeg=theirs, median=median / theirs, worst=max(waits) / theirs)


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
    measures = {f.__name__: f for f in (first_play, jumps, stalls, on_demand, archive)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    with common.workspace() as workspace:
        made = Sources(workspace, args.footage)
        for name in args.only:
            (workspace / name).mkdir()
            measures[name](workspace / name, made)
            shutil.rmtree(workspace / name)
