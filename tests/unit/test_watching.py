"""Viewers pull segments forward in any order, and still each is made exactly once."""

from collections import Counter
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from reelq.base.errors import BadInput, Conflict, Crash, Stale
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow import attempts, changes
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Output
from reelq.workflow.scheduling import advance
from reelq.workflow.task import Kind, Span, State
from reelq.workflow.version import Need
from tests.harness import plans
from tests.harness.workflow import POLICY, new_video

PLAN = plans.plan(plans.profile("web"), seconds=100)
LENGTHS = {(Kind.CHUNK, n): len(chunk.cuts) for n, chunk in enumerate(PLAN.chunks)} | {
    (Kind.SOUND, n): len(SoundGrid(PLAN, part).segments) for n, part in enumerate(PLAN.sound_parts)
}
SEGMENTS = [(*part, n) for part, length in LENGTHS.items() for n in range(length)]
segments = st.sampled_from(SEGMENTS)
viewers = st.sampled_from("ab")
picks = st.integers(0, 5)


def span_of(segment):
    kind, index, first = segment
    return Span(kind, index, first, first + 1 if first + 1 < LENGTHS[kind, index] else None)


def segments_of(step):
    parts = [(step.kind, index) for index in range(step.index, step.index + step.count)]
    return [
        (*part, n)
        for part in parts
        if part in LENGTHS
        for n in range(step.first, step.end or LENGTHS[part])
    ]


class Watched:
    """One output, made as far as its opening."""

    def start(self, *, on_demand):
        output = Output.of(PLAN.profile.but(on_demand=on_demand), Need.REQUIRED)
        self.video, self.made = new_video([]).but(outputs={"web": output}), Counter()
        self.change(lambda video: video)
        while not self.output.streams:
            self.run(next(iter(self.video.slots)))
        return self

    @property
    def output(self):
        return self.video.outputs["web"]

    def change(self, decide):
        with suppress(Stale, Conflict):
            video = advance(decide(self.video.but(lock_version=self.video.lock_version + 1)), 2, 0)
            is_waiting = video.has_work and not video.admitted
            self.video = advance(attempts.admit(video), 2, 0) if is_waiting else video

    def claim(self, name):
        dispatch_id = self.video.slots[name].dispatch_id
        self.change(lambda v: attempts.claim(v, name, dispatch_id, token="t", worker="w", now=0))

    def run(self, name):
        self.claim(name)
        step = self.video.slots[name].step
        assert step.kind is not Kind.ASSEMBLE or self.made.keys() == set(SEGMENTS)
        self.made.update(segments_of(step))
        result = StepResult(plan=PLAN) if step.kind is Kind.PREPARE else StepResult()
        self.change(lambda video: attempts.complete(video, name, "t", result, 0))

    def run_all(self):
        while self.video.slots:
            self.run(next(iter(self.video.slots)))
        return self

    def ask_for(self, segment, viewer="a", haste=Haste.WAITED_FOR):
        self.change(lambda video: watching.ask(video, "web", viewer, span_of(segment), haste))


class Viewers(Watched, RuleBasedStateMachine):
    video = None

    @initialize(on_demand=st.booleans())
    def begin(self, on_demand):
        self.start(on_demand=on_demand)

    def some_step(self, pick):
        return list(self.video.slots)[pick % len(self.video.slots)]

    @precondition(lambda self: self.output.streams)
    @rule(segment=segments, viewer=viewers, haste=st.sampled_from([Haste.WAITED_FOR, None]))
    def ask(self, segment, viewer, haste):
        self.ask_for(segment, viewer, haste)
        wanted = (*self.output.wanted, *(slot.step for slot in self.video.slots.values()))
        assert self.made[segment] or any(s.viewer and segment in segments_of(s) for s in wanted)

    @precondition(lambda self: self.output.streams)
    @rule(at=st.integers(0, len(SEGMENTS) - 1), viewer=viewers)
    def stay_ahead(self, at, viewer):
        spans = [span_of(each) for each in SEGMENTS[at : at + 3] if each[0] is SEGMENTS[at][0]]
        self.change(lambda video: watching.stay_ahead(video, "web", viewer, spans))

    @rule(segment=segments, viewer=viewers)
    def withdraw(self, segment, viewer):
        self.change(lambda video: watching.withdraw(video, "web", viewer, span_of(segment)))

    @precondition(lambda self: self.video.slots)
    @rule(pick=picks, after=st.none() | st.integers(1, 3))
    def begin_a_step(self, pick, after):
        self.claim(name := self.some_step(pick))
        slot = self.video.slots[name]
        if after and after < len(segments_of(slot.step)):
            self.change(lambda video: watching.shorten(video, slot, slot.step.first + after))

    @precondition(lambda self: self.video.slots)
    @rule(pick=picks)
    def finish_a_step(self, pick):
        self.run(self.some_step(pick))

    @precondition(lambda self: self.video.slots)
    @rule(pick=picks, fault=st.sampled_from([Crash, BadInput]))
    def fail_a_step(self, pick, fault):
        self.claim(name := self.some_step(pick))
        self.change(lambda v: attempts.fail(v, name, "t", fault("x", "X."), POLICY, 0))

    @rule(request=st.sampled_from([changes.cancel, changes.retry, changes.make_whole]))
    def use_the_api(self, request):
        self.change(request)

    @invariant()
    def each_segment_is_made_or_in_exactly_one_step(self):
        output, out = self.output, (slot.step for slot in self.video.slots.values())
        steps = (*output.todo, *output.deferred, *output.wanted, *out)
        left = Counter(segment for step in steps for segment in segments_of(step))
        assert self.made + left == Counter(SEGMENTS)
        assert not (output.whole and left)

    def teardown(self):
        if self.video:
            for request in (changes.retry, changes.make_whole):
                self.change(request)
                self.run_all()
            assert (self.video.state, self.output.whole) == (State.FINISHED, True)
            assert self.made == Counter(SEGMENTS)


def test_each_segment_is_made_once_in_any_order_of_events():
    run_state_machine_as_test(Viewers, settings=settings(max_examples=150, stateful_step_count=25))


def test_a_viewers_step_is_handed_out_although_the_video_has_its_share_of_workers():
    watched = Watched().start(on_demand=False)
    before = set(watched.video.slots)
    watched.ask_for(last := SEGMENTS[sum(kind is Kind.CHUNK for kind, *_ in SEGMENTS) - 1])
    [new] = set(watched.video.slots) - before
    assert segments_of(watched.video.slots[new].step) == [last]


def test_on_demand_only_the_opening_is_made_and_the_source_is_kept():
    watched = Watched().start(on_demand=True).run_all()
    assert (watched.video.state, watched.output.whole) == (State.FINISHED, False)
    assert {index for _, index, _ in watched.made} == {0}
    assert not changes.may_lose_source(watched.video)


def test_an_output_that_has_been_watched_through_becomes_whole():
    watched = Watched().start(on_demand=True).run_all()
    for segment in SEGMENTS:
        watched.ask_for(segment)
        assert watched.video.state is State.FINISHED
        watched.run_all()
    assert watched.output.whole
    assert changes.may_lose_source(watched.video)
