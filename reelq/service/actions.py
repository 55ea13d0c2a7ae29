"""What a user can do to a video that exists. `deletion.py` has the last thing."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

from reelq.base import text
from reelq.base.errors import BadInput, Conflict, NotFound, Outage, Stale
from reelq.media.headers import language_tag
from reelq.packaging import captions
from reelq.planning.profile import Profile
from reelq.service import intake, records
from reelq.service.order import Choices
from reelq.state import admission, fields, listing, plans, videos
from reelq.storage import layout, storage
from reelq.workflow import changes
from reelq.workflow.output import File, State
from reelq.workflow.video import Video


def _change(
    video_id: str, decide: Callable[[Video], Video], profiles: Sequence[Profile] = ()
) -> Video:
    video = records.change(
        video_id,
        lambda video, _: decide(video),
        more=lambda video: fields.of_profiles(video, profiles),
    )
    admission.admit_waiting()
    return video


def cancel(video_id: str, profile: str | None = None) -> Video:
    return _change(video_id, lambda video: changes.cancel(video, profile))


def retry(video_id: str, profile: str | None = None) -> Video:
    return _change(video_id, lambda video: changes.retry(video, profile))


def retry_failed() -> int:
    count = 0
    for video_id in listing.ids_in(State.FAILED):
        with suppress(Conflict, NotFound):
            retry(video_id)
            count += 1
    return count


def add_profiles(video_id: str, choices: Choices) -> Video:
    profiles = intake.choose_profiles(choices)
    return _change(video_id, lambda video: changes.add_outputs(video, profiles), profiles)


def make_whole(video_id: str, profile: str | None = None) -> Video:
    return _change(video_id, lambda video: changes.make_whole(video, profile))


def remake(video: Video, name: str) -> Video:
    profile = plans.profile(video.id, video.outputs[name])
    return _change(video.id, lambda video: changes.remake(video, profile), [profile])


def add_captions(video_id: str, data: bytes, language: str, label: str | None) -> Video:
    """Captions for a language that already has an added file replace it."""
    if (tag := language_tag(language)) == "und":
        raise BadInput("invalid_request", "language: must be a tag such as en or pt-BR")
    if not (cues := captions.parse(text.decode(data, tag))):
        raise BadInput("invalid_captions", "The file holds no SRT or WebVTT captions.")
    content, name = captions.webvtt(cues).encode(), f"captions-{tag}.vtt"
    file = File(
        name=name,
        path=f"captions-{secrets.token_hex(4)}/{name}",
        size=len(content),
        role="captions",
        language=tag,
        label=label or tag,
    )
    records.find(video_id)
    video = videos.change(video_id, lambda video, now: changes.expect_file(video, file, now))
    storage().write(layout.media(video) + file.path, content)
    try:
        return _change(video_id, lambda video: changes.add_captions(video, file))
    except Stale:
        records.save_soon(video_id)
        raise Outage("unavailable", "Redis lost data during this request. Try again.") from None
