"""What a video's new profiles take over from its present ones."""

from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from reelq.base.errors import BadInput, name_the_fields
from reelq.planning.catalog import Catalog, define
from reelq.planning.profile import Profile

_CLIP = ("clip_start", "clip_seconds")
_KEPT = (*_CLIP, "captions")


def _leading(profiles: Sequence[Profile]) -> Profile | None:
    """The one that viewers watch. A GIF is only a preview."""
    watched = (each for each in profiles if not each.joins and each.format != "gif")
    return min(watched, key=lambda each: (each.optional, not each.hls), default=None)


def clip_of(profiles: Sequence[Profile]) -> tuple[float, float | None]:
    leading = _leading(profiles)
    return (leading.clip_start, leading.clip_seconds) if leading else (0, None)


def with_clip(profiles: Sequence[Profile], present: Sequence[Profile]) -> list[Profile]:
    """What has been cut off must not come back unasked, so only an option of its own undoes it."""
    start, seconds = clip_of(present)

    def clipped(profile: Profile) -> Profile:
        kept = dict(zip(_CLIP, (start, seconds), strict=True))
        kept = {name: kept[name] for name in kept.keys() - profile.model_fields_set}
        if profile.format == "gif" and seconds:
            kept["clip_seconds"] = min(seconds, profile.clip_seconds or seconds)
        try:
            return Profile.model_validate(dict(profile) | kept)
        except ValidationError as error:
            problem = name_the_fields(error.errors(), "profile")
            raise BadInput("invalid_profile", f"The video is a clip. {problem}") from None

    return [clipped(each) for each in profiles] if start or seconds else list(profiles)


def with_captions(profiles: Sequence[Profile], language: str) -> list[Profile]:
    """Unless they make captions already, or have no sound to make them from."""
    host = _leading(profiles)
    if not host or host.most_sounds == 0 or any(each.transcribes for each in profiles):
        return list(profiles)
    return [*profiles, host.transcription(language)]


def own_options(present: Sequence[Profile], catalog: Catalog) -> Iterator[str]:
    """Those that choosing the same profiles by name would not give again."""
    for profile in (each for each in present if not each.joins):
        named = define({"extends": profile.name} if profile.name in catalog else {}, catalog, "")
        differing = (name for name, value in profile if value != getattr(named, name))
        yield from (name for name in differing if name not in ("name", *_KEPT))
