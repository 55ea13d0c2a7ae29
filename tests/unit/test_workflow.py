"""The order of steps, and what each output's fate means for its video."""

import subprocess
import sys

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from reelq.base.errors import BadInput, RemoteOutage
from reelq.workflow import attempts, changes, events
from reelq.workflow.output import File
from reelq.workflow.scheduling import advance
from reelq.workflow.task import Kind, State
from reelq.workflow.version import Source
from tests.harness.service import ROOT
from tests.harness.workflow import POLICY, PROFILES, Workflows, new_video, profiles_for, result_of


def test_the_workflows_hold_in_any_order_of_events():
    run_state_machine_as_test(
        Workflows, settings=settings(max_examples=300, stateful_step_count=30)
    )


class Run:
    """One worker that takes whatever is due, in order."""

    def __init__(self, *profiles, **options):
        self.video, self.steps, self.told = new_video(profiles, **options), [], []

    def change(self, decide):
        before = self.video
        self.video = advance(decide(before.but(lock_version=before.lock_version + 1)), 1, 0)
        self.told += events.announcements(before, self.video)

    def work(self, faults=None):
        while True:
            if self.video.has_work and not self.video.admitted:
                self.change(attempts.admit)
            if not (due := [slot for slot in self.video.slots.values() if slot.due <= 0]):
                return self
            self.run(due[0], (faults or {}).get(due[0].step.name))

    def run(self, slot, fault):
        name = slot.step.name
        self.steps.append(name)
        self.change(
            lambda v: attempts.claim(v, name, slot.dispatch_id, token="t", worker="w", now=0)
        )
        if fault:
            self.change(lambda v: attempts.fail(v, name, "t", fault, POLICY, 0))
        else:
            self.change(lambda v: attempts.complete(v, name, "t", result_of(v, slot.step), 0))


def test_steps_run_in_the_documented_order():
    run = Run("web", by_url=True, delivers=True).work()
    assert [name.removeprefix("web-") for name in run.steps] == [
        *("fetch-0", "prepare-0", "chunk-0", "sound-0", "chunk-1"),
        *("verify-0", "compare-0", "assemble-0", "pictures-0", "deliver-0"),
    ]
    assert run.told == ["playable", "finished"]


def test_a_remote_that_is_away_holds_up_no_other_output():
    video = Run("remote", "web").work({"remote-submit-0": RemoteOutage("away", "Away.")}).video
    assert (video.outputs["web"].state, video.playable) == (State.FINISHED, True)
    assert (video.state, video.error.code) == (State.PENDING, "away")


def test_a_video_is_as_long_as_what_plays_and_not_as_its_gif():
    assert [Run(*names).work().video.duration for names in (("gif", "web"), ("gif", "audio"))] == [
        9,
        9,
    ]
    assert Run("gif").work().video.duration < 7


def test_a_required_output_fails_its_video_once_the_others_are_done():
    run = Run("audio", "web", delivers=True).work(
        {"audio-prepare-0": BadInput("no_sound", "None.")}
    )
    assert (run.video.state, run.video.error.code) == (State.FAILED, "no_sound")
    assert (run.video.outputs["web"].checked, "deliver-0" in run.steps) == (True, False)
    assert not changes.may_expire(run.video)


def test_an_optional_output_runs_after_the_video_is_finished():
    run = Run("web", "extra").work({"extra-sound-0": BadInput("x", "X.")})
    assert run.told == ["playable", "finished", "updated"]
    assert (run.video.state, run.video.outputs["extra"].state) == (State.FINISHED, State.FAILED)


def test_a_poster_that_cannot_be_made_is_a_warning():
    video = Run("web").work({"web-pictures-0": BadInput("x", "No frame.")}).video
    assert (video.state, video.warnings) == (
        State.FINISHED,
        ["The pictures could not be made: No frame."],
    )


def test_a_replaced_output_is_kept_for_its_viewers_and_then_let_go():
    run = Run("web").work()
    run.change(lambda video: changes.remake(video, PROFILES["web"]))
    video = run.work().video
    assert run.told == ["playable", "finished", "updated"]
    assert "web" in changes.release_leftovers(video, 3600).output_keys
    assert changes.release_leftovers(video, 4000).output_keys == {video.outputs["web"].key}


@pytest.mark.parametrize(
    ("profile", "source", "kept"),
    [("web", None, 1), ("clip", None, 0), ("web", Source(key="another", size=1), 0)],
    ids=["same", "clipped", "replaced"],
)
def test_automatic_captions_stay_only_with_what_they_were_made_for(profile, source, kept):
    run = Run("spoken").work()
    assert (len(run.video.captions), run.told.count("captioned")) == (1, 1)
    run.change(lambda video: changes.revise(video, profiles_for([profile]), source))
    assert (list(run.work().video.outputs), len(run.video.captions)) == ([profile], kept)


def test_automatic_captions_go_when_only_a_clip_is_left():
    video = Run("spoken", "clip", "audio").work().video
    assert changes.drop_output(video, "clip").captions == video.captions != {}
    assert changes.drop_output(video, "spoken").captions == {}


def test_a_persons_captions_outlast_another_clip_with_a_warning():
    run, track = Run("audio").work(), File(name="", path="a", size=1, role="captions")
    run.change(lambda video: changes.revise(captioning.add(video, track), profiles_for(["clip"])))
    [warning] = run.work().video.warnings
    assert (len(run.video.captions), "Check that they still fit" in warning) == (1, True)


def test_an_own_steps_automatic_captions_are_announced():
    before = Run("audio").work().video
    track = File(name="a.vtt", path="a", size=1, role="captions", language="en", automatic=True)
    after = before.with_workflow(before.outputs["audio"].but(files={track.name: track}))
    assert events.announcements(before, after) == ["captioned"]


def test_only_steps_that_wait_on_another_server_are_transfers():
    def first_step(video):
        [slot] = advance(attempts.admit(video), 1, 0).slots.values()
        return slot.step.kind, slot.step.transfer

    by_url = new_video(["web"], by_url=True)
    assert first_step(by_url) == (Kind.FETCH, True)
    assert first_step(by_url.but(source=by_url.source.but(url=None))) == (Kind.FETCH, False)


def test_mypy_checks_the_fields_given_to_but(tmp_path):
    lines = ["from reelq.workflow.output import Error", "error = Error(code='', message='')"]
    calls = ["error.but(code='x')", "error.but(cod='x')", "error.but(code=1)"]
    (tmp_path / "use.py").write_text("\n".join([*lines, *calls]))
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [(line.split(":")[1], line.split()[-1]) for line in said if ": error:" in line] == [
        ("4", "[call-arg]"),
        ("5", "[arg-type]"),
    ]
