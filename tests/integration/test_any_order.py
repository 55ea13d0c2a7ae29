"""One video's life through the API, with every change, viewer and fault in any order.

REELQ_TEST_LIVES sets how many lives the long test tries.
"""

import itertools
import json
import os
import re
from contextlib import suppress
from io import BytesIO
from unittest import mock

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from jobs.runtime import runner
from reelq.auth.links import Links, Right
from reelq.base.errors import BadInput, Crash, NotFound, Outage, Stale
from reelq.durability import garbage, lost_steps, records, snapshots
from reelq.planning.trim import Trim
from reelq.state import cache, keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import dispatch, queues
from reelq.state.records import fields, hashes, videos
from reelq.storage import layout, storage
from reelq.workflow import changes
from reelq.workflow.task import PLAN_AGAIN, CheckFailed, Kind, Span, State
from tests.harness import simulation
from tests.harness.cases import long
from tests.harness.inline import Inline
from tests.harness.servers import http_server
from tests.harness.service import AUTH

LIVES = int(os.environ.get("REELQ_TEST_LIVES", 100))
CAPTIONED = {"name": "spoken", "captions": "auto"}
TEASER = {"extends": "mp4", "name": "teaser", "clip_start": 2, "clip_seconds": 5}
OPTIONAL = {"extends": "audio", "name": "extra", "optional": True}
PROFILES = ["web", "on_demand", CAPTIONED, "efficient", "mp4", "audio", "gif"]
FAULTS = {
    "crash": Crash("encoder_failed", "It crashed."),
    "outage": Outage("storage_error", "It is away."),
    "bad input": BadInput("unreadable", "It is unreadable."),
    "wrong sound": CheckFailed("It is wrong.", "sound", [Span(Kind.SOUND)]),
    "wrong plan": CheckFailed("It is wrong.", "copy", [PLAN_AGAIN]),
}
SHOWS = re.compile(r"(?:shows|chosen) ([A-Z]+) ([\d.]+)(?: ([\d.]+))?")
WORD = re.compile(r"\b([A-Z]+)(sub|saidx*|chap)(\d+)\b")
OWN = re.compile(r"\bown\d+x\b")

picks = st.integers(0, 7)
profiles = st.lists(st.sampled_from(PROFILES), min_size=1, max_size=2, unique_by=str)
trims = st.sampled_from([{}, {"start": 3}, {"end": 9}, {"start": 5, "end": 14}, {"start": 10}])
jobs_after = st.sampled_from([99, 0, 99, 1, 3, 6])  # How many jobs run before the next rule.


def one_of(items, pick):
    return [list(items)[pick % len(items)]] if items else []


class Life(RuleBasedStateMachine):
    """It keeps its own account of what was asked for, and compares all that is served with it."""

    def __init__(self, service, site):
        super().__init__()
        self.service, self.site, self.id = service, site, None
        self.numbers, self.sources = (
            itertools.count(),
            iter(map("".join, itertools.product("ABCDEFGH", repeat=2))),
        )
        self.trims = {}  # Of each source that has been live, its latest.
        self.rechaptered = set()  # The sources whose own chapters a person has edited.
        self.asked = None  # The source and trim of a revision that has been accepted.
        self.removed = set()  # Words, and families of words such as `Asub`, that a person removed.
        self.made = {}  # A person's cues, chapters and poster: each one's track and source time.
        self.names = set()  # All that a viewer may have learnt of, under the playback URL.
        self.stalled, self.done_jobs, self.dumps = [], [], [{}]
        self.has_finished, simulation.speech.times_asked = False, 0

    # The API, and the workers

    def call(self, method, path="", **request):
        reply = self.service.flask.open(
            f"/api/videos/{self.id}{path}", method=method, headers=AUTH, **request
        )
        assert reply.status_code < 500, reply.text
        return reply.json if reply.status_code < 300 else None

    def fetch(self, name):
        token = Links(videos.load(self.id)).token(Right.DOWNLOAD)
        reply = self.service.flask.get(f"/play/{token}/{name}", buffered=True)
        assert reply.status_code != 500, name
        return reply.text if reply.status_code == 200 else None

    def next_job(self):
        self.service.chores()
        found = queues.Queue.dequeue_any(list(map(queues.queue, queues.ALL)), None, rq_redis())
        self.done_jobs += [found[0]] if found else []
        return found and found[0]

    def perform(self, job):
        with suppress(runner.StepFailed):
            job.func(*job.args)
        self.follow_the_swap()

    def work(self, count):
        self.follow_the_swap()
        while count and (job := self.next_job()):
            self.perform(job)
            count -= 1
        self.service.chores()

    def follow_the_swap(self):
        """Only a revision that was asked for, and not taken back, changes the source or the trim."""
        video = records.find(self.id)
        source = self.name_of(video.source)
        if (source, video.live.trim) != (self.live, self.trims[self.live]):
            allowed = self.asked or (self.live, self.trims[self.live])
            assert source == allowed[0]
            assert allowed[1].covers(video.live.trim)
        if source != self.live:
            shift, seen = video.main_output.clip.start - self.window.start, self.trims[self.live]
            self.made = {
                word: (track, time if track == "poster" else time + shift)
                for word, (track, time) in self.made.items()
                if seen.start <= time < seen.stop
                and (track == "poster" or time + shift < simulation.SECONDS - 1)
            }
        self.live, self.trims[source], self.window = source, video.live.trim, video.window
        self.asked = self.asked if video.next else None

    def name_of(self, source):
        return source.url.rpartition("/")[2] if source.url else storage().read(source.key).decode()

    def with_source(self, by_url, **options):
        name = next(self.sources)
        if by_url:
            return name, {"json": {"url": f"{self.site.url}/{name}", **options}}
        form = {key: v if isinstance(v, str) else json.dumps(v) for key, v in options.items()}
        return name, {"data": {"file": (BytesIO(name.encode()), name), **form}}

    @initialize(
        chosen=profiles, trim=trims, by_url=st.booleans(), delivers=st.booleans(), jobs=jobs_after
    )
    def upload(self, chosen, trim, by_url, delivers, jobs):
        redis().flushall()
        storage().delete(layout.RECORDS)
        self.service.chores()
        options = {"profile": chosen, "trim": trim}
        options = {key: value for key, value in options.items() if value}
        options |= (
            {"destination": f"{self.site.url}/out"}
            if delivers and "on_demand" not in chosen
            else {}
        )
        self.live, request = self.with_source(by_url, **options)
        self.id = self.service.flask.post("/api/videos", headers=AUTH, **request).json["id"]
        self.trims[self.live] = self.window = Trim(**trim)
        self.work(jobs)

    @rule(jobs=jobs_after)
    def workers_go_on(self, jobs):
        self.work(jobs + 1)

    # Changes to what is made

    @rule(trim=trims, jobs=jobs_after)
    def trim(self, trim, jobs):
        source = self.name_of((video := videos.load(self.id)).sources[video.latest.source])
        if self.call("PUT", "/trim", json=trim):
            self.asked = source, Trim(**trim)
        self.work(jobs)

    @rule(trim=trims, by_url=st.booleans(), jobs=jobs_after)
    def replace(self, trim, by_url, jobs):
        name, request = self.with_source(by_url, trim=trim)
        if self.call("PUT", "/source", **request):
            self.asked = name, Trim(**trim)
        self.work(jobs)

    @rule(chosen=profiles, jobs=jobs_after)
    def encode_again(self, chosen, jobs):
        has_failed = videos.load(self.id).next_error
        if self.call("PUT", "/profiles", json={"profile": chosen}) and has_failed:
            self.asked = None
        self.work(jobs)

    @rule(profile=st.sampled_from([*PROFILES, TEASER, OPTIONAL]), jobs=jobs_after)
    def add(self, profile, jobs):
        self.call("POST", "/profiles", json={"profile": profile})
        self.work(jobs)

    @rule(
        pick=picks,
        action=st.sampled_from([("DELETE", ""), ("POST", "/cancel"), ("POST", "/retry")]),
    )
    def act_on_a_profile(self, pick, action):
        for name in one_of(self.call("GET")["profiles"], pick):
            self.call(action[0], f"/profiles/{name}{action[1]}")
        self.work(0)

    @rule(action=st.sampled_from([("POST", "/cancel"), ("DELETE", "/revision")]))
    def take_back(self, action):
        has_failed = videos.load(self.id).next_error
        if self.call(*action) and (action[1] == "/revision" or not has_failed):
            self.asked = None
        self.work(0)

    @rule(path=st.sampled_from(["/retry", "/complete"]), jobs=jobs_after)
    def ask_for_the_rest(self, path, jobs):
        self.call("POST", path)
        self.work(jobs)

    @rule(private=st.booleans())
    def set_privacy(self, private):
        self.call("PATCH", json={"private": private})

    # Changes to tracks

    def own_word(self, track, time):
        word = f"own{next(self.numbers)}x"
        return word, {word: (track, self.window.start + time)}

    def forget(self, track, *, only_shown=False):
        for word, (held_in, time) in list(self.made.items()):
            if held_in == track and not (
                only_shown and not self.window.start <= time < self.window.stop
            ):
                self.removed.add(word)
                del self.made[word]

    def captions(self):
        return [each for each in self.call("GET")["outputs"] if each["role"] == "captions"]

    @rule(second=st.integers(0, 3))
    def add_captions(self, second):
        language = ["fr", "es", "it", "nl", "pl", "pt", "sv", "da", "fi", "cs"][
            len(self.names) % 10
        ]
        name, (word, made) = (
            f"captions-{language}.vtt",
            self.own_word(f"captions-{language}.vtt", second + 0.1),
        )
        srt = f"1\n00:00:0{second},100 --> 00:00:0{second},900\n{word}\n"
        assert self.call(
            "POST", "/captions", data={"file": (BytesIO(srt.encode()), "a"), "language": language}
        )
        self.forget(name)
        self.made |= made

    @rule(pick=picks)
    def correct_a_cue(self, pick):
        for track in one_of(self.captions(), pick):
            held = self.call("GET", path := f"/captions/{track['name']}")
            for cue in held["cues"][:1]:
                old, (cue["text"], made) = cue["text"], self.own_word(track["name"], cue["start"])
                assert self.call("PUT", path, json=held)
                self.removed.add(old)
                self.made = {word: each for word, each in self.made.items() if word != old} | made

    @rule(pick=picks)
    def delete_captions(self, pick):
        for track in one_of(self.captions(), pick):
            words = WORD.findall(self.fetch(track["name"]))
            assert self.call("DELETE", f"/captions/{track['name']}")
            self.forget(track["name"])
            self.removed |= {source + family for source, family, _ in words}

    @rule(jobs=jobs_after)
    def ask_for_automatic_captions(self, jobs):
        if self.call("POST", "/captions", json={"generate": True}):
            simulation.speech.times_asked += 1
        self.work(jobs)

    @rule(is_empty=st.booleans())
    def set_chapters(self, is_empty):
        word, made = self.own_word("chapters.vtt", 0)
        shown = [each["title"] for each in self.call("GET", "/chapters")["chapters"]]
        if self.call(
            "PUT", "/chapters", json={"chapters": [] if is_empty else [{"time": 0, "title": word}]}
        ):
            self.removed |= {f"{self.live}chap"} if is_empty else set(shown)
            self.rechaptered.add(videos.load(self.id).live.source)
            self.forget("chapters.vtt", only_shown=not is_empty)
            self.made = {each: held for each, held in self.made.items() if each not in shown}
            self.made |= {} if is_empty else made

    @rule(second=st.none() | st.integers(0, 1))
    def choose_a_poster(self, second):
        if second is None:
            self.call("DELETE", "/poster")
            self.made.pop("chosen", None)
        elif self.call("PUT", "/poster", json={"time": second + 0.5}):
            self.made["chosen"] = "poster", self.window.start + second + 0.5

    # Viewers

    @rule(pick=picks, track=picks)
    def watch(self, pick, track):
        video = self.call("GET")
        if not video["hls_url"]:
            return
        master = self.fetch(video["hls_url"].rpartition("/")[2])
        playlists = [name for name in re.findall(r"[\w~.-]+\.m3u8", master) if ".vtt" not in name]
        for playlist in one_of(playlists, track):
            for segment in one_of(re.findall(r"(?m)^\S+\.m4s", self.fetch(playlist)), pick):
                self.names |= {playlist, segment}
                assert self.fetch(segment), "any second of a playable video plays"
        self.work(0)

    # Faults

    @rule(fault=st.sampled_from(list(FAULTS)), after=st.integers(0, 6))
    def a_step_fails(self, fault, after):
        def failing(work, attempt, signals, usual=runner._try):
            is_checked = attempt.step.kind is Kind.VERIFY and attempt.output.outline.sounds
            can_fail = is_checked or not isinstance(FAULTS[fault], CheckFailed)
            return usual(
                mock.Mock(side_effect=FAULTS[fault]) if can_fail else work, attempt, signals
            )

        self.work(after)
        with mock.patch.object(runner, "_try", failing):
            self.work(1)

    @rule()
    def a_worker_stalls(self):
        if (job := self.next_job()) and job.origin not in queues.FOR_VIEWERS:
            with suppress(Stale, NotFound):
                self.stalled.append((job, runner._claim(*job.args)))

    @rule(is_given_up_on=st.booleans())
    def a_stalled_worker_goes_on(self, is_given_up_on):
        if is_given_up_on:
            self.give_up_on_workers()
        for job, attempt in self.stalled[:1]:
            with mock.patch.object(runner, "_claim", return_value=attempt):
                self.perform(job)
        del self.stalled[:1]

    def give_up_on_workers(self):
        lost_steps.take_back_from("")
        video = videos.load(self.id)
        for slot in video.slots.values():
            if not (slot.token or dispatch.is_on_its_way(video, slot)):
                dispatch.send(video, slot, video.changed_at)

    @rule(pick=picks)
    def a_job_comes_twice(self, pick):
        for job in one_of(self.done_jobs[::-1], pick):
            self.perform(job)

    @rule(pick=picks)
    def redis_goes_back(self, pick):
        records.save(self.id)
        lasting = {k: v for k, v in videos.whole_hash(self.id).items() if fields.is_lasting(k)}
        assert snapshots.read(snapshots.folder(self.id)) == lasting
        lasting_keys = (key for key in rq_redis().scan_iter() if rq_redis().ttl(key) == -1)
        self.dumps.append({key: rq_redis().dump(key) for key in lasting_keys})
        redis().flushall()
        for key, value in one_of(self.dumps, pick)[0].items():
            rq_redis().restore(key, 0, value)
        redis().delete(keys.RESTORED)
        self.work(0)
        self.give_up_on_workers()

    @rule()
    def a_month_passes(self):
        videos.change(self.id, lambda video, now: changes.release_leftovers(video, now + 10**7))
        for member in redis().zrange(keys.CACHED, 0, -1):
            redis().zadd(keys.CACHED, {member: 0})
        self.work(0)

    # What must hold

    def served(self, view):
        """By name: what the video now lists, and all that it has ever had."""
        urls = [view["hls_url"], view["transcript_url"], *(each["url"] for each in view["outputs"])]
        listed = {name: self.fetch(name) for name in (url.split("/")[-1] for url in urls if url)}
        assert None not in listed.values(), listed
        files = ("video.mp4", "preview.gif", "poster.jpg", "subtitles-0.vtt", "chapters.vtt")
        self.names |= {f"{key}~{file}" for key in videos.load(self.id).outputs for file in files}
        self.names |= listed.keys()
        others = {name: self.fetch(name) for name in self.names - listed.keys()}
        self.names -= {
            name
            for name, text in others.items()
            if text is None and "~" in name and name[:16] not in videos.load(self.id).outputs
        }
        return listed, {name: text for name, text in others.items() if text}

    @invariant()
    def the_promises_hold(self):
        self.follow_the_swap()
        view = self.call("GET")
        listed, others = self.served(view)
        for name, text in (listed | others).items():
            self.nothing_outside_the_trim_is_served(name, text, is_listed=name in listed)
            self.what_was_removed_stays_removed(name, text)
        self.search_finds_only_what_is_served(" ".join(listed.values()))
        self.what_a_person_made_is_there(listed)
        self.has_finished |= view["state"] == "finished"
        assert view["playable"] or not self.has_finished, "a playable video stays playable"
        assert view["state"] not in ("failed", "cancelled") or not self.has_finished

    def nothing_outside_the_trim_is_served(self, name, text, is_listed):
        for source, start, end in SHOWS.findall(text):
            trim = self.trims[source]
            assert trim.start - 0.05 <= float(start) <= float(end or start) <= trim.stop + 0.05, (
                name,
                text,
            )
            assert source == self.live or not is_listed or "chosen" in text, (name, text)
        for source, _, second in WORD.findall(text):
            assert self.trims[source].start <= int(second) < self.trims[source].stop, (name, text)

    def what_was_removed_stays_removed(self, name, text):
        words = {
            word for found in WORD.findall(text) for word in ("".join(found), "".join(found[:2]))
        }
        assert self.removed.isdisjoint({*words, *OWN.findall(text)}), (name, text)
        assert "chosen" in self.made or "chosen" not in text, name

    def search_finds_only_what_is_served(self, text):
        for word in (f"{self.live}sub2", f"{self.live}said9", *list(self.made)[-1:]):
            found = self.service.flask.get(f"/api/videos?search={word}", headers=AUTH).json[
                "videos"
            ]
            assert word in text or not found

    def what_a_person_made_is_there(self, listed):
        for word, (track, time) in self.made.items():
            is_shown = self.window.start <= time < self.window.stop
            if track == "poster":
                assert ("chosen" in listed.get("poster.jpg", "")) == is_shown
            elif is_shown:
                at = time - self.window.start
                assert re.search(rf"00:00:{at:06.3f} --> \S+\n{word}", listed[track]), (
                    word,
                    at,
                    listed[track],
                )
            elif track != "chapters.vtt":  # A chapter that began before the trim goes on into it.
                assert word not in listed.get(track, "")

    @invariant()
    def edited_chapters_leave_the_downloads(self):
        video = videos.load(self.id)
        for output in (o for o in video.outputs.values() if o.source in self.rechaptered):
            is_done = output.state is State.FINISHED and video.is_live(output)
            if is_done or output.id in video.retired:
                assert not any(file.has_chapters for file in output.files)

    @invariant()
    def redis_agrees_with_the_record(self):
        video = videos.load(self.id)
        assert not hashes.mend_indexes(self.id)
        assert redis().zcard(keys.LEASES) == sum(bool(slot.token) for slot in video.slots.values())
        assert bool(video.error) or video.state is not State.FAILED
        assert video.state.settled or video.has_work
        assert not video.admitted or video.slots, "whatever can go on has a step out"

    def teardown(self):
        """From wherever it is, everything can be finished, and then all that is stored is counted."""
        if not self.id:
            return
        for _ in range(3):
            self.give_up_on_workers()
            self.call("POST", "/retry")
            self.work(999)
        self.the_promises_hold()
        self.a_month_passes()
        view, (video, commit) = self.call("GET"), videos.load_with_commit(self.id)
        assert (view["state"], video.is_at_rest) == ("finished", True)
        assert not view["revision"] or view["revision"]["error"]["code"] == "all_skipped"
        assert garbage.collect(video, commit)
        assert cache.keys_of(self.id) == set()
        kept = storage().sizes(layout.media(video))
        counted = sum(
            size for key, size in kept.items() if not key.endswith(("p.mp4", "d0.mp4", "av1.mp4"))
        )
        sources = sum(source.size for source in video.sources.values())
        assert view["stored_bytes"] == counted + sources, kept
        assert float(redis().hget(keys.TOTALS, "stored_bytes")) == view["stored_bytes"]


@pytest.mark.parametrize("lives", [10, long(LIVES)])
def test_the_promises_hold_in_any_order_of_events(tmp_path, lives):
    def answer(exchange):
        exchange.reply(200, exchange.path[1:].encode() if exchange.command == "GET" else b"")

    slow = {"backoff_seconds": 10**4, "max_backoff_seconds": 10**4, "max_attempts": 2}
    with (
        simulation.without_encoders(),
        http_server(answer) as site,
        Inline(
            tmp_path,
            allow_hosts="127.0.0.1",
            log_level="error",
            rate_limit="1000000/second",
            **slow,
        ) as service,
    ):
        chosen = settings(max_examples=lives, stateful_step_count=25, phases=[Phase.generate])
        run_state_machine_as_test(lambda: Life(service, site), settings=chosen)
