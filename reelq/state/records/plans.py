"""Read an output's encoding profile, encoding plan and list of segments from the video's hash.

They are separate fields of that Redis hash, so that an encoding job reads only what it needs.
"""

from reelq.base.errors import no_such_video
from reelq.packaging.presentation import Presentation, StepMedia
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields, videos
from reelq.storage import offload
from reelq.workflow.output import Output
from reelq.workflow.task import Span, Step

# Return the fields of the hash KEYS[1] whose names start with ARGV[1], as one string with names and
# values on alternate lines. No name or value contains a line break.
_FIELDS_OF = """
local found = {}
for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
  if string.sub(name, 1, #ARGV[1]) == ARGV[1] then
    found[#found + 1] = name .. '\\n' .. redis.call('HGET', KEYS[1], name)
  end
end
return table.concat(found, '\\n')
"""


def _field(video_id: str, name: str) -> str:
    [text] = videos.reader(video_id)([name])
    if text is None:
        raise no_such_video()
    return text


def profile(video_id: str, output: Output) -> Profile:
    return Profile.model_validate_json(_field(video_id, fields.profile(output.recipe)))


def plan(video_id: str, key: str) -> Plan:
    return Plan.model_validate_json(_field(video_id, fields.plan(key)))


def chunk(video_id: str, key: str, index: int) -> Chunk:
    return Chunk.model_validate_json(_field(video_id, fields.chunk(key, index)))


def made_with(video_id: str, key: str, plan_id: str, span: Span) -> StepMedia | None:
    """The record of the stored run of segments that includes segment number `span.first`.

    `key` is the output's id, and `span` says which video chunk or audio part the segment is in.
    Segments made under an encoding plan other than `plan_id` are ignored. Returns None if the
    segment has not been made.
    """
    names = [fields.made(key, span._replace(first=first)) for first in range(span.first + 1)]
    found = fields.read_media(videos.reader(video_id)(names), plan_id)[-1:]
    return next((media for media in found if media.end is None or span.first < media.end), None)


def bytes_replaced_by(video_id: str, step: Step, media: StepMedia) -> int:
    """The total size of the stored segments that `media`, the step's new result, replaces."""
    count = len(next(iter(media.tracks.values())).segments)
    spans = (step.span._replace(first=media.first + number) for number in range(count))
    texts = videos.reader(video_id)([fields.made(step.workflow, span) for span in spans])
    return sum(old.size for old in fields.read_media(texts, media.plan))


def presentation(video_id: str, output: Output) -> Presentation:
    """An output's encoding plan, with the segments made so far. The output must have a plan.

    Parsing these is slow for a long video, so the web process does it on another thread.
    """
    text = redis().eval(_FIELDS_OF, 1, keys.video(video_id), f"{output.id}/")

    def parse() -> Presentation | None:
        words = text.split("\n")
        return fields.read_presentation(output.id, dict(zip(words[::2], words[1::2], strict=False)))

    if found := offload.compute(parse):
        return found
    raise no_such_video()
