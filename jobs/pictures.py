"""The poster and the storyboard, from the thumbnails that the chunks kept."""

import bisect
from collections.abc import Iterator

from PIL import Image

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.media import stills, thumbnails
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.storage import storage
from reelq.workflow.output import File
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    if not plan.chunks:
        return _cover_art(job)
    frames: dict[int, Image.Image] = {}
    for chunk, media in zip(plan.chunks, job.presentation.chunks, strict=True):
        images = thumbnails.split(plan, job.read(media.thumbnails_path))
        frames.update(zip(plan.thumbnail_frames(chunk), images, strict=True))
    chosen = _full_size(job, thumbnails.poster_frame(plan, frames))
    return StepResult(files=[poster(job, chosen), *_storyboard(job, frames), *_stills(job)])


def poster(job: Attempt, image: Image.Image) -> File:
    image.save(job.out / "poster.jpg", quality=85)
    return job.file("poster.jpg", "poster")


def _full_size(job: Attempt, frame: int) -> Image.Image:
    """Decodes one segment, as far as the frame."""
    plan, track = job.presentation.plan, job.presentation.rungs[0]
    cuts = [cut for chunk in plan.chunks for cut in chunk.cuts]
    number = bisect.bisect_right(cuts, frame) - 1
    excerpt = job.scratch / "segment.mp4"
    excerpt.write_bytes(job.read(track.init_path) + job.read(track.segments[number].path))
    return stills.frame(plan, excerpt, frame - cuts[number])


def _storyboard(job: Attempt, frames: dict[int, Image.Image]) -> list[File]:
    files, cues = [], []
    for number, (sheet, tiles) in enumerate(thumbnails.storyboard(job.presentation.plan, frames)):
        sheet.save(job.out / f"storyboard-{number}.jpg", quality=70)
        files.append(job.file(f"storyboard-{number}.jpg", "sheet"))
        cues += [tile._replace(text=files[-1].name + tile.text) for tile in tiles]
    (job.out / "storyboard.vtt").write_text(captions.webvtt(cues, for_hls=False))
    return [job.file("storyboard.vtt", "storyboard"), *files]


def _stills(job: Attempt) -> Iterator[File]:
    plan = job.presentation.plan
    if asked := plan.profile.stills:
        for number, moment in enumerate(asked.moments(plan.seconds)):
            image = _full_size(job, min(round(moment * plan.rate), plan.frames - 1))
            image.thumbnail((asked.max_width, asked.max_height))
            name = f"{asked.prefix}_{number:04}.{asked.format}"
            image.save(job.out / name, quality=85)
            yield job.file(name, "still", label=f"{image.width}x{image.height}")


def _cover_art(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    if plan.cover is None:
        return StepResult()
    try:
        with storage().readable(plan.input) as location:
            cover = stills.snapshot(location, 0, job.scratch, str(plan.cover))
    except ProgramFailed:
        return StepResult(warnings=["The cover picture cannot be read and was left out."])
    return StepResult(files=[poster(job, cover)])
