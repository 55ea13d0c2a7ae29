"""The step that makes the poster, the storyboard (seek-bar previews) and the still images.

The storyboard is tiled from the thumbnails that were saved while each chunk was encoded.
"""

import bisect
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.media import decode
from reelq.media.check import thumbnails
from reelq.media.encode import stills
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.storage import storage
from reelq.workflow import published
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import File


@step
def run(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    if not plan.chunks:
        return _cover_art(job)
    # An on-demand output is encoded as viewers request it, so only its start exists so far. The
    # storyboard (the seek bar's previews) needs thumbnails of the whole video, so make only the
    # poster for now.
    if job.output.is_on_demand:
        return StepResult(files=[poster(job, _from_the_source(job))])
    frames: dict[int, Image.Image] = {}
    for made in job.presentation.chunks:
        images = thumbnails.split(plan, job.read(made.media.thumbnails_path))
        numbers = plan.thumbnail_frames(job.presentation.chunk_of(made))
        frames.update(zip(numbers, images, strict=False))
    files = [*_storyboard(job, frames), *_stills(job)]
    if not any(file.role == "poster" for file in job.output.files):
        files.insert(0, poster(job, _full_size(job, thumbnails.poster_frame(plan, frames))))
    return StepResult(files=files)


def _from_the_source(job: Attempt) -> Image.Image:
    """Pick a poster from up to four frames of the source, preferring a bright and varied frame.

    The first frame that `thumbnails.liveliness` scores above 0.6 is chosen, or else the one with
    the highest score. Only frames near a keyframe are tried, because they decode quickly.
    """
    plan, best = job.presentation.plan, None
    near = [chunk for chunk in plan.chunks if plan.time_of(chunk.lead) <= 10]
    with storage().readable(plan.input) as location:
        for place in dict.fromkeys(int(share * len(near)) for share in (0.25, 0.5, 0.1, 0.75)):
            with suppress(ProgramFailed, ValueError):  # The source is damaged there.
                image = stills.source_frame(plan, near[place], location, job.scratch)
                best = max(filter(None, (best, image)), key=thumbnails.liveliness)
                if thumbnails.liveliness(best) > 0.6:
                    break
    return best or _full_size(job, 0)


def poster(job: Attempt, image: Image.Image) -> File:
    image.save(job.out / "poster.jpg", quality=85)
    return job.file("poster.jpg", "poster", label=f"{image.width}x{image.height}")


def _full_size(job: Attempt, frame: int) -> Image.Image:
    """Decode one frame of the top rendition, reading only the segment that holds it."""
    plan, track = job.presentation.plan, job.presentation.rungs[0]
    cuts = [cut for chunk in plan.chunks for cut in chunk.cuts]
    number = bisect.bisect_right(cuts, frame) - 1
    excerpt = job.read(track.init_path) + job.read(track.segments[number].path)
    [image] = decode.frames(plan, excerpt, [frame - cuts[number]], plan.rungs[0])
    return image


def _storyboard(job: Attempt, frames: dict[int, Image.Image]) -> list[File]:
    files, cues = [], []
    for number, (sheet, tiles) in enumerate(thumbnails.storyboard(job.presentation.plan, frames)):
        sheet.save(job.out / f"storyboard-{number}.jpg", quality=70)
        files.append(job.file(f"storyboard-{number}.jpg", "sheet"))
        name = published.with_id(job.output, files[-1].name)
        cues += [tile._replace(text=name + tile.text) for tile in tiles]
    (job.out / "storyboard.vtt").write_text(captions.webvtt(cues, for_hls=False))
    return [job.file("storyboard.vtt", "storyboard"), *files]


def _stills(job: Attempt) -> Iterator[File]:
    plan = job.presentation.plan
    for asked in plan.profile.stills:
        for number, moment in enumerate(asked.moments(plan.seconds, float(plan.rate))):
            frame = _full_size(job, min(round(moment * plan.rate), plan.frames - 1))
            image = stills.fitted(frame, (asked.max_width, asked.max_height), asked.fit)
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
