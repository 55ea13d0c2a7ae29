"""How time and memory follow length, workers, the number of clips, and other work."""

import os
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

import psutil

from bench import common, peers
from bench.common import cpu_seconds, say, source, timed_conversion, upload, wait
from tests.harness import media
from tests.harness.service import REELQ, Service


def overhead(folder, footage):
    """CPU outside the chunks' ffmpeg, on two minutes of 1080p, and the checks' share."""
    long = common.repeated(source(footage, folder / "piece.mp4"), 4, folder / "long.mp4")
    wrapper = folder / "ffmpeg"
    wrapper.write_text(
        f'#!/bin/bash\ncase "$*" in *thumbnails.rgb) ;; *) exec ffmpeg "$@" ;; esac\n'
        f'TIMEFORMAT="%U %S"; {{ time ffmpeg "$@" 2>&3; }} 3>&2 2>>{folder}/times\n'
    )
    wrapper.chmod(0o755)
    with Service(folder, ffmpeg=wrapper) as service:
        before = cpu_seconds(service)
        seconds, _ = timed_conversion(service, long)
        total = cpu_seconds(service) - before
        [job] = service.redis.keys("rq:job:*-verify-*[0-9]")
        began, ended = (
            datetime.fromisoformat(t).timestamp()
            for t in service.redis.hmget(job, "started_at", "ended_at")
        )
    encoding = sum(map(float, (folder / "times").read_text().split()))
    say(
        "overhead",
        seconds=seconds,
        cpu=total,
        outside_percent=100 * (1 - encoding / total),
        checks_percent=100 * (ended - began) / total,
    )


def workers(folder, footage):
    """Two workers on two cores, against one on one."""
    clip = common.repeated(source(footage, folder / "piece.mp4"), 2, folder / "clip.mp4")
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        pinned = ["taskset", "-c", ",".join(map(str, cores[:count])), *REELQ]
        with Service(folder / str(count), count, pinned) as service:
            seconds.append(timed_conversion(service, clip)[0])
    say("2 workers against 1", one=seconds[0], two=seconds[1], ratio=seconds[0] / seconds[1])


def clips(folder, footage, count, sampled=5):
    """The peer's time is that of a few of the clips, multiplied up."""
    clip = source(footage, folder / "clip.mp4", 3)
    theirs = (
        count
        / sampled
        * sum(
            peers.run("peertube", clip, folder / "peer", [1080, 720, 480, 360])["wall_s"]
            for _ in range(sampled)
        )
    )
    with Service(folder) as service:
        redis = service.redis
        ours = common.timed(
            lambda: [wait(redis, i) for i in [upload(service, clip) for _ in range(count)]]
        )
    say(f"{count} clips of 3 s", ours=ours, peer=theirs, ratio=theirs / ours)


def fairness(folder, footage):
    """A 10 s upload behind an hour of 1080p and 10,000 imports."""
    short = source(footage, folder / "short.mp4", 10)
    hour = common.repeated(short, 360, folder / "hour.mp4")
    (folder / "list.csv").write_text(
        "id,url\n" + "".join(f"{n},http://127.0.0.1:9/{n}\n" for n in range(10_000))
    )
    with Service(folder) as service:
        idle = timed_conversion(service, short)[0]
        long = upload(service, hour)
        common.wait_until_playable(service.redis, long)
        imported = common.timed(lambda: service.cli("import", folder / "list.csv", check=True))
        busy = []
        for pause in (0, 2, 4):
            time.sleep(pause)
            busy.append(timed_conversion(service, short)[0])
        waiting = service.redis.zcard("reelq:state:pending")
    say(
        "behind other work",
        idle=idle,
        median=sorted(busy)[1] / idle,
        worst=max(busy) / idle,
        waiting=waiting,
        import_seconds=imported,
    )


def length(folder, footage):
    """One minute against ten, at 360p, where the fixed costs of each chunk weigh most."""
    kinds = {
        "indexed": ("mp4", ""),
        "no index": ("ts", ""),
        "one keyframe": ("mp4", "-g 99999 -sc_threshold 0"),
    }
    with Service(folder) as service:
        for kind, (suffix, keyframes) in kinds.items():
            coding = f"{common.CAMERA} -b:v 2M -preset ultrafast {keyframes}"
            piece = source(footage, folder / "piece.mp4", 60, coding, "640:360")
            results = []
            for minutes in (1, 10):
                file = folder / f"{minutes}.{suffix}"
                if keyframes:
                    media.ffmpeg(
                        f"-stream_loop {minutes - 1} -i {piece} -c:a copy -vf {coding}", file
                    )
                else:
                    common.repeated(piece, minutes, file)
                results.append(_time_and_memory(service, file))
            (short, small), (long, large) = results
            say(
                f"10x length, {kind}",
                time_per_minute=long / 10 / short,
                memory=large / small,
                peak_mb=large / 1e6,
            )


def _time_and_memory(service, file):
    """Memory is that of the largest process."""
    began, peak, redis = time.monotonic(), 0, service.redis
    video_id = upload(service, file)
    while redis.hget(f"reelq:video:{video_id}", "state") != "finished":
        for process in psutil.Process(service.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
        time.sleep(0.1)
    return time.monotonic() - began, peak


if __name__ == "__main__":
    measures = {f.__name__: f for f in (overhead, workers, clips, fairness, length)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--clips", type=int, default=200)
    args = parser.parse_args()
    measures["clips"] = partial(clips, count=args.clips)
    for name in args.only:
        with common.workspace() as workspace:
            measures[name](workspace, args.footage)
