"""The fields of a video's hash. It holds everything, so that Redis keeps or loses a video whole.

record                                  the `Video`, as JSON
format, state, lock_version, owner      the parts of the record that Lua scripts read
commit                                  a random id of the last change to the hash
copies, unsaved                         what has been saved to storage; see `lineage.py`
event:<n>                               the video's latest events, as a ring buffer
message:<n>                             a recent webhook message, and the attempts to send it
running:<step>                          the seconds of video that a running step has processed
<digest>/profile                        all the settings of the encoding profile with that digest
<output id>/plan                        an output's encoding plan
<output id>/chunk/<n>                   the plan for one chunk, a stretch of video encoded as a step
<output id>/made/<kind>-<n>[_<segment>] the segments that one video or audio step has stored
spoken, spoken:<n>                      a digest of the captions, and their words, for search
job                                     the request, if it came through the Zencoder-compatible API
"""

import json
from collections.abc import Callable, Iterable, Sequence

from reelq.packaging.presentation import Made, Presentation, StepMedia
from reelq.planning.chunks import Chunk
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow.attempts import StepResult
from reelq.workflow.events import Event, Message
from reelq.workflow.output import Recipe, stored_form
from reelq.workflow.task import Kind, Span, Step
from reelq.workflow.video import FORMAT_VERSION, Video

Fields = dict[str, str]
# A function that takes names of fields in a video's hash and returns their values, like HMGET.
Reader = Callable[[Sequence[str]], Iterable[str | None]]

MAX_EVENTS = MAX_MESSAGES = 100
SPOKEN = "spoken"
OF_THE_RECORD = ("format", "state", "lock_version", "owner", "record")


def event(number: int) -> str:
    return f"event:{number % MAX_EVENTS}"


def message(number: int) -> str:
    return f"message:{number}"


def spoken(group: int) -> str:
    return f"{SPOKEN}:{group}"


def running(step: str) -> str:
    return f"running:{step}"


def profile(recipe: Recipe) -> str:
    return f"{recipe.digest}/profile"


def plan(key: str) -> str:
    return f"{key}/plan"


def chunk(key: str, index: int) -> str:
    return f"{key}/chunk/{index}"


def made(key: str, span: Span) -> str:
    return f"{key}/made/{span.name}"


def output_or_profile(field: str) -> str | None:
    """The part of a hash field's name before the slash, or None if it has no slash.

    That part is the id of the output, or the digest of the encoding profile, that the field is for.
    """
    key, slash, _ = field.partition("/")
    return key if slash else None


def outputs_and_profiles(video: Video) -> set[str]:
    """The ids of the video's outputs, and the digests of their encoding profiles.

    Hash fields named `<id or digest>/...` are kept only while their prefix is in this set.
    """
    return {*video.outputs, *(output.recipe.digest for output in video.outputs.values())}


def is_lasting(field: str) -> bool:
    """Whether a field of the video's hash is saved to storage.

    Fields that would be useless after a restore are not saved. They hold the progress of running
    steps, the last change's id, the snapshots' names, and the names of the unsaved fields.
    """
    return not (field.startswith("running:") or field in ("commit", "copies", "unsaved"))


def of_video(video: Video) -> Fields:
    values = (
        str(FORMAT_VERSION),
        video.state.value,
        str(video.lock_version),
        video.owner or "",
        video.model_dump_json(),
    )
    return dict(zip(OF_THE_RECORD, values, strict=True))


def of_new_video(video: Video, profiles: Iterable[Profile]) -> Fields:
    first = Event(time=video.created_at, type="state", state=video.state)
    video = video.but(tally=video.tally.but(events=1))
    return of_video(video) | of_profiles(video, profiles) | {event(0): first.model_dump_json()}


def of_profiles(video: Video, profiles: Iterable[Profile]) -> Fields:
    """The hash fields for those of `profiles` that the video uses."""
    recipes = ((Recipe.of(each), each) for each in profiles)
    return {
        profile(r): stored_form(each)
        for r, each in recipes
        if r.digest in outputs_and_profiles(video)
    }


def of_plan(key: str, whole: WholePlan) -> Fields:
    chunks = {
        chunk(key, index): each.model_dump_json(exclude_defaults=True)
        for index, each in enumerate(whole.chunks)
    }
    rest = whole.model_dump(mode="json", exclude={"chunks"}) | {"chunk_count": len(whole.chunks)}
    return {plan(key): json.dumps(rest), **chunks}


def of_result(step: Step, result: StepResult) -> Fields:
    found = of_plan(step.workflow, result.plan) if result.plan else {}
    if result.media:
        found[made(step.workflow, step.span)] = result.media.model_dump_json()
    return found


def video_in(fields: Fields) -> Video:
    return Video.model_validate_json(fields["record"])


def reader(fields: Fields) -> Reader:
    return lambda names: map(fields.get, names)


def read_events(video: Video, read: Reader) -> list[Event]:
    numbers = range(video.tally.events)[-MAX_EVENTS:]
    return [Event.model_validate_json(text) for text in read(list(map(event, numbers))) if text]


def read_messages(video: Video, read: Reader) -> list[Message]:
    names = list(map(message, range(video.tally.messages)[-MAX_MESSAGES:]))
    return [Message.model_validate_json(text) for text in read(names) if text]


def read_media(texts: Iterable[str | None], plan_id: str) -> list[StepMedia]:
    """Parse the JSON records of the segments stored for one video chunk or audio part.

    Each record covers a run of consecutive segments, and `texts` must be in playback order. A
    record is left out if it was made under an encoding plan other than `plan_id`, or if an earlier
    record already covers its first segment.
    """
    found: list[StepMedia] = []
    for media in map(StepMedia.model_validate_json, filter(None, texts)):
        is_covered = found and (found[-1].end is None or media.first < found[-1].end)
        if media.plan == plan_id and not is_covered:
            found.append(media)
    return found


def read_presentation(key: str, content: Fields) -> Presentation | None:
    """The encoding plan of the output with id `key`, with the segments made so far.

    They are parsed from `content`, the video's hash. None if the output has not been planned yet.
    """
    if not (text := content.get(plan(key))):
        return None
    document = json.loads(text)
    chunks = [
        Chunk.model_validate_json(content[chunk(key, index)])
        for index in range(document["chunk_count"])
    ]
    whole = WholePlan.model_validate(document | {"chunks": chunks})

    def all_made(kind: Kind, segments: list[int]) -> list[Made]:
        """The records of the segments made so far, for all video chunks or all audio parts.

        `segments` has the number of segments in each chunk or part. A record covers a run of
        segments, and its hash field is named after the first of them. A run can start at any
        segment, so every possible field name is looked up.
        """
        return [
            Made(index, media)
            for index, count in enumerate(segments)
            for media in read_media(
                (content.get(made(key, Span(kind, index, n))) for n in range(count)), whole.id
            )
        ]

    return Presentation(
        whole,
        all_made(Kind.CHUNK, [len(each.cuts) for each in whole.chunks]),
        all_made(Kind.SOUND, [len(SoundGrid(whole, part).segments) for part in whole.sound_parts]),
    )
