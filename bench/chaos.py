"""Random faults under workers and viewers: nothing may be lost, stuck, revived, wrong or left over.

Recovery is the time from a fault until every step that it broke is back in a queue or done.
"""

import json
import os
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
from functools import partial

import psutil
import redis
import requests

from bench import chaos_viewers, common
from bench.chaos_verdicts import (
    miscounted_owners,
    orphan_files,
    outcome,
    release_leftovers,
    unheard,
)
from tests.harness import marked
from tests.harness.failover import failed_over
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server, running
from tests.harness.service import Service, is_alive, send, until

PASSING = (redis.RedisError, requests.RequestException, psutil.Error, ValueError)
# Without Redis and a scheduler no step is taken back.
HOLD_UP_RECOVERY = ("kill scheduler", "kill all", "deploy", "redis")
WHOLE = {"start": 0, "end": None}
TRIMS = (WHOLE, {"start": 2.01, "end": None}, {"start": 1.01, "end": 12.01})
OWNERS = (None, "ann", "bob", "cy")
LANGUAGES = ("de", "en", "es", "fr", "it", "nl", "pl", "pt")


class Chaos:
    def __init__(self, service, rigged, site, seed):
        self.service, self.rigged, self.random = service, rigged, random.Random(seed)
        self.site, self.videos, self.seen, self.redis_copies = site, {}, set(), []
        # What the API has acknowledged, and must therefore hold at the end.
        self.deleted, self.captions, self.profiles = set(), defaultdict(set), defaultdict(set)
        # The values that it may have: the last that was acknowledged, or one that was sent since.
        self.sources, self.privacy = {}, defaultdict(lambda: [False])
        self.trims = defaultdict(lambda: [WHOLE])
        self.ever_sent = defaultdict(
            list
        )  # A cancel discards a revision, so these are possible too.
        self.failovers = []
        self.cancelled, self.seen_finished, self.missed = set(), set(), {}
        self.recoveries, self.threads, self.history = defaultdict(list), [], []

    def later(self, action):
        self.threads.append(threading.Thread(target=action))
        self.threads[-1].start()

    def one(self, role):
        return self.random.sample(self.service.processes(role), 1)

    def signal(self, name, processes, number):
        """Time how long the leases of the attempts that this hits stay in force."""
        family = (relative for p in processes for relative in (p, *p.parents()))
        hit = {relative.cmdline()[-1] for relative in family if relative.cmdline()}  # Worker names.
        leases = [lease for lease, worker in self.leases().items() if worker in hit]
        send(processes, number)
        began = time.monotonic()

        def watch():
            def gone():
                with suppress(*PASSING):
                    return not set(leases) & set(self.service.redis.zrange("reelq:leases", 0, -1))

            until(gone, pause=0.25)
            since = [fault for at, fault in self.history if at > began]
            held_up = any(fault.endswith(HOLD_UP_RECOVERY) for fault in since)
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

    def fail_over(self):
        """Time how long until the API, a worker and the scheduler have all written again."""

        def wait_until_back():
            began, client = time.monotonic(), self.service.redis
            client.delete("reelq:workers", "reelq:scheduler-alive")

            def is_back():
                takes_writes = self.service.call("POST", "/api/tickets", json={}).ok
                lists = self.service.call("GET", "/api/videos?limit=1").ok
                return (
                    takes_writes
                    and lists
                    and client.exists("reelq:workers", "reelq:scheduler-alive") == 2
                )

            until(is_back)
            self.failovers.append(time.monotonic() - began)

        self.service.wait_until_healthy()
        with failed_over(self.service):
            wait_until_back()
        wait_until_back()

    def lose_jobs(self):
        client = self.service.redis
        client.delete(*client.keys("rq:queue:reelq-*"), "reelq:scheduled-jobs")

    def double_jobs(self):
        self.service.redis.rpush(
            "rq:queue:reelq-normal",
            *self.random.sample(self.service.redis.lrange("rq:queue:reelq-normal", 0, -1), 1) * 2,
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

    def roll_back_redis(self):
        older = self.random.choice(self.redis_copies[-6:])
        self.service.roll_redis_back(older)

    def evict_keys(self):
        """A few of any kind, or every key that is not a video's own."""
        keys = [key for key in self.service.redis.keys("reelq:*") if ":limit" not in key]
        shared = [key for key in keys if not key.startswith("reelq:video:")]
        own = sorted(set(keys) - set(shared))
        some = [*self.random.sample(shared, 3), *self.random.sample(own[-8:], 2)]
        self.service.redis.delete(*(some if self.random.random() < 0.8 else shared))

    def squeeze_redis(self):
        """Redis itself evicts, at random, for a moment."""
        client = self.service.redis
        tight = int(client.info("memory")["used_memory"] * 0.9)
        try:
            client.config_set("maxmemory-policy", "allkeys-random", "maxmemory", tight)
            time.sleep(0.3)
        finally:
            client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")

    def cancel(self, video_id, scope=""):
        self.cancelled.add(video_id)
        self.service.call("POST", f"/api/videos/{video_id}{scope}/cancel")

    def retry(self, video_id):
        self.service.call("POST", f"/api/videos/{video_id}/retry")

    def cancel_and_retry(self):
        self.cancel(video_id := self.unfinished())
        self.retry(video_id)

    def delete(self, video_id):
        """A 404 is right only after a try whose answer was lost."""
        answers = []

        def is_gone():
            answers.append(None)
            with suppress(*PASSING):
                answers[-1] = self.service.call("DELETE", f"/api/videos/{video_id}").status_code
            return answers[-1] in (204, 404)

        until(is_gone, pause=0.3)
        if answers == [404]:
            self.miss(video_id, "was gone before it was deleted")
        else:
            self.deleted.add(video_id)

    def miss(self, video_id, what):
        faults = [fault for _, fault in self.history[-4:]]
        self.missed.setdefault(video_id, f"{what}, after {faults}")

    def add_captions(self, video_id, language):
        if self.service.add_captions(video_id, language).ok:
            self.captions[video_id].add(f"captions-{language}.vtt")

    def add_profile(self, video_id, name):
        path = f"/api/videos/{video_id}/profiles"
        if self.service.call("POST", path, json={"profile": name}).ok:
            self.profiles[video_id].add(name)

    def replace(self, video_id, clip):
        possible = self.sources.setdefault(video_id, [self.videos[video_id]])
        possible.append(clip)
        self.ever_sent[video_id].append(clip)
        path, files = f"/api/videos/{video_id}/source", {"file": clip.read_bytes()}
        if self.service.call("PUT", path, files=files).ok:
            possible[:] = [clip]

    def trim(self, video_id, trim):
        self.trims[video_id].append(trim)
        if self.service.call("PUT", f"/api/videos/{video_id}/trim", json=trim).ok:
            self.trims[video_id] = [trim]

    def set_private(self, video_id, private):
        self.privacy[video_id].append(private)
        if self.service.call("PATCH", f"/api/videos/{video_id}", json={"private": private}).ok:
            self.privacy[video_id] = [private]

    def set_owner(self, video_id, owner):
        self.service.call("PATCH", f"/api/videos/{video_id}", json={"owner": owner})

    def act_at_once(self):
        video_id = self.random.choice(
            [each for each in self.videos if each not in self.deleted][-12:]
        )
        possible = [
            *(partial(self.add_captions, video_id, language) for language in LANGUAGES),
            *(partial(self.add_profile, video_id, name) for name in ("audio", "gif", "gif")),
            *(partial(self.cancel, video_id, scope) for scope in ("", "/profiles/gif")),
            *(partial(self.retry, video_id) for _ in range(2)),
        ]
        actions = self.random.sample(possible, 8)
        clip = self.random.choice(list(self.videos.values()))
        for action in (
            partial(self.replace, video_id, clip),
            partial(self.trim, video_id, self.random.choice(TRIMS)),
            partial(self.set_owner, video_id, self.random.choice(OWNERS)),
            partial(self.set_private, video_id, not self.privacy[video_id][-1]),
        ):
            if self.random.random() < 0.7:
                actions.insert(self.random.randrange(8), action)
        if self.random.random() < 0.25:
            actions.insert(self.random.randrange(8), partial(self.delete, video_id))
        with ThreadPoolExecutor(len(actions)) as pool:
            for action in actions:
                pool.submit(action)

    def look(self):
        """A video that anyone has seen finished must never be seen without its download again."""
        with suppress(*PASSING):
            for video_id in list(self.videos)[-15:]:
                reply = self.service.call("GET", f"/api/videos/{video_id}")
                if reply.ok and video_id in self.deleted:
                    self.miss(video_id, "came back after it was deleted")
                elif reply.ok and reply.json()["state"] == "finished" and reply.json()["mp4_url"]:
                    self.seen_finished.add(video_id)
                elif video_id in self.seen_finished and reply.ok and not reply.json()["mp4_url"]:
                    self.miss(video_id, "lost its download")
                if reply.status_code == 404 and video_id not in self.deleted:
                    self.miss(video_id, "was not found")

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
            "fail over redis": (3, self.fail_over),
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
            "roll back redis": (3, self.roll_back_redis),
            "evict keys from redis": (3, self.evict_keys),
            "squeeze redis": (1, self.squeeze_redis),
            "cancel": (1, self.cancel_and_retry),
            "delete": (1, lambda: self.delete(self.unfinished())),
            "actions at once": (10, self.act_at_once),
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
        profile = json.dumps({"on_demand": self.random.random() < 0.4})

        owner = self.random.choice(OWNERS)

        def accepted():
            with suppress(*PASSING):
                reply = self.service.post_file(
                    clip, headers=key, webhook_url=self.site.url, profile=profile, owner=owner
                )
                return reply.ok and reply.json()["id"]

        self.videos[until(accepted, pause=0.5)] = clip

    def run(self, clips, faults, videos):
        done, table = Counter(), self.faults()
        while done.total() < faults or len(self.videos) - len(self.deleted) < videos:
            time.sleep(self.random.uniform(0.3, 1))
            self.top_up(clips)
            self.look()
            with suppress(*PASSING, OSError):
                if self.random.random() < 0.3 or not self.redis_copies:
                    self.redis_copies.append(self.service.copy_redis())
            time.sleep(self.random.uniform(0.1, 0.7))
            [name] = self.random.choices(list(table), [weight for weight, _ in table.values()])
            with suppress(*PASSING):  # There was nothing to hit.
                self.seen.update(self.service.processes())
                self.history.append((time.monotonic(), name))
                table[name][1]()
                done[name] += 1
        for thread in self.threads:
            thread.join()
        return done


if __name__ == "__main__":
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=320)
    parser.add_argument("--videos", type=int, default=100)
    args = parser.parse_args()
    with common.workspace() as folder:
        clips = [marked.make(folder, kind, 14) for kind in marked.KINDS]
        rigged = RiggedFfmpeg(folder)
        with (
            http_server(lambda exchange: exchange.reply(204)) as site,
            Service(folder, workers=4, ffmpeg=rigged.path, allow_hosts="127.0.0.1") as service,
        ):
            chaos = Chaos(service, rigged, site, args.seed)
            with chaos_viewers.watching(service, chaos.videos, args.seed) as endings:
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
            right = [video_id for video_id, result in outcomes.items() if result == "right"]
            os.environ.update(service.env)
            release_leftovers(right)
            timers = ("unsaved", "deleted", "unsent", "moving", "farewells")
            until(lambda: not service.redis.exists(*(f"reelq:{name}" for name in timers)), 300)
            files, untold = orphan_files(service, right, len(chaos.deleted)), unheard(site, right)
            miscounted = miscounted_owners(service)
            doubled = service.redis.zcard("reelq:videos") - len(chaos.videos.keys() - chaos.deleted)
            chaos.seen.update(service.processes())
        processes = sum(map(is_alive, chaos.seen))
    counts = {
        name: list(outcomes.values()).count(name)
        for name in ("right", "deleted", "lost", "stuck", "wrong", "failed", "revived")
    }
    print(dict(faults))
    for video_id, what in chaos.missed.items():
        print(video_id, what)
    print("viewers' requests:", dict(endings))
    common.say(
        "chaos",
        faults=faults.total(),
        **counts,
        doubled=doubled,
        unheard=untold,
        miscounted_owners=miscounted,
        orphan_files=files,
        orphan_processes=processes,
    )
    failovers = {"failover": chaos.failovers} if chaos.failovers else {}
    everything = {"all": [seconds for times in chaos.recoveries.values() for seconds in times]}
    for name, times in (chaos.recoveries | everything | failovers).items():
        common.say(
            f"recovery, {name}", count=len(times), median=statistics.median(times), worst=max(times)
        )
    sys.exit(
        bool(
            counts["right"] + counts["deleted"] != len(outcomes)
            or doubled
            or max(chaos.failovers, default=0) > 10
            or untold
            or miscounted
            or files
            or processes
            or endings.keys() - chaos_viewers.EXPECTED
        )
    )
