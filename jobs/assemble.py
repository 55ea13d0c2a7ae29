"""Join the top rung and the sound into the file that people download."""

from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.media import container
from reelq.packaging import projection
from reelq.packaging.presentation import Track
from reelq.workflow.output import Check
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, presentation = job.presentation.plan, job.presentation
    target, tracks = job.out / plan.file_name, (*presentation.rungs[:1], *presentation.sounds)
    container.join(plan, [_gather(job, track) for track in tracks], target)
    frames, sounds = container.contents(target)
    detail = f"{target.name} has {frames} frames and {sounds} sound track(s)"
    if (frames, sounds) != (plan.frames, len(plan.sounds)):
        raise Crash("check_failed", f"The output failed its file check: {detail}.")
    return StepResult(
        files=[job.file(target.name, "media")],
        checks=[Check(profile=plan.profile.name, name="file", ok=True, detail=detail)],
    )


def _gather(job: Attempt, track: Track) -> Path:
    joined = job.scratch / f"{track.name}.mp4"
    init, picture = job.read(track.init_path), job.plan.picture
    if picture and picture.projection and track.name == job.plan.rungs[0].name:
        init = projection.marked(init, picture.projection)
    with joined.open("wb") as file:
        file.write(init)
        file.writelines(job.read(ref.path) for ref in track.segments)
    return joined
