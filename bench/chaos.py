"""Random faults on marked clips with four workers: nothing may be lost, stuck, wrong or left over.

Recovery is the time from a fault until every step that it broke is back in a queue or done.
"""

import json
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import psutil
import redis
import requests

from bench import common
from tests.harness import marked
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import running
from tests.harness.service import Service, is_alive, send, until

PASSING = (redis.RedisError, requests.RequestException, psutil.Error, ValueError)
# Without Redis and a scheduler no step is taken back.
HOLD_UP_RECOVERY = ("kill scheduler", "kill all", "deploy", "restart redis", "stall redis")


class Chaos:
    def __init__(self, service, rigged, seed):
        self.service, self.rigged, self.random = service, rigged, random.Random(seed)
        self.videos, self.deleted, self.cancelled, self.seen = {}, set(), set(), set()
        self.recoveries, self.threads, self.history = defaultdict(list), [], []

    def later(self, action):
        self.threads.append(threading.Thread(target=action))
        self.threads[-1].start()

    def one(self, role):
        return self.random.sample(self.service.processes(role), 1)

    def signal(self, name, processes, number):
        """Time how long the leases of the attempts that this hits stay in force."""
        hit = {p.ppid() if p.ppid() != self.service.process.pid else p.pid for p in processes}
        hit |= {psutil.Process(pid).ppid() for pid in hit}
        leases = [
            lease for lease, worker in self.leases().items() if int(worker.split("-")[-2]) in hit
        ]
        send(processes, number)
        began = time.monotonic()

        def watch():
            def gone():
                with suppress(*PASSING):
                    return not set(leases) & set(self.service.redis.zrange("reelq:leases", 0, -1))

            until(gone, pause=0.25)
            held_up = any(at > began and fault in HOLD_UP_RECOVERY for at, fault in self.history)
            kind = f"{name}, then an outage" if held_up else name
            self.recoveries[kind].append(time.monotonic() - began)

        if leases:
            self.later(watch)

    def leases(self):
        found, client = {}, self.service.redis
        for lease in client.zrange("reelq:leases", 0, -1):
            video_id, step, _ = lease.split()
            slot = (
                json.loads(client.hget(f"reelq:video:{video_id}", "record") or "{}")
                .get("slots", {})
                .get(step)
            )
            if slot and slot["worker"]:
                found[lease] = slot["worker"]
        return found

    def unfinished(self):
        page = self.service.json("GET", "/api/videos?state=transcoding")["videos"]
        return self.random.sample([video["id"] for video in page], 1)[0]

    def freeze_worker(self):
        [worker] = self.one("worker")
        family = [worker, *worker.children(recursive=True)]
        self.signal("freeze worker", family, signal.SIGSTOP)
        self.later(lambda: (time.sleep(8), send(family, signal.SIGCONT)))

    def stall_redis(self):
        server = self.service.processes("redis")
        send(server, signal.SIGSTOP)
        time.sleep(self.random.uniform(1, 6))
        send(server, signal.SIGCONT)

    def lose_jobs(self):
        self.service.redis.delete(
            "rq:queue:normal", "rq:queue:normal-urgent", "rq:scheduler:scheduled_jobs"
        )

    def double_jobs(self):
        self.service.redis.rpush(
            "rq:queue:normal",
            *self.random.sample(self.service.redis.lrange("rq:queue:normal", 0, -1), 1) * 2,
        )

    def second_scheduler(self):
        def run():
            with running([sys.executable, "-P", "-m", "scheduler"], env=self.service.env):
                time.sleep(8)

        self.later(run)

    def overload(self):
        self.later(
            lambda: subprocess.run(
                "for n in 1 2 3 4; do timeout 3 sh -c 'while :; do :; done' & done; wait",
                shell=True,
            )
        )

    def cancel(self):
        self.cancelled.add(video_id := self.unfinished())
        self.service.call("POST", f"/api/videos/{video_id}/cancel")
        self.service.call("POST", f"/api/videos/{video_id}/retry")

    def delete(self):
        video_id = self.unfinished()
        until(
            lambda: self.service.call("DELETE", f"/api/videos/{video_id}").status_code in (204, 404)
        )
        self.deleted.add(video_id)

    def faults(self):
        """Each with its weight."""
        service = self.service
        everything = ("ffmpeg", "horse", "worker", "web", "scheduler")

        def kill(role):
            return lambda: self.signal(f"kill {role}", self.one(role), signal.SIGKILL)

        return {
            "kill ffmpeg": (4, kill("ffmpeg")),
            "kill horse": (4, kill("horse")),
            "kill worker": (4, kill("worker")),
            "kill web": (1, lambda: send(service.processes("web"), signal.SIGKILL)),
            "kill scheduler": (2, lambda: send(self.one("scheduler"), signal.SIGKILL)),
            "kill all": (
                1,
                lambda: self.signal(
                    "kill all", service.processes(*everything, "redis"), signal.SIGKILL
                ),
            ),
            "deploy": (
                1,
                lambda: self.signal("deploy", service.processes(*everything), signal.SIGTERM),
            ),
            "freeze worker": (2, self.freeze_worker),
            "hang ffmpeg": (
                1,
                lambda: self.signal("hang ffmpeg", self.one("ffmpeg"), signal.SIGSTOP),
            ),
            "restart redis": (1, lambda: send(service.processes("redis"), signal.SIGKILL)),
            "stall redis": (1, self.stall_redis),
            "empty redis": (1, lambda: service.redis.flushall()),
            "lose jobs": (2, self.lose_jobs),
            "double jobs": (2, self.double_jobs),
            "second scheduler": (1, self.second_scheduler),
            "overload": (1, self.overload),
            "disk full": (
                2,
                lambda: self.rigged.once('echo "No space left on device" >&2; exit 1'),
            ),
            "cancel": (1, self.cancel),
            "delete": (1, self.delete),
        }

    def top_up(self, clips):
        """Keeps work under way. Only an upload that was acknowledged counts as accepted."""
        with suppress(*PASSING):
            client = self.service.redis
            if (
                sum(
                    client.zcard(f"reelq:state:{state}")
                    for state in ("pending", "submitting", "transcoding")
                )
                < 5
            ):
                self.upload(self.random.choice(clips))

    def upload(self, clip):
        key = {"Idempotency-Key": str(len(self.videos))}

        def accepted():
            with suppress(*PASSING):
                reply = self.service.post_file(clip, headers=key)
                return reply.ok and reply.json()["id"]

        self.videos[until(accepted, pause=0.5)] = clip

    def run(self, clips, faults, videos):
        done, table = Counter(), self.faults()
        while done.total() < faults or len(self.videos) - len(self.deleted) < videos:
            time.sleep(self.random.uniform(0.3, 1))
            self.top_up(clips)
            time.sleep(self.random.uniform(0.2, 0.9))
            [name] = self.random.choices(list(table), [weight for weight, _ in table.values()])
            with suppress(*PASSING):  # there was nothing to hit
                self.seen.update(self.service.processes())
                self.history.append((time.monotonic(), name))
                table[name][1]()
                done[name] += 1
        for thread in self.threads:
            thread.join()
        return done


def outcome(chaos, video_id):
    service = chaos.service
    reply = service.call("GET", f"/api/videos/{video_id}")
    if video_id in chaos.deleted:
        return "deleted" if reply.status_code == 404 else "came back"
    if reply.status_code == 404:
        return "lost"
    if video_id in chaos.cancelled:
        service.call("POST", f"/api/videos/{video_id}/retry")
    try:
        video = service.settled(video_id)
    except AssertionError:
        return "stuck"
    if video["state"] != "finished":
        print(video["error"], file=sys.stderr)
        return video["state"]
    faults = [
        fault
        for url in ("hls_url", "mp4_url")
        for fault in marked.check(chaos.videos[video_id], video[url])
    ]
    return "wrong" if faults else "right"


def orphan_files(service, video_ids):
    """Files that no playlist, output or source accounts for."""
    expected = 1  # the format stamp
    for video in map(service.get, video_ids):
        folder = service.data / "storage/media" / video["hls_url"].split("/")[-2]
        playlists = [video["hls_url"].replace("master", name) for name in ("180p", "sound0")]
        segments = sum(requests.get(url).text.count("EXTINF") + 1 for url in playlists)
        expected += segments + len(video["outputs"]) + len(list(folder.glob("*/storyboard-*"))) + 2
    return len(service.files()) + len(service.files("scratch")) - expected


if __name__ == "__main__":
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--videos", type=int, default=100)
    args = parser.parse_args()
    with common.workspace() as folder:
        marked.read = cache(marked.read)  # each source is compared many times
        clips = [marked.make(folder, kind, 14) for kind in marked.KINDS]
        rigged = RiggedFfmpeg(folder)
        with Service(folder, workers=4, ffmpeg=rigged.path) as service:
            chaos = Chaos(service, rigged, args.seed)
            faults = chaos.run(clips, args.faults, args.videos)
            rigged.reset()
            until(lambda: service.processes("redis") and service.redis.exists("reelq:restored"))
            service.wait_until_healthy()
            with ThreadPoolExecutor(2) as pool:
                outcomes = dict(
                    zip(
                        chaos.videos,
                        pool.map(lambda i: outcome(chaos, i), chaos.videos),
                        strict=True,
                    )
                )
            until(lambda: not service.redis.exists("reelq:unsaved", "reelq:deleted"))
            files = orphan_files(
                service, [i for i, result in outcomes.items() if result == "right"]
            )
            doubled = service.redis.zcard("reelq:videos") - len(chaos.videos.keys() - chaos.deleted)
            chaos.seen.update(service.processes())
        processes = sum(map(is_alive, chaos.seen))
    counts = {
        name: list(outcomes.values()).count(name)
        for name in ("right", "deleted", "lost", "stuck", "wrong", "failed", "came back")
    }
    print(dict(faults))
    common.say(
        "chaos",
        faults=faults.total(),
        **counts,
        doubled=doubled,
        orphan_files=files,
        orphan_processes=processes,
    )
    everything = {"all": [seconds for times in chaos.recoveries.values() for seconds in times]}
    for name, times in (chaos.recoveries | everything).items():
        common.say(
            f"recovery, {name}", count=len(times), median=statistics.median(times), worst=max(times)
        )
    sys.exit(
        bool(counts["right"] + counts["deleted"] != len(outcomes) or doubled or files or processes)
    )
