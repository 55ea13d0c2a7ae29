"""The order of steps, and what each output's fate means for its video."""

import functools
import itertools
import subprocess
import sys

from reelq.base.errors import BadInput, RemoteOutage
from reelq.workflow import attempts, changes, events, revisions, tracks
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Recipe, RemoteJob
from reelq.workflow.scheduling import advance
from reelq.workflow.task import CheckFailed, Kind, RetryPolicy, Span, State
from reelq.workflow.tracks import Track
from reelq.workflow.version import Source
from reelq.workflow.video import Destination
from tests.harness import plans
from tests.harness.service import ROOT

PROFILES = {
    name: plans.profile(name) for name in ("web", "audio", "gif", "remote", "on_demand")
} | {
    "extra": plans.profile("audio", name="extra", optional=True),
    "stepped": plans.profile("audio", name="stepped").but(steps=("own:a", "own:b")),
}
DELIVERED = {"destinations": (Destination(url="u"),)}


class Run:
    """Two workers that take whatever is due, in order."""

    def __init__(self, *names, **details):
        self.video, self.steps, self.told = (
            plans.video(*map(PROFILES.get, names), **details),
            [],
            [],
        )
        self.most_at_once = {}

    def change(self, decide):
        before = self.video
        self.video = advance(decide(before.but(lock_version=before.lock_version + 1)), 2, 0)
        self.told += events.announcements(before, self.video)
        return self

    def work(self, faults=None):
        while True:
            if self.video.has_work and not self.video.admitted:
                self.change(attempts.admit)
            if not (due := [slot for slot in self.video.slots.values() if slot.due <= 0]):
                return self
            self.steps.append(label := self.video.label_of(due[0].step))
            self.most_at_once[label] = len(due)
            self.run(due[0], (faults or {}).get(label))

    def run(self, slot, fault):
        name, result = slot.step.name, self.result_of(slot.step)
        self.change(
            lambda v: attempts.claim(v, name, slot.dispatch_id, token="t", worker="w", now=0)
        )
        if fault:
            self.change(lambda v: attempts.fail(v, name, "t", fault, RetryPolicy(), 0))
        else:
            self.change(lambda v: attempts.complete(v, name, "t", result, 0))

    def result_of(self, step):
        if step.kind is Kind.PREPARE:
            profile = PROFILES[self.video.outputs[step.workflow].name]
            plan = plans.plan(profile, seconds=9, size=(320, 180))
            return StepResult(plan=plan, seconds=plan.seconds)
        if step.kind is Kind.SUBMIT:
            return StepResult(remote_job=RemoteJob(pass_through="p", asked_at=0, id=1))
        return StepResult(source_key="source" if step.kind is Kind.FETCH else None)


def test_steps_run_in_the_documented_order():
    run = Run("web", source=Source(url="u"), **DELIVERED).work()
    assert [name.removeprefix("web-") for name in run.steps] == [
        *("fetch-0", "prepare-0", "chunk-0", "sound-0", "chunk-1"),
        *("verify-0", "compare-0", "assemble-0", "pictures-0", "deliver-0"),
    ]
    assert run.told == ["playable", "finished"]


def test_own_steps_run_one_at_a_time():
    run = Run("stepped").work()
    assert [run.most_at_once[f"stepped-{step}-0"] for step in ("verify", "custom")] == [2, 1]


def test_on_demand_only_the_opening_is_made_and_the_source_is_kept_until_the_rest_is():
    run = Run("on_demand").work()
    assert (run.video.state, "on_demand-chunk-1" in run.steps) == (State.FINISHED, False)
    assert not changes.may_lose_source(run.video)
    assert changes.may_lose_source(run.change(changes.make_whole).work().video)
    assert [run.steps.count(f"on_demand-chunk-{n}") for n in (0, 1)] == [1, 1]


def test_a_remote_that_is_away_holds_up_no_other_output():
    video = Run("remote", "web").work({"remote-submit-0": RemoteOutage("away", "Away.")}).video
    assert (video.output("web").state, video.playable) == (State.FINISHED, True)
    assert (video.state, video.error.code) == (State.PENDING, "away")


def test_a_remote_job_is_cancelled_with_its_output():
    run = Run("remote").work({"remote-collect-0": RemoteOutage("away", "Away.")})
    assert [job.id for job in run.change(changes.cancel).video.unwanted_jobs] == [1]


def test_a_video_is_as_long_as_what_plays_and_not_as_its_gif():
    chosen = ("gif", "web"), ("gif", "audio"), ("gif",)
    assert [round(Run(*names).work().video.main_output.seconds) for names in chosen] == [9, 9, 6]


def test_a_required_output_fails_its_video_once_the_others_are_done():
    run = Run("audio", "web", **DELIVERED).work({"audio-prepare-0": BadInput("no_sound", "None.")})
    assert (run.video.state, run.video.error.code) == (State.FAILED, "no_sound")
    assert (run.video.output("web").checked, "deliver-0" in run.steps) == (True, False)
    assert not changes.may_expire(run.video)


def test_a_failed_check_has_its_chunk_made_again_once():
    run = Run("web").work({"web-verify-0": CheckFailed("No.", "frames", [Span(Kind.CHUNK, 1)])})
    assert [run.steps.count(f"web-chunk-{n}") for n in (0, 1)] == [1, 2]
    assert (run.video.state, [check.ok for check in run.video.main_output.checks]) == (
        State.FAILED,
        [False],
    )


def test_an_optional_output_runs_after_the_video_is_finished():
    run = Run("web", "extra").work({"extra-verify-0": BadInput("x", "X.")})
    assert (run.video.state, run.video.output("extra").state) == (State.FINISHED, State.FAILED)
    assert run.told == ["playable", "finished", "updated"]


def test_a_poster_that_cannot_be_made_is_a_warning():
    video = Run("web").work({"web-pictures-0": BadInput("x", "No frame.")}).video
    assert video.state is State.FINISHED
    assert video.main_output.warnings == ("The pictures could not be made: No frame.",)


def test_a_replaced_output_is_kept_for_its_viewers_and_then_let_go():
    run = Run("web").work()
    old = run.video.main_output.id
    run.change(lambda video: revisions.repair(video, ["web"])).work()
    assert run.told == ["playable", "finished", "updated"]
    assert old in run.change(lambda video: changes.release_leftovers(video, 3600)).video.outputs
    assert old not in run.change(lambda video: changes.release_leftovers(video, 4000)).video.outputs


def test_new_profiles_reuse_the_outputs_whose_inputs_are_unchanged():
    run, recipes = (
        Run("web", "gif").work(),
        [Recipe.of(PROFILES[name]) for name in ("audio", "web")],
    )
    run.steps.clear()
    run.change(lambda video: revisions.revise(video, recipes=recipes)).work()
    assert {label.split("-")[0] for label in run.steps} == {"audio"}
    assert list(run.video.live.outputs) == ["audio", "web"]


def test_a_video_waits_for_its_revision_once_it_has_nothing_else_to_show():
    run = Run("web", "audio").work({"web-prepare-0": BadInput("x", "X.")})
    run.change(lambda video: revisions.revise(video, recipes=[Recipe.of(PROFILES["gif"])]))
    assert run.change(lambda video: revisions.drop(video, "audio")).video.state is State.PENDING


def test_only_steps_that_wait_on_another_server_are_transfers():
    def first_step(source):
        [slot] = advance(attempts.admit(plans.video(source=source)), 1, 0).slots.values()
        return slot.step.kind, slot.step.transfer

    assert (first_step(Source(url="u")), first_step(Source())) == (
        (Kind.FETCH, True),
        (Kind.FETCH, False),
    )


def test_mypy_checks_the_fields_given_to_but(tmp_path):
    lines = ["from reelq.workflow.task import Error", "error = Error(code='', message='')"]
    calls = ["error.but(code='x')", "error.but(cod='x')", "error.but(code=1)"]
    (tmp_path / "use.py").write_text("\n".join([*lines, *calls]))
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [(line.split(":")[1], line.split()[-1]) for line in said if ": error:" in line] == [
        ("4", "[call-arg]"),
        ("5", "[arg-type]"),
    ]


def test_a_sources_subtitles_keep_their_order_whichever_step_ends_first():
    made = [
        Track(
            name=f"{n}.vtt", role="captions", origin="source", source="s", made_as=f"subtitles-{n}"
        )
        for n in (1, 2, 10)
    ]
    for order in itertools.permutations(made):
        assert list(functools.reduce(tracks.with_made, order, ())) == made
