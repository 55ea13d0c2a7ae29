"""The step that runs a custom Python function named in a profile, and stores its files.

The function is written by whoever operates the service, and runs in a subprocess.
"""

import json
import os
import re
import sys
from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import BadInput, Crash
from reelq.library import tracks
from reelq.media import process
from reelq.media.probe import headers
from reelq.playback import stitches
from reelq.settings import settings
from reelq.storage import layout
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import File
from reelq.workflow.tracks import Track

_CAPTIONS = re.compile(r"automatic-captions\.([\w-]+)\.vtt")


@step
def run(job: Attempt) -> StepResult:
    plan, video = job.plan, job.video
    function = plan.profile.steps[job.step.index]
    assert job.source.key
    source = job.on_disk(job.source.key)
    outputs = {file.name: str(_output_on_disk(job, file)) for file in job.output.files}
    call = {
        "function": function,
        "folder": str(settings().profiles_file.parent),
        "source": str(source),
        "outputs": outputs,
        "trim": _trim(job, source),
        "results": str(job.out),
        "video_id": video.id,
        "metadata": video.metadata,
    }
    (job.scratch / "call.json").write_text(json.dumps(call))

    def report(line: bytes) -> None:
        job.work = plan.seconds * float(line)

    command = [sys.executable, "-P", "-m", "reelq.own_step", str(job.scratch / "call.json")]
    try:
        process.run(command, report, environment=os.environ, is_ffmpeg=False)
    except process.ProgramFailed as failure:
        raise Crash("own_step_failed", f"{function} failed: {failure.last_line}") from None
    if name := min(outputs.keys() & job.written(), default=None):
        raise BadInput("own_step_failed", f"{function} wrote {name}, which the video already has.")
    made = [_captions(job, named) for named in map(_CAPTIONS.fullmatch, job.written()) if named]
    files = [job.file(name, "extra") for name in job.written()]
    return StepResult(files=files, tracks=made, work=plan.seconds)


def _trim(job: Attempt, source: Path) -> tuple[float, float | None]:
    """Return the start and end of the part that the output shows, in seconds into `source`.

    If this video was clipped from a parent video, `job.output.clip` counts from the start of the
    parent. `source` may hold only an excerpt of the parent, so the excerpt's start time is
    subtracted.
    """
    clip, parent, skipped = job.output.clip, job.source.parent, 0.0
    if parent and parent.zero is not None:
        skipped = float(headers.describe(source)["format"]["start_time"]) - parent.zero
    return clip.start - skipped, None if clip.end is None else clip.end - skipped


def _captions(job: Attempt, named: re.Match[str]) -> Track:
    """Add a captions file, written by a custom function, to the video's caption tracks.

    The file is removed from `job.out`, so that it is not also published as a plain file. The file's
    times count from the start of the output, so the track's `offset` records the time in the source
    at which the output starts.
    """
    name, output = named[0], job.output
    try:
        tag, cues, _ = tracks.read_captions((job.out / name).read_bytes(), named[1])
    except BadInput as problem:
        raise BadInput("own_step_failed", f"{name} cannot be used. {problem.message}") from None
    (job.out / name).unlink()
    track = job.track(name, cues, "captions", f"{output.name} {name}")
    return track.but(origin="speech", language=tag, offset=output.window.start, span=output.clip)


def _output_on_disk(job: Attempt, file: File) -> Path:
    media = layout.media(job.video)
    if file.stitches:
        return job.in_scratch(file.path, stitches.read(media, file))
    return job.on_disk(media + file.path)
