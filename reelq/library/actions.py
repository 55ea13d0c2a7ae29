"""A user's actions on a video: edit its details, trim it, and start, cancel or retry its encoding.

`tracks.py` has the actions on captions, chapters and posters.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from reelq.base import urls
from reelq.base.errors import BadInput, Conflict, NotFound
from reelq.durability import records
from reelq.ingest import intake
from reelq.ingest.options import Choices, Details
from reelq.planning import catalog
from reelq.planning.profile import Profile
from reelq.planning.trim import CLIP_OPTIONS, Trim, shared_clip
from reelq.speech import calls
from reelq.state.queue import admission
from reelq.state.records import fields
from reelq.state.search import listing
from reelq.workflow import changes, revisions
from reelq.workflow.output import recipes_of
from reelq.workflow.task import Priority
from reelq.workflow.video import Video


def change(
    video_id: str, decide: Callable[[Video], Video], profiles: Sequence[Profile] = ()
) -> Video:
    """Apply `decide` to the video's record and save it, then start waiting videos if there is room.

    `profiles` are the encoding profiles that the change may add to the video. Their settings are
    saved in the same atomic write.
    """
    video = records.change(
        video_id,
        lambda video, _: decide(video),
        more=lambda video: fields.of_profiles(video, profiles),
    )
    admission.admit_waiting()
    return video


def set_details(video_id: str, details: Details) -> Video:
    """Update only the fields that the request gave."""

    def decide(video: Video) -> Video:
        given: dict[str, Any] = {name: getattr(details, name) for name in details.model_fields_set}
        if "webhook_url" in given:
            url = given.pop("webhook_url")
            video = changes.set_webhook(video, urls.check(url, "webhook_url") if url else None)
        if "private" in given:
            video = changes.set_private(video, private=given.pop("private"))
        if "name" in given:
            given["name"] = given["name"] or ""
        return video.model_copy(update=given)

    return change(video_id, decide)


def cancel(video_id: str, profile: str | None = None) -> Video:
    return change(video_id, lambda video: changes.cancel(video, profile))


def retry(video_id: str, profile: str | None = None, *, only_failed: bool = False) -> Video:
    return change(video_id, lambda video: changes.retry(video, profile, only_failed=only_failed))


def retry_failed(owner: str | None = None) -> int:
    count = 0
    for video_id in listing.with_failures(owner):
        with suppress(Conflict, NotFound):
            retry(video_id, only_failed=True)
            count += 1
    return count


def add_profiles(video_id: str, choices: Choices) -> Video:
    profiles = intake.choose_profiles(choices)
    return change(video_id, lambda video: revisions.add(video, recipes_of(profiles)), profiles)


def transcribe(video_id: str, language: str) -> Video:
    """Start making automatic captions.

    If the video has an unfinished transcription in this language, no new one starts. The existing
    one is left running, or is retried if it has failed or was cancelled.
    """
    video = records.find(video_id)
    calls.require_model(language)
    if (old := video.transcription) and old.recipe.language == language and not old.checked:
        return retry(video_id, old.name) if old.state.stopped or old.error else video
    return change(video_id, lambda video: revisions.transcribe(video, language))


def set_trim(video_id: str, trim: Trim) -> Video:
    def decide(video: Video) -> Video:
        source = video.sources[video.latest.source]
        milliseconds = None if source.parent else source.facts.get("duration_in_ms")
        if milliseconds and trim.start >= milliseconds / 1000:
            raise BadInput(
                "invalid_request", f"start: the source ends at {milliseconds / 1000:g} s"
            )
        return revisions.revise(video, trim=trim)

    return change(video_id, decide)


class NewProfiles:
    """A request to encode videos again under other profiles."""

    def __init__(self, choices: Choices, priority: Priority | None = None) -> None:
        self.profiles, self.priority = intake.choose_profiles(choices), priority
        intake.require_one_awaited(self.profiles)
        given = catalog.inline_options(choices, self.profiles)
        self.explicit = [name for name in CLIP_OPTIONS if all(name in each for each in given)]
        self.keeps_captions = not any(each.get("captions", "") is None for each in given)

    def revised(self, video: Video) -> Video:
        trim, profiles = shared_clip(self.profiles, self._present_trim(video), self.explicit)
        return revisions.revise(
            video,
            trim=trim,
            recipes=recipes_of(profiles),
            priority=self.priority,
            keeps_captions=self.keeps_captions,
        )

    def apply(self, video_id: str) -> Video:
        unclipped = shared_clip(self.profiles)[1]
        return change(video_id, self.revised, [*self.profiles, *unclipped])

    def _present_trim(self, video: Video) -> Trim:
        """The trim to apply when the video is encoded again with the new profiles.

        A profile can select a time range (a clip), which hides the rest of the source. If a new
        profile selects no range, the video's trim is narrowed to the range that the current outputs
        show, so that the new output reveals nothing that the old profiles hid.
        """
        version = video.latest
        outputs = (o for o in video.outputs_of(version) if o.recipe.format != "gif")
        clips = [output.clip for output in outputs if not output.skipped]
        if not clips or all(each.is_clip for each in self.profiles if each.format != "gif"):
            return version.trim
        start, stop = min(clip.start for clip in clips), max(clip.stop for clip in clips)
        return version.trim.within(start, stop) or version.trim
