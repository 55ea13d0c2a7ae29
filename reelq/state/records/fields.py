"""The fields of a video's hash. It holds everything, so that Redis keeps or loses a video whole.

format, state, lock_version, record     the `Video`
commit                                  names the last change
copies, unsaved                         see `lineage.py`
event:<n>                               the timeline, as a ring
message:<n>                             one of the latest webhook messages, and its tries
running:<step>                          how far a running step has come
running:<step>:end                      the segment at which it has been told to stop
<key>/profile, <key>/plan               of the output with that key
<key>/chunk/<n>                         one chunk of its plan
<key>/made/<kind>-<n>[_<segment>]       what one of its chunk or sound steps has stored
spoken, spoken:<n>                      a digest of its captions, and their words; see `said.py`
zencoder                                the job, if the video came through that API
"""

import json
from collections.abc import Callable, Iterable, Sequence

from reelq.packaging.presentation import Made, Presentation, StepMedia
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow.result import StepResult
from reelq.workflow.steps import Kind, Step, step_name
from reelq.workflow.timeline import Event, Message
from reelq.workflow.video import FORMAT_VERSION, Video

Fields = dict[str, str]
Reader = Callable[[Sequence[str]], Iterable[str | None]]  # Gives the values of these fields.

MAX_EVENTS = MAX_MESSAGES = 100
SPOKEN = "spoken"
OF_THE_RECORD = ("format", "state", "lock_version", "record")


def event(number: int) -> str:
    return f"event:{number % MAX_EVENTS}"


def message(number: int) -> str:
    return f"message:{number}"


def spoken(group: int) -> str:
    return f"{SPOKEN}:{group}"


def running(step: str) -> str:
    return f"running:{step}"


def running_end(step: str) -> str:
    return f"running:{step}:end"


def profile(key: str) -> str:
    return f"{key}/profile"


def plan(key: str) -> str:
    return f"{key}/plan"


def chunk(key: str, index: int) -> str:
    return f"{key}/chunk/{index}"


def made(key: str, kind: Kind, index: int, first: int = 0) -> str:
    return f"{key}/made/{step_name('', kind, index, first)}"


def output_key(field: str) -> str | None:
    key, slash, _ = field.partition("/")
    return key if slash else None


def is_lasting(field: str) -> bool:
    """Whether it belongs in storage's copy. The others only mean something to this Redis."""
    return not (field.startswith("running:") or field in ("commit", "copies", "unsaved"))


def of_video(video: Video) -> Fields:
    values = (
        str(FORMAT_VERSION),
        video.state.value,
        str(video.lock_version),
        video.model_dump_json(),
    )
    return dict(zip(OF_THE_RECORD, values, strict=True))


def of_new_video(video: Video, profiles: Iterable[Profile]) -> Fields:
    first = Event(time=video.created_at, type="state", state=video.state)
    video = video.but(tally=video.tally.but(events=1))
    return of_video(video) | of_profiles(video, profiles) | {event(0): first.model_dump_json()}


def of_profiles(video: Video, profiles: Iterable[Profile]) -> Fields:
    parked = video.running_revision.parked if video.running_revision else {}
    newest = video.outputs | video.remakes | parked
    taken = (each for each in profiles if each.name in newest)
    return {profile(newest[each.name].key): each.model_dump_json() for each in taken}


def of_plan(key: str, whole: WholePlan) -> Fields:
    chunks = {
        chunk(key, index): each.model_dump_json(exclude_defaults=True)
        for index, each in enumerate(whole.chunks)
    }
    rest = whole.model_dump(mode="json", exclude={"chunks"}) | {"chunk_count": len(whole.chunks)}
    return {plan(key): json.dumps(rest), **chunks}


def of_result(key: str, step: Step, result: StepResult) -> Fields:
    found = of_plan(key, result.plan) if result.plan else {}
    if result.media:
        found[made(key, step.kind, step.index, step.first)] = result.media.model_dump_json()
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


def read_presentation(key: str, read: Reader) -> Presentation | None:
    """None if the output has no plan yet."""
    [text] = read([plan(key)])
    if not text:
        return None
    document = json.loads(text)
    indexes = range(document["chunk_count"])
    chunks = [json.loads(each or "") for each in read([chunk(key, index) for index in indexes])]
    whole = WholePlan.model_validate(document | {"chunks": chunks})

    def all_made(kind: Kind, segments: list[int]) -> list[Made]:
        """Any segment may be the first that a step has made."""
        places = [(index, first) for index, count in enumerate(segments) for first in range(count)]
        texts = read([made(key, kind, *place) for place in places])
        found = (
            Made(index, StepMedia.model_validate_json(text))
            for (index, _), text in zip(places, texts, strict=True)
            if text
        )
        return [each for each in found if each.media.plan == whole.id]

    return Presentation(
        whole,
        all_made(Kind.CHUNK, [len(each.cuts) for each in whole.chunks]),
        all_made(Kind.SOUND, [len(SoundGrid(whole, part).segments) for part in whole.sound_parts]),
    )
