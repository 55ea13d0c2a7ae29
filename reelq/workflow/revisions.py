"""Change a video's source, trim or profiles.

A version is a source, a trim and an output for each profile. Viewers get `video.live`, while
`video.next` is being built. Replacing, trimming, encoding again and repairing are one operation,
called a revision: describe the next version, reuse the outputs whose inputs are unchanged, build
the rest, and swap the versions in one commit. Adding or dropping a profile leaves nothing to wait
for, so it edits the versions in place.
"""

from collections.abc import Collection, Iterable, Sequence

from reelq.base.errors import BadInput, Conflict, NotFound, no_such_video, source_expired
from reelq.planning.trim import Trim
from reelq.workflow import pipelines, tracks
from reelq.workflow.output import Output, Recipe
from reelq.workflow.task import PLAN_AGAIN, Priority, State
from reelq.workflow.version import Need, Source, Version
from reelq.workflow.video import Video

# A replaced output's files are kept for this many seconds plus twice the output's duration, so that
# viewers who are watching it can finish.
RETIRED_SECONDS = 3600


def first_version(
    source: Source, trim: Trim, recipes: Sequence[Recipe]
) -> tuple[Version, dict[str, Output]]:
    outputs = [Output.of(recipe, source.id, trim) for recipe in recipes]
    if all(output.skipped or output.recipe.follows for output in outputs):
        raise BadInput("invalid_request", "trim: every profile's own clip lies outside the trim")
    version = Version(source=source.id, trim=trim, outputs=_ids(outputs), plain=recipes[0].name)
    return version, {output.id: output for output in outputs}


def revise(
    video: Video,
    *,
    source: Source | None = None,
    trim: Trim | None = None,
    recipes: Sequence[Recipe] | None = None,
    priority: Priority | None = None,
    keeps_captions: bool = True,
) -> Video:
    """Start a trim, replacement or re-encode, by setting the version to build (`video.next`).

    A source, trim or profiles that are not given stay as in the video's latest version.
    """
    require_open(video)
    base = video.latest
    if recipes:
        _require_not_ordered(video, base.outputs)
        require_deliverable(video, recipes)
    source, trim = source or video.sources[base.source], trim or base.trim
    if source.parent:
        trim = _within_the_clip(trim, source.parent.span)
    wanted = list(recipes or _recipes_to_keep(video))
    if keeps_captions:
        wanted += _speech_to_add(video, wanted, source, trim)
    outputs = [_output_for(video, recipe, source, trim) for recipe in wanted]
    plain = recipes[0].name if recipes else base.plain
    version = Version(source=source.id, trim=trim, outputs=_ids(outputs), plain=plain)
    # Carry over the list of profiles that were added later, because the player prefers the other
    # profiles to them. Without the list, it might play an added one, such as a short teaser.
    if video.has_good_output and not recipes:
        version = version.but(added=tuple(name for name in base.added if name in version.outputs))
    needed = [output for output in outputs if not output.recipe.optional]
    if source.is_awaited or source.id not in video.sources:
        video = video.with_workflow(source.resumed().but(priority=priority))
    return _propose(video, version, outputs, needed, priority)


def _within_the_clip(trim: Trim, span: Trim) -> Trim:
    if not (inside := span.within(trim.start, trim.stop)):
        end = f"{span.end:g} s" if span.end else "the end"
        message = f"trim: this clip has only the source from {span.start:g} s to {end}"
        raise BadInput("invalid_request", message)
    return inside


def repair(video: Video, names: Collection[str], *, may_copy: bool = True) -> Video:
    """Encode the finished outputs of the named profiles again, with unchanged settings.

    Viewers get the old outputs until the new ones have passed their checks.
    """
    if video.next and not is_repair(video):
        raise Conflict("wrong_state", "The video has a revision. Let it finish, or discard it.")
    base, redone = video.next or video.live, () if may_copy else (PLAN_AGAIN.name,)
    outputs = [
        Output.of(old.recipe, base.source, base.trim).but(redone=redone)
        if old.name in names
        else old
        for old in video.outputs_of(base)
    ]
    needed = [output for output in outputs if not video.is_live(output)]
    return _propose(video, base.but(outputs=_ids(outputs)), outputs, needed, None)


def is_repair(video: Video) -> bool:
    """Whether the version being built has the same source, trim and profiles as the one served."""

    def inputs(version: Version) -> object:
        return version.source, version.trim, [o.recipe.digest for o in video.outputs_of(version)]

    return video.next is not None and inputs(video.next) == inputs(video.live)


def _propose(
    video: Video,
    version: Version,
    outputs: Sequence[Output],
    needed: Iterable[Output],
    priority: Priority | None,
) -> Video:
    """Make `version` the video's pending version, replacing any other, and start its outputs.

    Viewers are switched to it once all the outputs in `needed` have passed their checks.
    """
    if video.expiring:
        raise no_such_video()
    for output in (output for output in outputs if not video.is_live(output)):
        _require_source(video.sources[version.source])
        output = output.resumed().but(in_background=True, priority=priority)
        video = video.with_workflow(output)
    waits_for = tuple(output.id for output in needed if not output.checked)
    return video.but(next=version.but(waits_for=waits_for), admitted=False)


def _output_for(video: Video, recipe: Recipe, source: Source, trim: Trim) -> Output:
    """The output for this profile, source and trim: a reusable existing one, or else a new one."""
    new = Output.of(recipe, source.id, trim)

    def serves(old: Output) -> bool:
        has_clip = (
            old.clip.covers(new.clip) if pipelines.of(old).makes_a_track else old.clip == new.clip
        )
        is_alike = (old.name, old.recipe.digest, old.source) == (new.name, recipe.digest, source.id)
        has_come_to_nothing = video.is_live(old) and old.state.stopped and not old.checked
        return is_alike and has_clip and not (has_come_to_nothing or old.skipped or new.skipped)

    held = (output for version in reversed(video.versions) for output in video.outputs_of(version))
    return next(filter(serves, held), new)


def _recipes_to_keep(video: Video) -> list[Recipe]:
    """The profiles' settings to carry over when the video is trimmed or its source replaced.

    A profile that is optional or was added later is left out if it failed or was cancelled.
    """
    version = video.latest
    return [
        output.recipe
        for output in video.outputs_of(version)
        if output.checked
        or version.need_of(output) is Need.REQUIRED
        or not video.state_of(output).stopped
        or not video.has_good_output
    ]


def _speech_to_add(
    video: Video, recipes: Sequence[Recipe], source: Source, trim: Trim
) -> list[Recipe]:
    """The settings for automatic captions, if a new version of the video needs them made.

    The new version needs them if a transcription is under way, or if the existing automatic
    captions do not cover the new source and trim. The returned list has at most one item.
    """
    hosts = [recipe for recipe in recipes if not recipe.follows and recipe.format != "gif"]
    if not hosts or any(recipe.language for recipe in recipes):
        return []
    asked = [output for output in video.outputs_of(video.latest) if output.recipe.language]
    host = min(hosts, key=lambda recipe: (recipe.optional, not recipe.hls))
    recipe = host.transcription((asked and asked[0].recipe.language) or "auto")
    is_under_way = any(not video.state_of(output).settled for output in asked)
    has_track = any(
        (track.source, track.made_as) == (video.live.source, tracks.SPEECH)
        and not track.is_a_persons
        for track in video.tracks
    )
    span = Output.of(recipe, source.id, trim).clip
    is_lacking = has_track and not tracks.needs_no_step(
        video.tracks, source.id, tracks.SPEECH, span
    )
    is_free = all(other.name != recipe.name for other in recipes)
    return [recipe] if is_free and (is_under_way or is_lacking) else []


def swap_if_ready(video: Video, now: float) -> Video:
    """Switch viewers to the pending version (`video.next`) once its outputs are ready.

    If the current version has no usable output, there is nothing to keep serving, so switch at
    once.
    """
    if not (new := video.next):
        return video
    was_good = video.has_good_output
    is_built = all(video.outputs[output_id].checked for output_id in new.waits_for)
    if was_good and (video.next_error or not is_built):
        return video

    def may_play_on(output: Output) -> bool:
        """Whether viewers may keep playing an output that has been replaced.

        Viewers lose access if the old output could show something that the new trim cuts off. If
        the source was replaced, times in the two files cannot be compared. In that case, viewers
        keep access only if the new trim covers all of the old trim.
        """
        shown = output.clip if output.source == new.source else video.live.trim
        return was_good and new.trim.covers(shown)

    replaced = (o for o in video.live_outputs if o.checked and not new.has(o))
    retired = video.retired | {o.id: now + RETIRED_SECONDS + 2 * (o.seconds or 0) for o in replaced}
    after = video.but(
        live=new.but(waits_for=(), aliases=video.live.aliases),
        next=None,
        retired={key: until for key, until in retired.items() if may_play_on(video.outputs[key])},
    )
    if new.source != video.live.source:
        seen, shift = video.live.trim, after.main_output.clip.start - video.window.start
        moved = tracks.onto_source(video.tracks, new.source, seen, shift, was_watched=was_good)
        # The source file's retention period counts from `settled_at`, the time at which the video
        # finished. Reset that time, so that the new source is kept for the full period.
        after = after.but(tracks=tuple(moved), settled_at=video.settled_at and now)
    if was_good:
        return after.with_workflow(video.delivery.resumed())
    # The old version had nothing to play, so the new outputs are no longer background work: the
    # video's state now depends on them.
    for output in after.live_outputs:
        after = after.with_workflow(output.but(in_background=False))
    places = tuple(place.but(delivered_to=None) for place in video.destinations)
    delivery = video.delivery.but(state=State.PENDING, error=None, stage=None, delivered=())
    return after.but(destinations=places, delivery=delivery, started_at=None)


def discard(video: Video) -> Video:
    if not video.next:
        raise NotFound("not_found", "The video has no revision.")
    return video.but(next=None)


def add(video: Video, recipes: Sequence[Recipe]) -> Video:
    """Add profiles to the video.

    While a trim, replacement or re-encode is being built, the profiles are added only to that new
    version. A name that is in use is refused, unless it belongs to an optional or later-added
    profile that failed or was cancelled. The new profile then replaces that one.
    """
    if video.state.stopped:
        raise Conflict("wrong_state", f"Profiles cannot be added to a {video.state} video.")
    require_deliverable(video, recipes)
    version, names = video.latest, {recipe.name for recipe in recipes}
    present = video.outputs_of(version)
    for old in (output for output in present if output.name in names):
        if old.checked or version.need_of(old) is Need.REQUIRED or not video.state_of(old).stopped:
            raise _name_taken(old.name)
    gone = {old.name for old in present if old.name in names or old.recipe.follows in names}
    if any(old.recipe.language and old.name not in gone for old in present):
        recipes = [recipe for recipe in recipes if not recipe.language]
    return _with_recipes(_without(video, gone), recipes)


def transcribe(video: Video, language: str) -> Video:
    """Transcribe the video again. Earlier automatic captions show until the new ones are ready."""
    if video.latest is not video.live:
        raise Conflict("wrong_state", "The video is being encoded again. Ask once that is done.")
    host = video.main_output
    if host.state.stopped and not host.checked:
        raise Conflict("wrong_state", f"A {video.state} video cannot be captioned.")
    if old := video.transcription:
        video = _without(video, {old.name})
    if (recipe := host.recipe.transcription(language)).name in video.live.outputs:
        raise _name_taken(recipe.name)
    return _with_recipes(video.but(tracks=tracks.open_to_speech(video.tracks)), [recipe])


def drop(video: Video, name: str) -> Video:
    """Remove a profile at once, with the outputs that depend on it, such as its captions.

    A replaced output is kept for a while for viewers who are still watching, but these removed
    outputs are not.
    """
    _require_not_ordered(video, [name])
    outputs = [output for version in video.versions for output in video.outputs_of(version)]
    if not (gone := {o.name for o in outputs if name in (o.name, o.recipe.follows)}):
        raise NotFound("not_found", "The video has no such profile.")
    after = _without(video, gone)
    hosts = [o for o in after.live_outputs if not (o.skipped or o.recipe.follows)]
    if not any(o.checked or after.is_decisive(o) for o in hosts) or video.playable > after.playable:
        message = "The video would have nothing to play. Add another profile first, or delete it."
        raise Conflict("last_profile", message)
    if after.next and all(
        o.recipe.optional or o.recipe.follows for o in after.outputs_of(after.next)
    ):
        message = (
            "The video's revision needs this profile. Discard the revision, or change its profiles."
        )
        raise Conflict("wrong_state", message)
    retired = {
        key: until for key, until in video.retired.items() if video.outputs[key].name not in gone
    }
    return after.but(retired=retired)


def _with_recipes(video: Video, recipes: Sequence[Recipe]) -> Video:
    """Add an output for each of these profile settings to the video's latest version.

    If a pending trim, replacement or re-encode has failed, the outputs are added to both the served
    version and the failed one. A retry of the failed version then keeps the new profiles.
    """
    if video.expiring:
        raise no_such_video()
    adds_to_live = video.latest is video.live
    _require_source(video.sources[video.latest.source])
    video = video if video.has_work else video.but(started_at=None)

    def extended(version: Version, *, in_background: bool) -> Version:
        nonlocal video
        wanted = (recipe for recipe in recipes if recipe.name not in version.outputs)
        new = [
            _output_for(video, recipe, video.sources[version.source], version.trim)
            for recipe in wanted
        ]
        for output in (output for output in new if output.id not in video.outputs):
            video = video.with_workflow(output.but(in_background=in_background))
        return version.but(outputs=version.outputs | _ids(new), added=(*version.added, *_ids(new)))

    if adds_to_live:
        live = extended(video.live, in_background=False)
        video = video.but(live=live)
    following = video.next and extended(video.next, in_background=True)
    return video.but(next=following)


def _without(video: Video, names: Collection[str]) -> Video:
    def reduced(version: Version) -> Version:
        outputs = {name: key for name, key in version.outputs.items() if name not in names}
        return version.but(
            outputs=outputs,
            added=tuple(name for name in version.added if name in outputs),
            waits_for=tuple(key for key in version.waits_for if key in outputs.values()),
        )

    return video.but(live=reduced(video.live), next=video.next and reduced(video.next))


def _ids(outputs: Iterable[Output]) -> dict[str, str]:
    return {output.name: output.id for output in outputs}


def require_open(video: Video) -> None:
    """Refuse a trim, replacement or re-encode while the video's first encode is running.

    Such a change would throw away the work done so far. While the source is still being downloaded,
    nothing has been encoded yet, so the change is allowed.
    """
    is_encoding = any(video.is_decisive(w) and video.can_go_on(w) for w in video.workflows)
    if is_encoding and not video.source.awaits_download:
        message = "The video is still being encoded. Wait for it, or cancel it first."
        raise Conflict("wrong_state", message)


def require_deliverable(video: Video, recipes: Sequence[Recipe]) -> None:
    if video.destinations and any(recipe.on_demand for recipe in recipes):
        message = "profile.on_demand: a destination needs the whole video; leave one of them out"
        raise BadInput("invalid_profile", message)


def _require_source(source: Source) -> None:
    if source.expired:
        raise source_expired()


def _require_not_ordered(video: Video, names: Iterable[str]) -> None:
    if video.job and not set(video.job.profiles).isdisjoint(names):
        message = "A video that came through the jobs API keeps the outputs that it asked for."
        raise Conflict("wrong_state", message)


def _name_taken(name: str) -> Conflict:
    return Conflict("profile_exists", f"The video already has a profile named {name!r}.")
