"""A state machine over one video: any order of claims, faults, failed checks and requests."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from reelq.base.errors import BadInput, Conflict, Crash, NotFound, Outage, Stale
from reelq.workflow import attempts, changes
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import File, Output, RemoteJob, Speech
from reelq.workflow.scheduling import advance
from reelq.workflow.task import CheckFailed, Kind, RetryPolicy, Span, State
from reelq.workflow.version import Need, Source
from reelq.workflow.video import Destination, Video, Webhook
from tests.harness import plans

POLICY = RetryPolicy(max_attempts=2, max_outage_attempts=3)
PROFILES = {
    "web": plans.profile("web"),
    "both": plans.profile("efficient", name="both"),
    "both-av1": plans.profile("efficient", name="both").av1_ladder,
    "spoken": plans.profile("audio", name="spoken", captions="auto"),
    "spoken-captions": plans.profile("audio", name="spoken").transcription("auto"),
    "audio": plans.profile("audio"),
    "gif": plans.profile("gif"),
    "remote": plans.profile("remote"),
    "extra": plans.profile("audio", name="extra", optional=True),
    "stepped": plans.profile("audio", name="stepped").but(steps=("own:a", "own:b")),
}
EVERY_PROFILE = PROFILES | {"clip": plans.profile("audio", name="clip", clip_start=2)}
picks = st.integers(0, 5)
names = st.sampled_from(list(PROFILES))
choices = names.filter(lambda name: not PROFILES[name].joins)


def profiles_for(chosen):
    asked = (EVERY_PROFILE[name] for name in chosen)
    return [each for one in asked for each in (one, *one.companions)]


def new_video(chosen, *, by_url=False, delivers=False):
    return Video(
        id="0" * 20,
        play_key="k",
        created_at=0,
        source=Source(url="u") if by_url else Source(key="source", size=1),
        outputs={p.name: Output.of(p, Need.REQUIRED) for p in profiles_for(chosen)},
        webhooks=(Webhook(url="u"),),
        destinations=(Destination(url="u"),) if delivers else (),
    )


def result_of(video, step):
    """What the step's job would hand back."""
    if step.kind is Kind.FETCH:
        return StepResult(source=video.source_of("").but(key="source", size=1))
    if step.kind is Kind.PREPARE:
        plan = plans.plan(EVERY_PROFILE[step.profile].but(remote=False), seconds=9, size=(320, 180))
        return StepResult(plan=plan, seconds=plan.seconds)
    if step.kind in (Kind.LISTEN, Kind.TRANSCRIBE):
        heard = {step.index: "folder"} if step.kind is Kind.TRANSCRIBE else {}
        return StepResult(speech=Speech(language="en", folder="parts", parts=2, heard=heard))
    if step.kind is Kind.CAPTION:
        assert len(video.in_work(step.profile).speech.heard) == 2
        assert step.profile not in video.remakes, (
            "it is never shown on a video that is being replaced"
        )
        path = f"{video.in_work(step.profile).key}/captions.vtt"
        track = File(name="", path=path, size=1, role="captions", language="en", automatic=True)
        return StepResult(captions=[track])
    if step.kind is Kind.SUBMIT:
        return StepResult(
            remote_job=RemoteJob(pass_through=str(video.lock_version), asked_at=0, id=1)
        )
    if step.kind in (Kind.ASSEMBLE, Kind.GIF, Kind.COLLECT):
        path = f"{video.in_work(step.profile).key}/file"
        return StepResult(
            files=[File(name=step.profile, path=path, size=1, role="media", profile=step.profile)]
        )
    return StepResult()


def steps_needed(output):
    """Stated here apart from the product's own table."""
    if output.remote:
        return {(Kind.SUBMIT, 0), (Kind.COLLECT, 0)}
    if output.format == "gif":
        return {(Kind.PREPARE, 0), (Kind.GIF, 0)}
    if output.transcribes:
        return {(Kind.LISTEN, 0), (Kind.TRANSCRIBE, 0), (Kind.TRANSCRIBE, 1), (Kind.CAPTION, 0)}
    if output.joins:
        chunks = {(Kind.CHUNK, n) for n in range(output.outline.chunks)}
        return {(Kind.PREPARE, 0), *chunks, (Kind.VERIFY, 0)}
    counts = {
        Kind.CHUNK: output.outline.chunks,
        Kind.SOUND: 1,
        Kind.CUSTOM: output.outline.own_steps,
    }
    once = (Kind.PREPARE, Kind.VERIFY, Kind.ASSEMBLE)
    return {(kind, 0) for kind in once} | {
        (kind, n) for kind, count in counts.items() for n in range(count)
    }


class Workflows(RuleBasedStateMachine):
    """It keeps the record itself. A subclass may keep it in Redis, through `create` and `commit`."""

    video = None

    @initialize(
        first=st.sampled_from(["web", "both", "spoken", "audio", "gif", "remote"]),
        others=st.sets(choices, max_size=2),
        by_url=st.booleans(),
        delivers=st.booleans(),
    )
    def begin(self, first, others, by_url, delivers):
        self.created = [first, *sorted(others - {first})]
        self.video = self.seen = self.create(
            new_video(self.created, by_url=by_url, delivers=delivers)
        )
        self.jobs, self.attempts, self.now = [], [], 0
        self.done = {}  # For each output's key, the steps whose results stand.
        self.admit()

    def create(self, video):
        return video

    def commit(self, decide):
        self.now += 1
        numbered = self.video.but(lock_version=self.video.lock_version + 1)
        return advance(decide(numbered, self.now), 2, self.now)

    def change(self, decide):
        try:
            self.video = self.commit(decide)
        except (Stale, Conflict, NotFound):
            return False
        for name, slot in self.video.slots.items():
            if (name, slot.dispatch_id) not in self.jobs:
                self.jobs.append((name, slot.dispatch_id))
        self.check_change()
        return True

    def admit(self):
        self.change(lambda video, _: attempts.admit(video))

    def claim(self, name, dispatch_id):
        token = f"t{len(self.attempts)}"
        if self.change(
            lambda v, now: attempts.claim(v, name, dispatch_id, token=token, worker="w", now=now)
        ):
            self.attempts.append((self.video.slots[name].step, token))

    def some_attempt(self, pick):
        return self.attempts[-1 - pick % len(self.attempts)]

    def finish(self, step, token):
        slot = self.video.slots.get(step.name)
        if slot and slot.token == token:
            key = step.profile and self.video.in_work(step.profile).key
            done = self.done.setdefault(key, Counter())
            done[step.kind, step.index] += 1
            assert step.kind is not Kind.CHUNK or done[step.kind, step.index] == 1, (
                "a chunk is made once"
            )
            assert step.kind is not Kind.VERIFY or self.is_encoded(step.profile), (
                "checks come after the encode"
            )
        result = result_of(self.video, step) if slot else StepResult()
        is_done = self.change(lambda v, now: attempts.complete(v, step.name, token, result, now))
        assert is_done == bool(slot and slot.token == token), (
            "only the attempt that holds a step publishes"
        )
        self.admit()

    def is_encoded(self, name):
        output = self.video.in_work(name)
        wanted = {step for step in steps_needed(output) if step[0] in (Kind.CHUNK, Kind.SOUND)}
        return wanted <= self.done[output.key].keys()

    @precondition(lambda self: self.jobs)
    @rule(pick=picks)
    def deliver_any_job_ever_sent(self, pick):
        self.claim(*self.jobs[-1 - pick % len(self.jobs)])

    @precondition(lambda self: self.attempts)
    @rule(pick=picks)
    def complete(self, pick):
        self.finish(*self.some_attempt(pick))

    @rule(
        count=st.integers(1, 12),
        until=st.sampled_from([None, Kind.VERIFY, Kind.PICTURES, Kind.DELIVER]),
    )
    def work(self, count, until=None):
        """Steps go well for a while, or up to one of this kind, which is left running."""
        for _ in range(count):
            for name, slot in list(self.video.slots.items())[:1]:
                self.claim(name, slot.dispatch_id)
                if slot.step.kind is until:
                    return
                self.finish(slot.step, self.video.slots[name].token)

    @precondition(lambda self: self.attempts)
    @rule(pick=picks, fault=st.sampled_from([Crash, Outage, BadInput]))
    def fail(self, pick, fault):
        step, token = self.some_attempt(pick)
        others = {
            name: output
            for name, output in self.video.outputs.items()
            if step.profile not in (name, output.joins)
        }
        self.change(
            lambda v, now: attempts.fail(v, step.name, token, fault("x", "X."), POLICY, now)
        )
        for name, was in others.items():
            assert self.video.outputs[name].state.stopped == was.state.stopped, (
                "an output fails alone"
            )

    @precondition(
        lambda self: any(s.token and s.step.kind is Kind.VERIFY for s in self.video.slots.values())
    )
    @rule(kind=st.sampled_from([Kind.SOUND, Kind.CHUNK, Kind.PREPARE]))
    def fail_a_check(self, kind):
        slot = next(s for s in self.video.slots.values() if s.token and s.step.kind is Kind.VERIFY)
        output = self.video.in_work(slot.step.profile)
        kind = Kind.SOUND if kind is Kind.CHUNK and not output.outline.chunks else kind
        kind = Kind.CHUNK if kind is Kind.SOUND and output.joins else kind
        was_redone, fault = (
            f"{output.name}-{kind}-0" in output.redone,
            CheckFailed("X.", "frames", [Span(kind)]),
        )
        if not was_redone:
            done = self.done[output.key]
            for step in list(done):
                if kind is Kind.PREPARE or step in ((kind, 0), (Kind.ASSEMBLE, 0)):
                    del done[step]
        self.change(lambda v, now: attempts.fail(v, slot.step.name, slot.token, fault, POLICY, now))
        [after] = [each for each in self.video.every_output if each.key == output.key]
        assert (after.state is State.FAILED) == was_redone, (
            "a check fails an output the second time"
        )
        assert any(not check.ok for check in after.checks) or not was_redone

    @precondition(lambda self: self.attempts)
    @rule(pick=picks)
    def hand_back(self, pick):
        (step, token), attempts = self.some_attempt(pick), self.video.tally.attempts
        self.change(lambda v, now: attempts.hand_back(v, step.name, token, now))
        assert self.video.tally.attempts == attempts

    @precondition(
        lambda self: any(s.token and s.step.kind is Kind.COLLECT for s in self.video.slots.values())
    )
    @rule(where=st.sampled_from(["remote", "local"]))
    def start_over(self, where):
        slot = self.video.slots["remote-collect-0"]
        job = self.video.in_work("remote").remote_job
        self.change(
            lambda v, now: attempts.complete(
                v, slot.step.name, slot.token, StepResult(start_over=where), now
            )
        )
        assert job in self.video.leftovers.remote_jobs

    @rule(name=st.none() | names)
    def cancel(self, name):
        if self.change(lambda video, _: changes.cancel(video, name)) and name is None:
            assert self.video.state.settled
            assert not self.video.slots

    @rule(name=st.none() | names)
    def retry(self, name):
        self.change(lambda video, _: changes.retry(video, name))
        self.admit()

    @rule(name=choices)
    def add(self, name):
        self.change(lambda video, _: changes.add_outputs(video, profiles_for([name])))
        self.admit()

    @rule(name=names)
    def remake(self, name):
        if PROFILES[name].transcribes:  # It has no file that could need a repair.
            return
        state = self.video.state
        self.change(lambda video, _: changes.remake(video, PROFILES[name]))
        assert self.video.state is state
        self.admit()

    @rule(
        chosen=st.lists(choices, min_size=1, max_size=2, unique=True),
        by_url=st.none() | st.booleans(),
    )
    def revise(self, chosen, by_url):
        if chosen == ["extra"]:
            return
        source = {None: None, True: Source(url="new"), False: Source(key="new", size=2)}[by_url]
        was = self.video.state
        self.change(lambda video, _: changes.revise(video, profiles_for(chosen), source))
        assert was is not State.FINISHED or self.video.state is was
        self.admit()

    @rule(name=names)
    def drop(self, name):
        self.change(lambda video, _: changes.drop_output(video, name))
        self.admit()

    def check_change(self):
        before, video = self.seen, self.video
        self.seen = video
        assert video.lock_version > before.lock_version
        had_good_output = any(old.checked for old in before.outputs.values())
        if had_good_output and before.source.size != video.source.size:
            keys = {output.key for output in video.outputs.values()}
            assert keys.isdisjoint(old.key for old in before.outputs.values()), "all change at once"
        for name, old in before.outputs.items():
            if old.checked and (new := video.outputs.get(name)):
                assert new.checked or new.need is Need.OPTIONAL, (
                    "what has been published stays so, until a checked remake takes over"
                )
                assert new.files == old.files or (
                    new.key != old.key and old.key in video.leftovers.retired
                )
        if before.state is State.FINISHED:
            assert not video.state.stopped, "later work never fails or cancels a finished video"

    @invariant()
    def holds(self):
        video = self.video
        for output in video.outputs.values():
            if output.checked:
                assert steps_needed(output) <= self.done[output.key].keys()
            assert output.checked or output.state is not State.FINISHED
            assert output.checked or not output.published
            if output.joins and (output.checked or video.slots_of(output)):
                assert video.host_of(output).checked, "its host comes first"
            assert bool(output.error) or output.state is not State.FAILED
        required = [o for o in video.outputs.values() if o.need is Need.REQUIRED]
        if video.state is State.FINISHED:
            assert all(output.checked for output in required)
            assert (
                not video.destinations
                or (Kind.DELIVER, 0) in self.done.get("", ())
                or not any(o.is_decisive for o in required)
            )
        if video.state.stopped:
            assert any(each.state is video.state for each in (video.own, *required))
        assert bool(video.error) or video.state is not State.FAILED
        assert video.state.settled or video.has_work
        assert video.has_work == bool(video.slots), "whatever can go on has a step out"
        assert sum(slot.step.kind is Kind.CUSTOM for slot in video.slots.values()) <= 1

    def teardown(self):
        """From wherever it is, everything can still be finished."""
        if self.video:
            for _ in ("its revision", "the rest"):
                self.retry(None)
                self.work(120)
            self.holds()
            assert {w.state for w in (self.video, *self.video.workflows)} == {State.FINISHED}
            assert (self.video.remakes, self.video.revision) == ({}, None)
