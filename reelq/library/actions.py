"""What a user can do to a video's work.

`editing.py`, `replacing.py` and `deletion.py` have the rest.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from reelq.base.errors import Conflict, NotFound
from reelq.durability import records
from reelq.ingest import intake
from reelq.ingest.options import Choices
from reelq.planning.profile import Profile
from reelq.speech import calls
from reelq.state.queue import admission
from reelq.state.records import fields, plans
from reelq.state.search import listing
from reelq.workflow import changes
from reelq.workflow.output import Output, State
from reelq.workflow.video import Priority, Video


def change(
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
    return change(video_id, lambda video: changes.cancel(video, profile))


def retry(video_id: str, profile: str | None = None) -> Video:
    return change(video_id, lambda video: changes.retry(video, profile))


def retry_failed() -> int:
    count = 0
    for video_id in listing.ids_in(State.FAILED):
        with suppress(Conflict, NotFound):
            retry(video_id)
            count += 1
    return count


def add_profiles(video_id: str, choices: Choices) -> Video:
    profiles = intake.choose_profiles(choices)
    return change(video_id, lambda video: changes.add_outputs(video, profiles), profiles)


def transcribe(video_id: str, language: str) -> Video:
    """Asked again for the same language, it leaves work that is under way, or goes on with it."""
    video, profiles = records.with_profiles(video_id, _main_and_transcription)
    calls.require_model()
    wanted = profiles[0].transcription(language)
    if (old := video.transcription) and wanted in profiles and not old.checked:
        return retry(video_id, old.name) if old.state.stopped or old.error else video
    return change(video_id, lambda video: changes.transcribe(video, wanted), [wanted])


def _main_and_transcription(video: Video) -> list[Output]:
    return list(filter(None, (video.main_output, video.transcription)))


def make_whole(video_id: str, profile: str | None = None) -> Video:
    return change(video_id, lambda video: changes.make_whole(video, profile))


def remake(video: Video, name: str) -> Video:
    profile = plans.profile(video.id, video.outputs[name])
    return change(video.id, lambda video: changes.remake(video, profile), [profile])


def drop_profile(video_id: str, name: str) -> Video:
    def drop(video: Video) -> Video:
        _require_not_fixed(video, [name])
        return changes.drop_output(video, name)

    return change(video_id, drop)


def set_profiles(video_id: str, profiles: Sequence[Profile], priority: Priority | None) -> Video:
    intake.require_one_awaited(profiles)
    return change(video_id, lambda video: with_profiles(video, profiles, priority), profiles)


def with_profiles(video: Video, profiles: Sequence[Profile], priority: Priority | None) -> Video:
    _require_not_fixed(video, video.outputs)
    return changes.revise(video, profiles, priority=priority)


def _require_not_fixed(video: Video, names: Iterable[str]) -> None:
    if any(map(video.is_fixed, names)):
        message = "A job that came through Zencoder's API keeps the outputs that it asked for."
        raise Conflict("wrong_state", message)
