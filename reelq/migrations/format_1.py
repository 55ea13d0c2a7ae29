"""Turn what the first release stored into format 2. These are pure functions on its JSON.

Format 1 kept one list of steps and one state for the whole video, a plan in one field, and a
video's timeline and webhook messages in keys of their own.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from reelq.planning.encoding import tuned
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile
from reelq.state.records import fields
from reelq.state.records.fields import Fields
from reelq.workflow import order
from reelq.workflow.outline import Outline
from reelq.workflow.output import Error, Need, Output, RemoteJob, State, Workflow
from reelq.workflow.source import Source
from reelq.workflow.steps import Kind, Stage, Step
from reelq.workflow.timeline import Message
from reelq.workflow.video import Tally, Video

Json = dict[str, Any]
_UNCHANGED = (
    *("id", "play_key", "created_at", "name", "priority", "private", "external_id", "number"),
    *("once", "metadata", "base_url", "webhooks", "destinations", "playlists", "lock_version"),
    *("state", "error", "started_at", "settled_at"),
)


def convert(old: Mapping[str, str], events: Sequence[str], messages: Iterable[str] = ()) -> Fields:
    """The fields of the new hash. Steps that were handed out go back to their lists."""
    record = json.loads(old["record"])
    profiles = {n: Profile.model_validate_json(old[f"profile:{n}"]) for n in record["profiles"]}
    plans = {n: _plan(json.loads(old[f"plan:{n}"])) for n in profiles if f"plan:{n}" in old}
    new = {"format_1_version": old["lock_version"]}
    segment_bytes = dict.fromkeys(profiles, 0)
    for name, plan in plans.items():
        new |= fields.of_plan(name, plan)
        for kind, count in ((Kind.CHUNK, len(plan.chunks)), (Kind.SOUND, len(plan.sound_parts))):
            for index in range(count):
                if text := old.get(f"piece:{name}-{kind}-{index}"):
                    new[fields.made(name, kind, index)] = text
                    segment_bytes[name] += _streamed_bytes(json.loads(text), plan)
    video = video_of(record, profiles, plans)
    outputs = {n: o.but(segment_bytes=segment_bytes[n]) for n, o in video.outputs.items()}
    documents = sorted(
        map(json.loads, messages), key=lambda m: (m["time"], m["event"] != "playable")
    )
    for number, document in enumerate(documents):
        then = video_of(document["video"], profiles, plans)
        message = Message.model_validate(document | {"number": number, "video": then})
        new[fields.message(number)] = message.model_dump_json()
    new |= {fields.event(number): text for number, text in enumerate(events)}
    if record["zencoder"]:
        new["zencoder"] = json.dumps(record["zencoder"])
    tally = video.tally.but(events=len(events), messages=len(documents))
    video = video.but(outputs=outputs, tally=tally)
    return new | fields.of_profiles(video, profiles.values()) | fields.of_video(video)


def _plan(old: Json) -> WholePlan:
    profile = Profile.model_validate(old["profile"])
    rungs = tuned(profile, Fraction(old["rate"]), old["rungs"])
    frames = old["chunks"][-1]["end"] if old["chunks"] else 0
    return WholePlan.model_validate(
        old | {"rungs": rungs, "frames": frames, "converts_large_bt601": True}
    )


def _streamed_bytes(piece: Json, plan: WholePlan) -> int:
    if not piece["streamed"] or piece["plan"] != plan.id:
        return 0
    return sum(segment["size"] for run in piece["tracks"].values() for segment in run["segments"])


def video_of(old: Json, profiles: Mapping[str, Profile], plans: Mapping[str, WholePlan]) -> Video:
    source = Source(
        key=old["source"],
        size=old["size"],
        expired=old["source_expired"],
        url=old["source_url"],
        version=old["source_version"],
        blocks=old["blocks"],
        upload=old["upload"],
        facts=old["source_facts"],
    )
    video = Video.model_validate(
        {name: old[name] for name in _UNCHANGED}
        | {
            "source": source,
            "captions": {n: file for n, file in old["outputs"].items() if not file["profile"]},
            "tally": Tally(attempts=old["attempts"], worker_seconds=old["worker_seconds"]),
            "changed_at": old["settled_at"] or old["created_at"],
        }
    )
    left = [*(slot["step"] for slot in old["slots"].values()), *old["todo"]]
    steps = [Step.model_validate(step) for step in left]
    outputs = {
        name: _output(old, video, profile, plans.get(name), steps)
        for name, profile in profiles.items()
    }
    video = video.but(outputs=outputs, own=_own(old, video, steps))
    return _with_state(video, old)


def draft_of(old: Json, profiles: Mapping[str, Profile]) -> Video:
    """The video of an upload that is still arriving, for which nothing has been done yet."""
    return video_of(old, profiles, {}).but(own=Workflow())


def _own(old: Json, video: Video, steps: list[Step]) -> Workflow:
    """The video's own workflow also takes the warnings, which had no profile."""
    own = Workflow(warnings=old["warnings"])
    if not any(step.profile == "" for step in steps):
        return own.but(state=State.FINISHED, stage=Stage.DELIVER)
    reached = (n for n, place in enumerate(video.destinations) if place.delivered_to)
    return own.but(delivered=tuple(reached))  # From no stage, it finds what is left to do.


def _output(
    old: Json, video: Video, profile: Profile, plan: WholePlan | None, steps: list[Step]
) -> Output:
    name = profile.name
    left = [step for step in steps if step.profile == name]
    was_added = bool(old["checked"]) and name not in old["checked"]
    output = Output.of(profile, Need.ADDED if was_added else Need.REQUIRED)
    stages = list(order.ORDER)
    stage = min((order.stage_of(step.kind) for step in left), key=stages.index, default=None)
    job = old["remote_jobs"].get(name)
    output = output.but(
        remote=profile.remote and not plan and not any(s.kind is Kind.PREPARE for s in left),
        remote_job=RemoteJob.model_validate(job) if job else None,
        redone=tuple(step for step in old["redone"] if step.startswith(f"{name}-")),
        started_at=old["started_at"],
    )
    if stage is Stage.PLAN and output.remote_job and output.remote_job.id:
        output = output.but(remote_job=None)  # The remote had lost it.
    if stage is Stage.PLAN or (name not in old["lengths"] and not left):
        return output
    if stage in (Stage.ENCODE, Stage.CHECK) and profile.picture_codec == "av1":
        return output  # It starts again, as today's chunks of AV1 would not join those it has.
    if stage is Stage.ENCODE and output.remote and State(old["state"]).stopped:
        return output.but(remote_job=None)  # The job was cancelled, so a retry makes a new one.
    outline = Outline.of(plan) if plan else None
    output = Output.model_validate(
        dict(output)
        | {
            "outline": outline,
            "seconds": old["lengths"].get(name),
            "renditions": [each for each in old["renditions"] if each["profile"] == name],
            "checks": [check for check in old["checks"] if check["profile"] == name],
            "files": {n: file for n, file in old["outputs"].items() if file["profile"] == name},
        }
    )
    todo = tuple(
        order.step(step.kind, step.index, video, output).but(count=step.count)
        for step in left
        if order.stage_of(step.kind) is stage
    )
    if not steps and name not in old["checked"]:  # A webhook's copy of the video had no steps.
        return output.but(state=State(old["state"]))
    if stage is None:
        done = output.but(stage=Stage.DELIVER, state=State.FINISHED, checked=True, whole=True)
        return done.but(work_done=done.work_total)
    return _with_progress(output.but(stage=stage, todo=todo), plan)


def _with_progress(output: Output, plan: WholePlan | None) -> Output:
    if not (plan and output.outline):
        return output
    left = [(run.kind, run.index + n) for run in output.todo for n in range(run.count)]
    names = {Step(kind=kind, profile=output.name, index=index).name for kind, index in left}
    frames_left = sum(plan.chunks[index].frames for kind, index in left if kind is Kind.CHUNK)
    opening = order.needed_to_play(output.name, output.outline)
    return output.but(
        needed_to_play=tuple(name for name in opening if name in names),
        work_done=plan.time_of(plan.frames - frames_left),
    )


def _with_state(video: Video, old: Json) -> Video:
    """Format 1 stopped the whole video when any profile failed, added ones too."""
    if not video.state.stopped:
        return video
    error = Error.model_validate(old["error"]) if old["error"] else None
    for workflow in video.workflows:
        if not workflow.state.settled:
            video = video.with_workflow(workflow.but(state=video.state, error=error))
    if any(output.need is Need.ADDED for output in video.outputs.values()):
        # What it was created with is whole and delivered. Added outputs deliver themselves.
        own = video.own.but(state=State.FINISHED, stage=Stage.DELIVER, error=None)
        return video.but(own=own, state=State.FINISHED, error=None)
    return video
