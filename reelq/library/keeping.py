"""A video keeps its clip and its automatic captions when it is encoded again or replaced."""

from collections.abc import Sequence

from reelq.durability import records
from reelq.planning import succession
from reelq.planning.profile import Profile
from reelq.workflow import revising
from reelq.workflow.video import Video


def for_new_profiles(video_id: str, asked: Sequence[Profile]) -> list[Profile]:
    """Captions are made again only if the video would otherwise be left without them."""
    video, present = records.with_profiles(video_id, revising.wanted_outputs)
    is_clip_wrong = bool(video.error and video.error.code == "clip_past_end")
    profiles = list(asked) if is_clip_wrong else succession.with_clip(asked, present)
    outputs = revising.wanted_outputs(video)
    are_unfinished = any(each.transcribes and not each.state.settled for each in outputs)
    is_another_clip = succession.clip_of(profiles) != succession.clip_of(present)
    are_declined = any("captions" in each.model_fields_set for each in asked if not each.joins)
    language = _captions_language(video, present)
    if language and (are_unfinished or is_another_clip) and not are_declined:
        return succession.with_captions(profiles, language)
    return profiles


def for_a_new_source(video: Video, present: Sequence[Profile]) -> list[Profile]:
    """The profile that made its captions may have gone since."""
    language = _captions_language(video, present)
    return succession.with_captions(present, language) if language else list(present)


def _captions_language(video: Video, present: Sequence[Profile]) -> str | None:
    """None unless it has automatic captions, or is to get them."""
    has_track = any(file.automatic for file in video.captions.values())
    asked = (each.captions for each in present if each.transcribes)
    return next(asked, "auto" if has_track else None)
