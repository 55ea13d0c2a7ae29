"""Read an output's profile, plan and segments. A step reads only the fields that it needs."""

from reelq.base.errors import no_such_video
from reelq.packaging.presentation import Presentation
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.state import fields, videos
from reelq.workflow.output import Output


def _field(video_id: str, name: str) -> str:
    [text] = videos.reader(video_id)([name])
    if text is None:
        raise no_such_video()
    return text


def profile(video_id: str, output: Output) -> Profile:
    return Profile.model_validate_json(_field(video_id, fields.profile(output.key)))


def plan(video_id: str, output: Output) -> Plan:
    return Plan.model_validate_json(_field(video_id, fields.plan(output.key)))


def chunk(video_id: str, output: Output, index: int) -> Chunk:
    return Chunk.model_validate_json(_field(video_id, fields.chunk(output.key, index)))


def presentation(video_id: str, output: Output) -> Presentation:
    """Of an output that has been planned."""
    if found := fields.read_presentation(output.key, videos.reader(video_id)):
        return found
    raise no_such_video()
