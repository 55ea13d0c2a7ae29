"""The changes that users and chores ask for, as functions from record to record."""

from collections.abc import Sequence

from reelq.base.errors import BadInput, Conflict, NotFound, Stale, no_such_video
from reelq.planning.profile import Profile
from reelq.workflow import captioning, lifecycle, revising
from reelq.workflow.output import Need, Output, RemoteJob, State, Workflow
from reelq.workflow.source import Source
from reelq.workflow.steps import Stage
from reelq.workflow.video import Priority, Video


def cancel(video: Video, profile: str | None = None) -> Video:
    """Stop one profile's work, or all of the video's."""
    state, chosen = _chosen(video, profile)
    if video.running_revision and (profile is None or video.is_revised(profile)):
        state = State.PENDING
    going = [workflow for workflow in chosen if not workflow.state.settled]
    if state is State.CANCELLED and not any(map(video.can_go_on, going)):
        return video
    if state.settled and not any(map(video.can_go_on, going)):
        raise _wrong_state(state, profile, "cancelled")
    for workflow in going:
        video = lifecycle.stop(video, workflow.name, State.CANCELLED)
    return video


def retry(video: Video, profile: str | None = None) -> Video:
    """Go on with one profile's failed or cancelled work, or with all of the video's.

    Steps that wait for a later try get it now.
    """
    if profile is None and video.revision and video.revision.state.stopped:
        return revising.resume(_unless_expiring(video))
    state, chosen = _chosen(video, profile)
    stopped = [workflow for workflow in chosen if workflow.state.stopped]
    waiting = [slot for workflow in chosen for slot in video.slots_of(workflow) if slot.error]
    if not (stopped or waiting):
        raise _wrong_state(state, profile, "retried")
    for slot in waiting:
        video = lifecycle.requeue(video, slot, video.changed_at)
    if not stopped:
        return video
    video = _reopened(video)
    for workflow in stopped:
        video = video.with_workflow(
            workflow.but(state=State.PENDING, error=None, redone=(), started_at=None)
        )
    return video.but(tally=video.tally.but(attempts=video.tally.attempts + 1))


def add_outputs(video: Video, profiles: Sequence[Profile]) -> Video:
    """One that was added earlier and came to nothing gives way to a new one of its name."""
    if video.state.stopped:
        raise Conflict("wrong_state", f"Profiles cannot be added to a {video.state} video.")
    revision = video.running_revision
    for profile in profiles:
        old = video.outputs.get(profile.name)
        is_taken = old and (old.is_decisive or old.checked or not old.state.stopped)
        if profile.name in revision.profiles if revision else is_taken:
            message = f"The video already has a profile named {profile.name!r}."
            raise Conflict("profile_exists", message)
    require_deliverable(video, profiles)
    added = {p.name: Output.of(p, Need.ADDED, video.new_key(p.name)) for p in profiles}
    present = video.revised_outputs if revision else video.outputs.values()
    if any(output.transcribes and output.joins not in added for output in present):
        added = {name: output for name, output in added.items() if not output.transcribes}
    if revision:
        return revising.with_outputs(video, added)
    kept = {name: output for name, output in video.outputs.items() if output.joins not in added}
    return _reopened(video).but(outputs=kept | added)


def transcribe(video: Video, profile: Profile) -> Video:
    """Make captions anew. Earlier automatic ones show until these are ready."""
    if video.running_revision:
        raise Conflict("wrong_state", "The video is being encoded again. Ask once that is done.")
    host = video.outputs.get(profile.joins or "")
    if not host or (host.state.stopped and not host.checked):
        raise _wrong_state(video.state, None, "captioned")
    if old := video.transcription:
        video = _without_output(video, old.name)
    if profile.name in video.outputs:
        raise Conflict("profile_exists", f"The video already has a profile named {profile.name!r}.")
    output = Output.of(profile, Need.OPTIONAL, video.new_key(profile.name))
    return _reopened(video).but(outputs=video.outputs | {output.name: output})


def drop_output(video: Video, name: str) -> Video:
    """Its files go when the video is next tidied. The others keep their names."""
    (_, chosen), after = _chosen(video, name), video
    for workflow in reversed(chosen):
        after = _without_output(after, workflow.name)
    return captioning.carried_over(video, after)


def _without_output(video: Video, name: str) -> Video:
    others = {other: output for other, output in video.outputs.items() if other != name}
    playing = (output for output in others.values() if not (output.skipped or output.joins))
    if not any(output.checked or output.is_decisive for output in playing):
        message = "The video would have nothing to play. Add another profile first, or delete it."
        raise Conflict("last_profile", message)
    plain = video.plainly_named
    video = lifecycle.stop(video, name, State.CANCELLED)
    remakes = {other: output for other, output in video.remakes.items() if other != name}
    retired = {k: old for k, old in video.leftovers.retired.items() if old.output.name != name}
    video = video.but(
        outputs=others,
        remakes=remakes,
        plain_profile=plain,
        leftovers=video.leftovers.but(retired=retired),
    )
    return revising.without_output(video, name)


def revise(
    video: Video,
    profiles: Sequence[Profile],
    source: Source | None = None,
    priority: Priority | None = None,
) -> Video:
    """With a source, the profiles are the video's present ones, whose files keep their names."""
    require_deliverable(video, profiles)
    video = _unless_expiring(video)
    return revising.begin(video, profiles, source, priority, keeps_names=bool(source))


def require_deliverable(video: Video, profiles: Sequence[Profile]) -> None:
    if video.destinations and any(profile.on_demand for profile in profiles):
        message = "profile.on_demand: a destination needs the whole video; leave one of them out"
        raise BadInput("invalid_profile", message)


def remake(video: Video, profile: Profile) -> Video:
    """Make a finished output again. The present one plays until the new one is checked."""
    if video.running_revision:
        raise Conflict("wrong_state", "The video is being encoded again already.")
    _, [workflow, *_] = _chosen(video, profile.name)
    old = video.outputs[profile.name]
    if old.state is not State.FINISHED or not workflow.state.settled:
        raise _wrong_state(workflow.state, profile.name, "remade")
    return lifecycle.remake(_reopened(video), profile.name, remote=profile.remote)


def make_whole(video: Video, profile: str | None = None) -> Video:
    """Encode what nobody has watched of one output on demand, or of all, and make its download."""
    _, chosen = _chosen(video, profile)
    outputs = [each for each in chosen if isinstance(each, Output) and each.on_demand]
    if any(output.state is not State.FINISHED for output in outputs):
        raise Conflict("wrong_state", "Ask for the rest once the opening is finished.")
    for output in outputs:
        output = output.but(todo=output.deferred, deferred=(), on_demand=False, in_background=True)
        video = video.with_workflow(
            output.but(state=State.PENDING, stage=Stage.ENCODE, delivered=())
        )
    return video


def release_leftovers(video: Video, now: float) -> Video:
    """Forget the announced files and replaced outputs whose time is up. Clean-up removes them."""
    held = video.leftovers
    arriving = {folder: until for folder, until in held.arriving.items() if until > now}
    retired = {key: output for key, output in held.retired.items() if output.until > now}
    return video.but(leftovers=held.but(arriving=arriving, retired=retired))


def forget_remote_job(video: Video, job: RemoteJob) -> Video:
    others = tuple(other for other in video.leftovers.remote_jobs if other != job)
    return video.but(leftovers=video.leftovers.but(remote_jobs=others))


def expire_source(video: Video, settled_before: float) -> Video:
    if not (may_lose_source(video) and (video.settled_at or 0) <= settled_before):
        raise Stale
    return video.but(source=video.source.but(key=None, expired=True))


def expire(video: Video, settled_before: float) -> Video:
    """Close a failed video to retries, so that none can slip in before it is deleted."""
    if not (may_expire(video) and (video.settled_at or 0) <= settled_before):
        raise Stale
    return video.but(expiring=True)


def may_lose_source(video: Video) -> bool:
    is_needed = video.has_work or video.is_partly_made
    return video.state is State.FINISHED and bool(video.source.key) and not is_needed


def may_expire(video: Video) -> bool:
    return video.state is State.FAILED and not video.has_good_output and not video.has_work


def _chosen(video: Video, profile: str | None) -> tuple[State, list[Workflow]]:
    if profile is None:
        return video.state, video.workflows
    if profile not in video.outputs | video.remakes:
        raise NotFound("not_found", "The video has no such profile.")
    return video.in_work(profile).state, list(
        map(video.in_work, video.with_its_companions(profile))
    )


def _wrong_state(state: State, profile: str | None, verb: str) -> Conflict:
    return Conflict(
        "wrong_state", f"A {state} {'profile' if profile else 'video'} cannot be {verb}."
    )


def _unless_expiring(video: Video) -> Video:
    if video.expiring:
        raise no_such_video()
    return video


def _reopened(video: Video) -> Video:
    if _unless_expiring(video).source_of("").expired:
        raise Conflict("source_expired", "The video's source is no longer kept.")
    return video if video.has_work else video.but(started_at=None)
