"""The named profiles (presets of encoding options), and how an API request chooses among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from reelq.base.errors import BadInput, name_the_fields
from reelq.planning.profile import Profile
from reelq.planning.trim import CLIP_OPTIONS

Catalog = Mapping[str, Mapping[str, Any]]
Choice = str | Mapping[str, Any]

MAX_PROFILES = 16
_LADDER = {"hls": True, "rungs": (1080, 720, 480, 360)}
BUILT_IN: Catalog = {
    "web": _LADDER,
    "on_demand": {**_LADDER, "on_demand": True},
    "quality": {**_LADDER, "effort": "thorough"},
    "efficient": {**_LADDER, "dash": True, "av1": True},
    "mp4": {},
    "flv": {"format": "flv"},
    "webm": {"format": "webm"},
    "av1": {"codec": "av1"},
    "audio": {"format": "m4a"},
    "gif": {"format": "gif", "rungs": (270,), "max_fps": 12, "clip_seconds": 6},
    "remote": {"remote": True},
}


def define(options: Mapping[str, Any], catalog: Catalog, field: str) -> Profile:
    """Build a profile by applying `options` on top of a base profile from the catalog.

    `options["extends"]` names the base profile, and defaults to `web`. `field` is the name of the
    request field that held the options, for use in error messages.
    """
    own = dict(options)
    base = own.pop("extends", "web")
    if not isinstance(base, str) or base not in catalog:
        known = ", ".join(catalog)
        message = f"{field}: no profile is named {base!r:.60}. Try: {known}."
        raise BadInput("invalid_profile", message)
    if "joins" in own:
        raise BadInput("invalid_profile", f"{field}.joins: is not supported")
    try:
        return Profile.model_validate({**catalog[base], "name": base, **own})
    except ValidationError as error:
        raise BadInput("invalid_profile", name_the_fields(error.errors(), field)) from None


def choose(request: Choice | Sequence[Choice], catalog: Catalog) -> list[Profile]:
    """Build the profiles that a request asks for, each by its name or as a dict of options."""
    choices = [request] if isinstance(request, str | Mapping) else request
    if not 1 <= len(choices) <= MAX_PROFILES:
        raise BadInput("invalid_profile", f"profile: give 1 to {MAX_PROFILES} profiles")
    profiles: dict[str, Profile] = {}
    for choice in choices:
        options = {"extends": choice} if isinstance(choice, str) else choice
        if "steps" in options:
            raise BadInput("invalid_profile", "profile.steps: only the operator's file may set it")
        profile = define(options, catalog, "profile")
        for each in (profile, profile.av1_ladder) if profile.av1 else (profile,):
            if each.name in profiles:
                raise BadInput("invalid_profile", f"profile.name: {each.name!r} is used twice")
            profiles[each.name] = each
    return list(profiles.values())


def own_options(profile: Profile, catalog: Catalog) -> list[str]:
    """Name the options in which this profile differs from the catalog's profile of the same name.

    Those options would be lost if the user encoded the video again and gave only the profile's
    name. `name`, `captions` and the clip options are not compared.
    """
    named = define({"extends": profile.name} if profile.name in catalog else {}, catalog, "")
    differing = (name for name, value in profile if value != getattr(named, name))
    return [name for name in differing if name not in ("name", "captions", *CLIP_OPTIONS)]


def inline_options(
    request: Choice | Sequence[Choice], profiles: Sequence[Profile]
) -> list[Mapping[str, Any]]:
    """For each requested profile, the options that are written in the request, not inherited.

    A profile that the request only names gets an empty dict. GIF profiles are left out, because
    their clip options do not affect the video's trim.
    """
    choices = [request] if isinstance(request, str | Mapping) else request
    pairs = zip(choices, (each for each in profiles if not each.joins), strict=True)
    return [
        {} if isinstance(given, str) else given for given, each in pairs if each.format != "gif"
    ]
