"""Join the top rung and the sound into the file that people download."""

from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.media import container
from reelq.packaging.presentation import Track
from reelq.workflow.result import StepResult
from reelq.workflow.video import Check


@step
def run(job: Attempt) -> StepResult:
    stream = job.stream
    plan, target = stream.plan, job.out / stream.plan.file_name
    container.join(
        plan, [_gather(job, lane) for lane in (*stream.rungs[:1], *stream.sounds)], target
    )
    frames, sounds = container.contents(target)
    detail = f"{target.name} has {frames} frames and {sounds} sound track(s)"
    if (frames, sounds) != (plan.frames, len(plan.sounds)):
        raise Crash("check_failed", f"The output failed its file check: {detail}.")
    return StepResult(
        outputs=[job.output(target.name, "media")],
        checks=[Check(profile=plan.profile.name, name="file", ok=True, detail=detail)],
    )


def _gather(job: Attempt, lane: Track) -> Path:
    joined = job.scratch / f"{lane.name}.mp4"
    with joined.open("wb") as file:
        file.writelines(map(job.read, (lane.init_path, *(part.path for part in lane.parts))))
    return joined
