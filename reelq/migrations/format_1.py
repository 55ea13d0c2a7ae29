"""Turn what release 0.1 stored into format 2. These are pure functions on its JSON.

Format 1 kept one list of steps and one state for the whole video. It stored each encoding plan in a
single field of the video's Redis hash. A video's event history was a separate Redis list, and its
webhook messages were a separate Redis hash.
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
from reelq.workflow import pipelines
from reelq.workflow.output import Outline
from reelq.workflow.task import Kind, Span, Stage, State

Json = dict[str, Any]
Plans = Mapping[str, WholePlan]
_UNCHANGED = (
    *("id", "play_key", "created_at", "name", "priority", "private", "external_id", "number"),
    *("once", "metadata", "base_url", "webhooks", "destinations", "playlists", "lock_version"),
    *("state", "error", "started_at", "settled_at"),
)
_DONE = {"state": State.FINISHED, "stage": Stage.DELIVER, "error": None}


def convert(old: Mapping[str, str], events: Sequence[str], messages: Iterable[str] = ()) -> Fields:
    """Convert a video's Redis hash, history and webhook messages to one hash in format 2."""
    record = json.loads(old["record"])
    profiles = {n: Profile.model_validate_json(old[f"profile:{n}"]) for n in record["profiles"]}
    plans = {n: _plan(json.loads(old[f"plan:{n}"])) for n in profiles if f"plan:{n}" in old}
    video = video_of(record, profiles, plans)
    new = {"format": "2", "format_1_version": old["lock_version"]}
    new |= {f"{name}/profile": old[f"profile:{name}"] for name in profiles}
    for name, plan in plans.items():
        new |= fields.of_plan(name, plan)
        for kind, count in ((Kind.CHUNK, len(plan.chunks)), (Kind.SOUND, len(plan.sound_parts))):
            for span in (Span(kind, index) for index in range(count)):
                if text := old.get(f"piece:{name}-{span.name}"):
                    new[fields.made(name, span)] = text
                    video["outputs"][name]["segment_bytes"] += _streamed_bytes(text, plan)
    documents = sorted(
        map(json.loads, messages), key=lambda m: (m["time"], m["event"] != "playable")
    )
    for number, document in enumerate(documents):
        then = video_of(document["video"], profiles, plans)
        new[fields.message(number)] = json.dumps(document | {"number": number, "video": then})
    new |= {fields.event(number): text for number, text in enumerate(events)}
    if record["zencoder"]:
        new["zencoder"] = json.dumps(record["zencoder"])
    video["tally"] |= {"events": len(events), "messages": len(documents)}
    return new | {"record": json.dumps(video)}


def _plan(old: Json) -> WholePlan:
    profile = Profile.model_validate(old["profile"])
    rungs = tuned(profile, Fraction(old["rate"]), old["rungs"])
    frames = old["chunks"][-1]["end"] if old["chunks"] else 0
    return WholePlan.model_validate(
        old | {"rungs": rungs, "frames": frames, "converts_large_bt601": True}
    )


def _streamed_bytes(text: str, plan: WholePlan) -> int:
    piece = json.loads(text)
    if not piece["streamed"] or piece["plan"] != plan.id:
        return 0
    return sum(segment["size"] for run in piece["tracks"].values() for segment in run["segments"])


def video_of(old: Json, profiles: Mapping[str, Profile], plans: Plans) -> Json:
    steps = [*(slot["step"] for slot in old["slots"].values()), *old["todo"]]
    # In format 2, `own` holds the work that belongs to the video rather than to one output. Format
    # 1 did not say which output a warning was about, so all warnings go in `own`.
    own: Json = {"warnings": old["warnings"]}
    reached = [n for n, place in enumerate(old["destinations"]) if place["delivered_to"]]
    own |= {"delivered": reached} if any(not step["profile"] for step in steps) else _DONE
    video = {name: old[name] for name in _UNCHANGED} | {
        "source": {
            **{name: old[name] for name in ("size", "blocks", "upload")},
            **{name: old[f"source_{name}"] for name in ("expired", "url", "version", "facts")},
            "key": old["source"],
        },
        "captions": {n: file for n, file in old["outputs"].items() if not file["profile"]},
        "tally": {"attempts": old["attempts"], "worker_seconds": old["worker_seconds"]},
        "changed_at": old["settled_at"] or old["created_at"],
        "outputs": {n: _output(old, each, plans.get(n), steps) for n, each in profiles.items()},
        "own": own,
    }
    if not State(old["state"]).stopped:
        return video
    # Format 1 had one state for the whole video, and a failure of any profile, even one added
    # later, failed the video. Format 2 has a state for each output and for `own`, so copy the
    # video's failed or cancelled state to each of those that is unfinished.
    for workflow in (own, *video["outputs"].values()):
        if not State(workflow.get("state", State.PENDING)).settled:
            workflow |= {"state": old["state"], "error": old["error"]}
    if any(output["need"] == "added" for output in video["outputs"].values()):
        # What failed or was cancelled is a profile that was added after the original outputs were
        # complete and delivered. In format 2, such a video is finished.
        return video | {"own": own | _DONE, "state": State.FINISHED, "error": None}
    return video


def _output(old: Json, profile: Profile, plan: WholePlan | None, steps: list[Json]) -> Json:
    name = profile.name
    left = [step for step in steps if step["profile"] == name]
    stages = [pipelines.stage_of(Kind(step["kind"])) for step in left]
    stage = min(stages, key=list(Stage).index, default=None)
    job = old["remote_jobs"].get(name)
    output = {
        "name": name,
        "key": name,
        "need": "added" if old["checked"] and name not in old["checked"] else "required",
        "remote": profile.remote and not plan and all(s["kind"] != Kind.PREPARE for s in left),
        # An output that has a remote job's id but is back in the planning stage is waiting to be
        # resubmitted, because the remote encoder lost the job. Drop that job.
        "remote_job": None if stage is Stage.PLAN and job and job["id"] else job,
        "redone": [step for step in old["redone"] if step.startswith(f"{name}-")],
        "started_at": old["started_at"],
        "segment_bytes": 0,
    }
    if stage is Stage.PLAN or (name not in old["lengths"] and not left):
        return output
    if stage in (Stage.ENCODE, Stage.CHECK) and profile.picture_codec == "av1":
        # Drop the progress and encode from the start: AV1 chunks encoded now could not be joined to
        # those that release 0.1 made.
        return output
    if stage is Stage.ENCODE and output["remote"] and State(old["state"]).stopped:
        # The job at the remote encoder was cancelled with the video, so a retry must submit a new
        # one.
        return output | {"remote_job": None}
    todo = [step for step, its_stage in zip(left, stages, strict=True) if its_stage is stage]
    output |= {
        "seconds": old["lengths"].get(name),
        "renditions": [each for each in old["renditions"] if each["profile"] == name],
        "checks": [check for check in old["checks"] if check["profile"] == name],
        "files": {n: file for n, file in old["outputs"].items() if file["profile"] == name},
        **(_progress(name, plan, todo) if plan else {}),
    }
    # `old` may be the copy of the video in a webhook message, which never lists steps. An empty
    # list therefore does not prove that the output is done, so use the video's state.
    if not steps and name not in old["checked"]:
        return output | {"state": old["state"]}
    if stage is None:
        return output | _DONE | {"checked": True, "whole": True}
    return output | {"stage": stage, "todo": todo}


def _progress(name: str, plan: WholePlan, todo: list[Json]) -> Json:
    outline = Outline.of(plan)
    left = [Span(Kind(run["kind"]), run["index"] + n) for run in todo for n in range(run["count"])]
    frames_left = sum(plan.chunks[s.index_in_plan].frames for s in left if s.kind is Kind.CHUNK)
    opening = pipelines.needed_to_play(outline)
    return {
        "outline": outline.model_dump(),
        "needed_to_play": [f"{name}-{span.name}" for span in left if span.name in opening],
        "work_done": plan.time_of(plan.frames - frames_left),
    }
