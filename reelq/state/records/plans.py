"""Read an output's profile, plan and segments. A step reads only the fields that it needs."""

from reelq.base.errors import no_such_video
from reelq.packaging.presentation import Presentation, StepMedia
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.state.records import fields, videos
from reelq.workflow.output import Output
from reelq.workflow.steps import Span


def _field(video_id: str, name: str) -> str:
    [text] = videos.reader(video_id)([name])
    if text is None:
        raise no_such_video()
    return text


def profile(video_id: str, output: Output) -> Profile:
    return Profile.model_validate_json(_field(video_id, fields.profile(output.key)))


def plan(video_id: str, key: str) -> Plan:
    return Plan.model_validate_json(_field(video_id, fields.plan(key)))


def chunk(video_id: str, key: str, index: int) -> Chunk:
    return Chunk.model_validate_json(_field(video_id, fields.chunk(key, index)))


def made_with(video_id: str, key: str, plan_id: str, span: Span) -> StepMedia | None:
    """What has been made of this plan that has the span's first segment, if anything has."""
    firsts = range(span.first, -1, -1)
    names = [fields.made(key, span.kind, span.index_in_plan, first) for first in firsts]
    found = map(StepMedia.model_validate_json, filter(None, videos.reader(video_id)(names)))
    nearest = next((media for media in found if media.plan == plan_id), None)
    return nearest if nearest and (nearest.end is None or span.first < nearest.end) else None


def presentation(video_id: str, output: Output) -> Presentation:
    """Of an output that has been planned."""
    if found := fields.read_presentation(output.key, videos.reader(video_id)):
        return found
    raise no_such_video()
