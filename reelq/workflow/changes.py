"""Changes to a video's record that users and the scheduler's periodic tasks make.

Trims, replacements and re-encodes are in `revisions.py`, and captions in `tracks.py`.
"""

from reelq.base.errors import Conflict, NotFound, Stale, no_such_video, source_expired
from reelq.workflow import attempts
from reelq.workflow.output import Output, RemoteJob
from reelq.workflow.task import Priority, State, Workflow
from reelq.workflow.video import Move, Video, Webhook

# An HTTP request reserves a storage folder before it writes a file there. Garbage collection leaves
# that folder alone for this many seconds.
ARRIVAL_SECONDS = 600


def cancel(video: Video, profile: str | None = None) -> Video:
    """Cancel the unfinished work of one profile or, with no profile given, of the whole video.

    If a pending trim, replacement or re-encode (`video.next`) needs the cancelled work, that
    pending version is discarded altogether, so that a later retry cannot resume it.
    """
    state, chosen = _chosen(video, profile)
    going = [workflow for workflow in chosen if not workflow.state.settled]
    is_next_needed = video.latest is not video.live and (
        profile is None or any(workflow.id in video.latest.waits_for for workflow in chosen)
    )
    if state.settled and not (is_next_needed or any(map(video.can_go_on, going))):
        if state is State.CANCELLED:
            return video
        raise _wrong_state(state, profile, "cancelled")
    for workflow in going:
        if video.is_live(workflow) or video.latest.has(workflow):
            video = attempts.stop(video, workflow.id, State.CANCELLED)
    return video.but(next=None) if is_next_needed else video


def retry(video: Video, profile: str | None = None, *, only_failed: bool = False) -> Video:
    """Resume one profile's failed or cancelled work, or all of the video's.

    Steps that are waiting for a retry become due at once.
    """
    state, chosen = _chosen(video, profile)
    states = (
        [State.FAILED] if only_failed and not state.stopped else [State.FAILED, State.CANCELLED]
    )
    stopped = [workflow for workflow in chosen if workflow.state in states]
    waiting = [slot for workflow in chosen for slot in video.slots_of(workflow) if slot.error]
    if video.expiring:
        raise no_such_video()
    if possible := [workflow for workflow in stopped if not video.has_lost_its_source(workflow)]:
        video = video.but(
            tally=video.tally.but(attempts=video.tally.attempts + 1),
            started_at=video.started_at if video.has_work else None,
        )
    elif stopped:
        raise source_expired()
    elif not waiting:
        raise _wrong_state(state, profile, "retried")
    for slot in waiting:
        video = attempts.requeue(video, slot, video.changed_at)
    for workflow in possible:
        video = video.with_workflow(workflow.resumed())
    return video


def _chosen(video: Video, profile: str | None) -> tuple[State, list[Workflow]]:
    """The current state of the video or named profile, and the work to cancel or retry.

    Naming a profile selects the output that viewers get, any replacement for it that is being
    built, and the outputs that depend on that profile, such as automatic captions.
    """
    if profile is None:
        return video.state, video.workflows
    if not (newest := video.output(profile, video.next) or video.output(profile)):
        raise NotFound("not_found", "The video has no such profile.")
    outputs = (each for each in video.workflows if isinstance(each, Output))
    return newest.state, [each for each in outputs if profile in (each.name, each.recipe.follows)]


def _wrong_state(state: State, profile: str | None, verb: str) -> Conflict:
    subject = "profile" if profile else "video"
    return Conflict("wrong_state", f"A {state} {subject} cannot be {verb}.")


def make_whole(
    video: Video, output_id: str | None = None, priority: Priority | None = None
) -> Video:
    """Have one on-demand output, or all of them, encoded in full without waiting for viewers.

    The output's on-demand setting is turned off, so a later trim or replacement of the video is
    encoded in full too.
    """
    for output in video.outputs.values():
        is_partial = output.recipe.on_demand or (output.checked and not output.whole)
        if is_partial and output_id in (None, output.id):
            recipe = output.recipe.but(on_demand=False)
            output = output.resumed() if output.checked else output
            video = video.with_workflow(output.but(recipe=recipe, priority=priority))
    return video


def set_webhook(video: Video, url: str | None) -> Video:
    others = tuple(webhook for webhook in video.webhooks if webhook.style != "standard")
    return video.but(webhooks=(Webhook(url=url), *others) if url else others)


def set_private(video: Video, *, private: bool) -> Video:
    """Make the video private or public, with immediate effect on who may watch it.

    `library/privacy.py` later moves the video's files to the private or public storage folder.
    """
    if private == video.private:
        return video
    is_in_place = video.is_stored_privately == private
    return video.but(private=private, move=Move(stage="clearing" if is_in_place else "copying"))


def switch_place(video: Video, now: float) -> Video:
    """During a change of privacy, start using the files' copies in the new storage folder.

    Public and private videos are stored in different folders, so a change of privacy copies the
    video's files. Steps that are running still write to the old folder, so they are requeued.
    """
    for name, slot in video.slots.items():
        if slot.token and slot.step.workflow in video.outputs:
            video = attempts.hand_back(video, name, slot.token, now)
    return video.but(move=Move(stage="clearing"))


def expect(video: Video, folder: str, until: float) -> Video:
    """Reserve a storage folder before writing to it, so that garbage collection spares it."""
    return video.but(arriving=video.arriving | {folder: until})


def arrived(video: Video, folder: str) -> Video:
    # `expect` reserved the folder before it was written to. If that reservation has expired or been
    # lost, garbage collection may have deleted the folder's files.
    if folder not in video.arriving:
        raise Stale
    return video.but(arriving={name: t for name, t in video.arriving.items() if name != folder})


def release_leftovers(video: Video, now: float) -> Video:
    """Stop protecting files from garbage collection once their time limit has passed.

    `video.arriving` protects folders that an HTTP request is writing to. `video.retired` protects
    replaced outputs that viewers may still be watching.
    """
    return video.but(
        arriving={folder: until for folder, until in video.arriving.items() if until > now},
        retired={output_id: until for output_id, until in video.retired.items() if until > now},
    )


def forget_remote_job(video: Video, job: RemoteJob) -> Video:
    return video.but(unwanted_jobs=tuple(other for other in video.unwanted_jobs if other != job))


def expire_source(video: Video, settled_before: float) -> Video:
    if not (may_lose_source(video) and (video.settled_at or 0) <= settled_before):
        raise Stale
    return video.with_workflow(video.source.but(key=None, expired=True))


def expire(video: Video, settled_before: float) -> Video:
    """Mark a failed video as expiring, so that no retry can slip in before it is deleted."""
    if not (may_expire(video) and (video.settled_at or 0) <= settled_before):
        raise Stale
    return video.but(expiring=True)


def may_lose_source(video: Video) -> bool:
    is_needed = video.has_work or video.is_partly_made
    return video.state is State.FINISHED and bool(video.source.key) and not is_needed


def may_expire(video: Video) -> bool:
    return video.state is State.FAILED and not video.has_good_output and not video.has_work
