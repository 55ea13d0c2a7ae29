"""What a user can do to a video that exists."""

import secrets
from contextlib import suppress

from reelq.base import text
from reelq.base.errors import BadInput, Conflict, NotFound
from reelq.media.probe import language_tag
from reelq.packaging import captions
from reelq.service import intake, snapshots
from reelq.service.order import Choices
from reelq.state import admission, listing, videos
from reelq.storage import layout, storage
from reelq.workflow import lifecycle, steps
from reelq.workflow.video import File, State, Video

LAST_SWEEP_SECONDS = 60  # by then any worker that was writing has noticed


def _saved(video: Video) -> Video:
    """What a user was told is done must outlast Redis."""
    with suppress(OSError):  # the scheduler keeps trying
        snapshots.save(video.id)
    admission.admit_waiting()
    return video


def cancel(video_id: str) -> Video:
    return _saved(videos.change(video_id, lifecycle.cancel))


def retry(video_id: str) -> Video:
    return _saved(videos.change(video_id, lambda video, _: lifecycle.retry(video)))


def retry_failed() -> int:
    count = 0
    for video_id in listing.ids_in(State.FAILED):
        with suppress(Conflict, NotFound):
            videos.change(video_id, lambda video, _: lifecycle.retry(video))
            count += 1
    admission.admit_waiting()
    return count


def delete(video_id: str) -> None:
    snapshots.purge(videos.remove(video_id, LAST_SWEEP_SECONDS))


def add_profiles(video_id: str, choices: Choices) -> Video:
    profiles = intake.choose_profiles(choices)

    def add(video: Video, _: float) -> Video:
        return lifecycle.add_profiles(video, [steps.first_step(p, video.size) for p in profiles])

    return _saved(videos.change(video_id, add, fields=videos.profile_fields(profiles)))


def add_captions(video_id: str, data: bytes, language: str, label: str | None) -> Video:
    """Captions for a language that already has an added file replace it."""
    if (tag := language_tag(language)) == "und":
        raise BadInput("invalid_request", "language: must be a tag such as en or pt-BR")
    if not (cues := captions.parse(text.decode(data))):
        raise BadInput("invalid_captions", "The file holds no SRT or WebVTT captions.")
    content, name = captions.webvtt(cues).encode(), f"captions-{tag}.vtt"
    output = File(
        name=name,
        path=f"captions-{secrets.token_hex(4)}/{name}",
        size=len(content),
        role="captions",
        language=tag,
        label=label or tag,
    )

    video = videos.change(video_id, lambda video, _: video.but(arriving=output.path))
    storage().write(layout.media(video) + output.path, content)
    return _saved(videos.change(video_id, lambda v, _: v.but(outputs=v.outputs | {name: output})))
