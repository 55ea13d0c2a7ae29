"""Make a short GIF in a single step, because its palette is computed from all its frames."""

from PIL import Image

from jobs.pictures import poster
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.base.words import counted
from reelq.media import ffmpeg
from reelq.media.check.thumbnails import liveliness
from reelq.media.encode import gif
from reelq.storage import storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Check


@step
def run(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    target = job.out / plan.file_name
    with storage().readable(plan.input) as location:
        ffmpeg.run(gif.command(plan, location, job.scratch, target))
    with Image.open(target) as image:
        frames = getattr(image, "n_frames", 1)
        candidates = []
        for number in range(0, frames, max(1, frames // 4)):
            image.seek(number)
            candidates.append(image.convert("RGB"))
    detail = f"{counted(frames, 'frame')} of {plan.frames} planned"
    if frames != plan.frames:
        raise Crash("check_failed", f"The GIF has {detail}.")
    return StepResult(
        files=[job.file(target.name, "media"), poster(job, max(candidates, key=liveliness))],
        checks=[Check(profile=plan.profile.name, name="frames", ok=True, detail=detail)],
        work=plan.seconds,
    )
