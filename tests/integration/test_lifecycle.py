"""The lifecycle against real Redis, under any order of claims, faults and requests."""

from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from reelq.base.errors import BadInput, Conflict, Crash, Outage, Stale
from reelq.service import recovery, snapshots
from reelq.state import admission, dispatch, keys, outbox, videos
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.workflow import lifecycle
from reelq.workflow.result import StepResult
from reelq.workflow.retry import RetryPolicy
from reelq.workflow.steps import Kind, Step
from reelq.workflow.video import State, Video, Webhook
from tests.harness.service import until

ID = "0" * 20
THEN = [Step(kind=Kind.CHUNK, profile="web", count=3), Step(kind=Kind.VERIFY, profile="web")]
ALL_STEPS = {"web-prepare-0", "web-chunk-0", "web-chunk-1", "web-chunk-2", "web-verify-0"}
POLICY = RetryPolicy(max_attempts=2, max_outage_attempts=3)
picks = st.integers(0, 50)


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        redis().flushall()
        redis().sadd(dispatch.WORKERS, "a", "b")
        todo = (Step(kind=Kind.PREPARE, profile="web"),)
        video = Video(
            id=ID,
            play_key="k",
            created_at=0,
            profiles=("web",),
            todo=todo,
            webhooks=(Webhook(url="u"),),
        )
        videos.create(video, videos.first_snapshot(video, []))
        admission.admit_waiting()
        self.jobs, self.attempts, self.published, self.endings = [], [], Counter(), 0
        self.video = video

    def change(self, decide):
        with suppress(Stale, Conflict):
            return videos.change(ID, decide)
        assert videos.load(ID) == self.video
        return None

    @rule(pick=picks)
    def deliver_any_job_ever_sent(self, pick):
        (name, ticket), token = self.jobs[-1 - pick % 3 % len(self.jobs)], f"t{len(self.attempts)}"
        if self.change(
            lambda v, now: lifecycle.claim(v, name, ticket, token=token, worker="w", now=now)
        ):
            self.attempts.append((name, token))

    def some_attempt(self, pick):
        return self.attempts[-1 - pick % 3 % len(self.attempts)]

    @precondition(lambda self: self.attempts)
    @rule(pick=picks)
    def complete(self, pick):
        name, token = self.some_attempt(pick)
        result = StepResult(then=THEN if "prepare" in name else [])
        if self.change(lambda v, now: lifecycle.complete(v, name, token, result, now)):
            self.published[name] += 1

    @precondition(lambda self: self.attempts)
    @rule(pick=picks, fault=st.sampled_from([Crash, Outage, BadInput]))
    def fail_attempt(self, pick, fault):
        name, token = self.some_attempt(pick)
        self.change(
            lambda v, now: lifecycle.fail_attempt(v, name, token, fault("x", "X."), POLICY, now)
        )

    @precondition(lambda self: self.attempts)
    @rule(pick=picks)
    def hand_back(self, pick):
        if after := self.change(
            lambda v, now: lifecycle.hand_back(v, *self.some_attempt(pick), now)
        ):
            assert after.attempts == self.video.attempts

    @rule()
    def cancel(self):
        self.change(lifecycle.cancel)

    @rule()
    def retry(self):
        self.change(lambda video, _: lifecycle.retry(video))
        admission.admit_waiting()

    @rule()
    def lose_redis(self):
        snapshots.write(videos.snapshot(ID))
        redis().flushall()
        assert recovery.restore(ID)
        admission.admit_waiting()
        self.endings = 0

    @invariant()
    def holds(self):
        before, video = self.video, videos.load(ID)
        self.video = video
        self.jobs += [
            job for name, s in video.slots.items() if (job := (name, s.ticket)) not in self.jobs
        ]
        self.endings += video.state.settled and video.state is not before.state
        assert video.lock_version >= before.lock_version
        assert before.state is not State.FINISHED or video.state is State.FINISHED
        assert set(self.published.values()) <= {1}
        assert (video.state is State.FINISHED) == (self.published.keys() == ALL_STEPS)
        assert video.state.settled != bool(video.slots), "an unfinished video always has a step out"
        assert bool(video.error) or video.state is not State.FAILED
        assert [state for state in State if redis().zcard(keys.in_state(state))] == [video.state]
        assert redis().zcard(keys.LEASES) == sum(bool(slot.token) for slot in video.slots.values())
        assert all(
            slot.token or dispatch.is_on_its_way(video, slot) for slot in video.slots.values()
        )
        assert len([d for d in outbox.log_of(ID) if d.event != "playable"]) == self.endings

    def teardown(self):
        """From wherever it is, it can still be finished."""
        self.retry()
        for _ in range(10):
            self.holds()
            for name, slot in list(self.video.slots.items())[:1]:
                self.jobs.append((name, slot.ticket))
                self.deliver_any_job_ever_sent(0)
                self.holds()
                self.attempts.append((name, self.video.slots[name].token))
                self.complete(0)
        assert self.video.state is State.FINISHED


@pytest.mark.usefixtures("empty_redis")
def test_the_lifecycle_holds():
    run_state_machine_as_test(Lifecycle, settings=settings(max_examples=60, stateful_step_count=40))


def test_storage_from_a_later_release_is_refused(configure, tmp_path):
    snapshots.check_format()
    (tmp_path / "data/storage/format").write_text("2\n")
    with pytest.raises(SystemExit, match="format 2"):
        snapshots.check_format()


@pytest.mark.usefixtures("empty_redis")
def test_a_video_that_settles_while_it_is_being_saved_is_still_tidied(monkeypatch):
    video, read = Lifecycle().video, videos.snapshot
    storage().write(leftover := f"{layout.media(video)}web-chunk-0-late/file", b"")
    with monkeypatch.context() as patch:
        patch.setattr(
            videos, "snapshot", lambda _: videos.change(ID, lifecycle.cancel) and read(ID)
        )
        snapshots.save(ID)
    until(lambda: snapshots.save_changed() or leftover not in storage().keys(""), 10)
