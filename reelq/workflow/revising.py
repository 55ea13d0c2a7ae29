"""Give a video other profiles, another source or both, while its present outputs play on.

    fetch the source -> make every output as a remake -> all take over in one commit

If it fails or is cancelled, its outputs are parked with what they have made, and the video is as it
was. A retry goes on from there.
"""

from collections.abc import Sequence

from reelq.base.errors import Conflict
from reelq.planning.profile import Profile
from reelq.workflow import captioning, lifecycle
from reelq.workflow.output import Error, Need, Output, State, Workflow
from reelq.workflow.source import Source
from reelq.workflow.steps import Stage
from reelq.workflow.video import Priority, Revision, Video


def wanted_outputs(video: Video) -> list[Output]:
    """Those that a new source is to have. One that was added and came to nothing is left out."""
    if video.running_revision:
        return video.revised_outputs
    outputs = video.outputs.values()
    return [o for o in outputs if o.checked or o.need is Need.REQUIRED or not o.state.stopped]


def require_open(video: Video) -> None:
    """Work on a first source that nobody has seen fail is not thrown away for another."""
    decisive = (video.own, *(output for output in video.outputs.values() if output.is_decisive))
    if any(map(video.can_go_on, decisive)) and not video.awaits_download:
        message = "The video is still being encoded. Wait for it, or cancel it first."
        raise Conflict("wrong_state", message)


def begin(
    video: Video,
    profiles: Sequence[Profile],
    source: Source | None = None,
    priority: Priority | None = None,
    *,
    keeps_names: bool = False,
) -> Video:
    """It takes the place of an earlier revision. Of one that still runs, it keeps the source."""
    require_open(video)
    earlier = video.running_revision
    plain = profiles[0].name
    if keeps_names:
        plain = earlier.plain_profile if earlier else video.plainly_named
    source = source or (earlier.source if earlier else None)
    if not source and video.source.expired:
        raise Conflict("source_expired", "The video's source is no longer kept.")
    video = discard(video)
    outputs = {p.name: Output.of(p, Need.REQUIRED, video.new_key(p.name)) for p in profiles}
    if not video.has_good_output:
        return _started_over(video, outputs, source or video.source).but(plain_profile=plain)
    revision = Revision(
        source=source,
        profiles=tuple(outputs),
        plain_profile=plain,
        priority=priority,
        parked={name: output.but(in_background=True) for name, output in outputs.items()},
    )
    return video.but(revision=revision, admitted=False)


def _started_over(video: Video, outputs: dict[str, Output], source: Source) -> Video:
    """A video that has nothing good to show meanwhile simply begins again."""
    for workflow in video.workflows:
        video = lifecycle.stop(video, workflow.name, State.CANCELLED)
    return captioning.with_automatic(video, []).but(
        source=source,
        outputs=outputs,
        own=Workflow(),
        hidden=(),
        admitted=False,
        started_at=None,
        destinations=tuple(place.but(delivered_to=None) for place in video.destinations),
    )


def discard(video: Video) -> Video:
    """Without its revision or any other remake."""
    for name in (*video.remakes, *([""] if video.running_revision else [])):
        video = lifecycle.stop(video, name, State.CANCELLED)
    return video.but(revision=None, remakes={})


def resume(video: Video) -> Video:
    assert video.revision
    if not video.revision.source and video.source.expired:
        raise Conflict("source_expired", "The video's source is no longer kept.")
    parked = {
        name: output.but(state=State.PENDING, error=None, redone=())
        if output.state.stopped
        else output
        for name, output in video.revision.parked.items()
    }
    revision = video.revision.but(state=State.PENDING, error=None, parked=parked)
    return discard(video).but(revision=revision, admitted=False)


def with_outputs(video: Video, outputs: dict[str, Output]) -> Video:
    """For profiles that are added while it runs."""
    assert video.revision
    outputs = {name: output.but(in_background=True) for name, output in outputs.items()}
    revision = video.revision.but(profiles=(*video.revision.profiles, *outputs))
    if revision.parked:
        return video.but(revision=revision.but(parked=revision.parked | outputs))
    return _in_work(video.but(revision=revision), outputs)


def _in_work(video: Video, outputs: dict[str, Output]) -> Video:
    """Nothing more is made for old outputs of these names, whose steps have the same names."""
    for name in outputs.keys() & video.outputs.keys():
        old = video.in_work(name)
        video = lifecycle.stop(
            video, name, old.state if old.state.settled else State.CANCELLED, old.error
        )
    return video.but(remakes=video.remakes | outputs)


def without_output(video: Video, name: str) -> Video:
    """The caller has taken its remake away."""
    if not (revision := video.revision) or name not in revision.profiles:
        return video
    parked = {other: output for other, output in revision.parked.items() if other != name}
    profiles = tuple(other for other in revision.profiles if other != name)
    video = video.but(revision=revision.but(profiles=profiles, parked=parked))
    if all(output.need is Need.OPTIONAL for output in video.revised_outputs):
        message = "The video's revision needs this profile. Cancel that, or give it other profiles."
        raise Conflict("wrong_state", message)
    return video


def unpark_when_due(video: Video) -> Video:
    """Once it has its source and its turn."""
    revision = video.running_revision
    if not (revision and revision.parked and video.admitted and video.source_of("").key):
        return video
    return _in_work(discard(video).but(revision=revision.but(parked={})), revision.parked)


def conclude(video: Video, now: float) -> Video:
    """Let it take over if all that it needs is checked, or park it if any of that has stopped."""
    if not (revision := video.revision) or revision.parked:
        return video
    outputs = [video.remakes[name] for name in revision.profiles]
    needed = [output for output in outputs if output.need is not Need.OPTIONAL]
    if cause := next((each for each in (revision, *needed) if each.state.stopped), None):
        return _parked(video, revision.but(state=cause.state, error=cause.error))
    if all(output.skipped for output in needed):
        message = "The source meets none of the profiles' conditions, so nothing would be left."
        error = Error(code="all_skipped", message=message)
        return _parked(video, revision.but(state=State.FAILED, error=error))
    return _taken_over(video, revision, now) if all(o.checked for o in needed) else video


def _parked(video: Video, revision: Revision) -> Video:
    for name in revision.profiles:
        if not video.remakes[name].state.settled:
            video = lifecycle.stop(video, name, State.CANCELLED)
    parked = {name: video.remakes[name] for name in revision.profiles}
    repairs = {name: each for name, each in video.remakes.items() if name not in parked}
    return video.but(remakes=repairs, revision=revision.but(parked=parked))


def _taken_over(video: Video, revision: Revision, now: float) -> Video:
    new = {name: video.remakes[name] for name in revision.profiles}
    for name in video.outputs.keys() - new.keys():
        video = lifecycle.stop(video, name, State.CANCELLED)
    for old in video.outputs.values():
        video = lifecycle.retire(video, old, now)
    # Those that were ready have waited before their last stage, which delivers them.
    ready = {name: o.but(state=State.PENDING) for name, o in new.items() if o.checked}
    after = video.but(
        source=revision.source or video.source,
        outputs=new | ready,
        remakes={},
        revision=None,
        plain_profile=revision.plain_profile,
        # A source is kept for so many days from this time.
        settled_at=now if revision.source else video.settled_at,
        hidden=() if revision.source else video.hidden,
        own=Workflow(state=State.FINISHED, stage=Stage.DELIVER),
    )
    return captioning.carried_over(video, after)
