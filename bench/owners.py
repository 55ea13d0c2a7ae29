"""Owners in a large library, a newcomer behind a backlog, and the cost of viewing figures.

`reports` needs wrk and two cores: the web process and Redis get the first, and wrk the second.
"""

import os
import random
import re
import statistics
import subprocess
import time
from unittest import mock

import requests

from bench import audience, common
from bench.common import say, timed
from bench.managing import name_of, short_clip
from reelq.auth import tokens
from reelq.base import ids
from reelq.durability import counts as totals
from reelq.playback import views
from reelq.state import counts, keys
from reelq.state.connection import redis
from reelq.state.queue import admission, lines
from reelq.state.records import fields, hashes, videos
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.storage import layout, storage
from tests.harness import media, plans
from tests.harness.service import AUTH, Service, paused

START = 1_700_000_000
# Each view comes from an address of its own, and sends ten reports.
WRK_SCRIPT = """
local n = 0
request = function()
  n = n + 1
  local at, view = n % 97 / 25, math.floor(n / 10)
  local body = '{"view":"view-%08d","watched":[[%f,%f]],"startup":0.3,"continued":%s}'
  local headers = {["X-Forwarded-For"] = "10.0." .. view % 250 .. "." .. view % 249}
  return wrk.format("POST", nil, headers, body:format(view, at, at + 0.1, tostring(n % 10 > 0)))
end
"""


def add_videos(content, numbers, owner_of):
    record = fields.video_in(content)
    for at in range(0, len(numbers), 1000):
        batch = [
            record.but(
                id=ids.new(START + n),
                created_at=START + n,
                play_key=f"{n:032x}",
                name=name_of(n),
                owner=owner_of(n),
                private=n % 3 == 0,
            )
            for n in numbers[at : at + 1000]
        ]
        hashes.put_new(
            batch, [content | fields.of_video(each) for each in batch], copies=FIRST_SNAPSHOT
        )


def _choice_of_the_next(owners, count):
    """Milliseconds to give one free place away, with so many videos of so many owners waiting."""
    redis().flushall()
    redis().sadd(keys.WORKERS, "a", "b")
    add_videos(fields.of_video(plans.video()), range(count), lambda n: f"owner {n % owners}")
    admission.admit_waiting()
    times = []
    for _ in range(41):
        hashes.remove(redis().zrandmember(keys.busy("normal"))[-20:])
        times.append(timed(admission.admit_waiting))
    return 1000 * statistics.median(times)


def library(folder):
    """Each page is full at both sizes, so the times compare like with like."""
    with Service(folder, rate_limit="1000000/minute") as service:
        os.environ.update(service.env)
        video_id = service.convert(short_clip(folder))["id"]
        service.wait_until_saved()
        content, results = videos.whole_hash(video_id), []
        own = {"Authorization": f"Bearer {tokens.create('own', (), 'owner 0')}"}
        calls = {
            "list": ("/api/videos?limit=10", AUTH),
            "of_an_owner": ("/api/videos?limit=10", own),
            "filtered": ("/api/videos?limit=10&private=false&state=finished", AUTH),
            "period": (f"/api/videos?limit=10&created_after={START + 5}&private=true", AUTH),
            "owners_search": ("/api/videos?limit=10&search=recording", own),
            "usage": ("/api/owners/owner 0", own),
            "owners": ("/api/owners?limit=10", AUTH),
            "failures": ("/api/videos?has_failure=true", AUTH),
            "owners_page": ("/?private=false", own),
            "video_page": (f"/videos/{video_id}", AUTH),
            "status_page": ("/status", AUTH),
            "metrics": ("/metrics", AUTH),
        }
        for numbers, owner_of in (
            (range(100), lambda n: f"owner {n % 2 * n}"),
            (range(100, 100_000), lambda n: f"owner {n % 1000}"),
        ):
            add_videos(content, numbers, owner_of)
            with requests.Session() as session, paused(service.processes("scheduler")):

                def milliseconds(path, headers):
                    url = service.url + path
                    return 1000 * timed(
                        lambda: session.get(url, headers=headers).raise_for_status(), 201
                    )

                results.append({name: milliseconds(*call) for name, call in calls.items()})
                results[-1]["cli_status"] = 1000 * timed(lambda: service.cli("status"), 3)
        say("Redis", kb_per_video=service.redis.info("memory")["used_memory"] / 100_000 / 1000)
        with paused(service.processes("scheduler", "worker")):
            for result, size in zip(results, [(50, 100), (1000, 100_000)], strict=True):
                result["next_video"] = _choice_of_the_next(*size)
    say("100 videos, ms", **results[0])
    say("100,000 against 100", **{name: results[1][name] / ms for name, ms in results[0].items()})


def turns(folder):
    """A newcomer's 10 s of 720p: alone, beside one long video, and beside a backlog of 10,000."""

    def clip(name, seconds):
        picture = f"-f lavfi -i testsrc2=s=1280x720:r=25:d={seconds} -vf {common.CAMERA}"
        media.ffmpeg(f"{media.tone(seconds)} {picture}", folder / name)
        return folder / name

    short, minute = clip("short.mp4", 10), clip("minute.mp4", 60)
    loads = {"idle": None, "one_video": common.repeated(minute, 20, folder / "long.mp4")}
    loads |= {"backlog_of_minutes": minute, "backlog_of_clips": short}
    seconds = {}
    for name, source in loads.items():
        with Service(folder / name) as service:
            os.environ.update(service.env)
            for _ in range(
                0 if not source else 1 if name == "one_video" else 80 if source is short else 25
            ):
                last = common.upload(service, source, owner="big")
            if name.startswith("backlog"):  # These never get their turn.
                later = (ids.new(ids.time_of(last) + n) for n in range(1, 10_000))
                members = (lines.member("big", video_id) for video_id in later)
                service.redis.zadd(keys.waiting("normal"), dict.fromkeys(members, 0))
            time.sleep(45 * bool(source))  # A long video's first chunks are shorter than the rest.
            runs = []
            for pause in range(5):  # So that the uploads meet the running chunks at any point.
                time.sleep(pause * bool(source))
                runs.append(common.timed_conversion(service, short, owner="small")[0])
            seconds[name] = statistics.mean(runs)
    say("a newcomer's clip, s", **seconds)


def reports(folder):
    with Service(folder, proxies=1) as service:
        video = service.convert(short_clip(folder), owner="ann")
        service.wait_until_saved()
        for process in service.processes("web", "redis"):
            process.cpu_affinity([audience.SERVER_CORE])
        playlists = audience.per_second(media.listed(video["hls_url"])[0], audience.GZIP, 64)
        (folder / "report.lua").write_text(WRK_SCRIPT)
        wrk = ["taskset", "-c", str(audience.CLIENT_CORE), "wrk", "-t1", "-c64", "-d4s"]
        said = subprocess.check_output(
            [*wrk, "-s", folder / "report.lua", video["report_url"]], text=True
        )
        assert "Non-2xx" not in said, said
        rate = float(re.search(r"Requests/sec:\s*(\S+)", said)[1])
        counted = service.json("GET", f"/api/videos/{video['id']}/views")["views"]
    say("a second", reports=round(rate), playlists=playlists, share=rate / playlists, views=counted)


def memory(folder, total=1_000_000):
    """A million views of one video, saved once for each of 365 days."""
    with Service(folder, workers=1) as service:
        os.environ.update(service.env)
        video_id = service.convert(short_clip(folder))["id"]
        video, chance, peak = views.Watched.of(videos.load(video_id)), random.Random(1), 0
        subject = counts.of_video(video_id)

        def used():
            return sum(
                redis().memory_usage(key) for key in redis().keys(keys.counts(f"*{subject}"))
            )

        with paused(service.processes("scheduler")):
            for day in range(365):
                with mock.patch.object(views.time, "time", lambda day=day: START + 86400 * day):
                    batch = []
                    for n in range(day, total, 365):
                        watched, startup = (
                            [(0, chance.uniform(0, 4))],
                            chance.lognormvariate(-1, 0.7),
                        )
                        report = views.Report(view=f"{n:08}", watched=watched, startup=startup)
                        batch.append(views.prepared(report, video, str(n)))
                views.count(batch)
                peak, per_view = (
                    max(peak, used()),
                    sum(redis().memory_usage(batch[0][key]) for key in ("view", "client")),
                )
                totals.save(subject)
                redis().delete(
                    *(each[key] for each in batch for key in ("view", "client"))
                )  # They expire.
        path = f"/api/videos/{video_id}/views"
        assert service.json("GET", path)["views"] == total
        say(
            "a million views",
            redis_bytes_at_rest=used(),
            redis_bytes_unsaved=peak,
            redis_bytes_for_each_view_under_way=per_view,
            storage_bytes=storage().size(layout.views(video_id)),
            api_ms=1000 * timed(lambda: service.json("GET", path), 21),
            page_ms=1000 * timed(lambda: service.call("GET", f"/videos/{video_id}"), 21),
        )


if __name__ == "__main__":
    measures = {each.__name__: each for each in (library, turns, reports, memory)}
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("measure", choices=measures)
    with common.workspace() as workspace:
        measures[parser.parse_args().measure](workspace)
