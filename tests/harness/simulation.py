"""The real service with the encoders taken out, so that a video's whole life takes a moment.

A source is a name, such as `A`. Whatever is made of it says in words what it shows: a segment or
a download holds `shows A 3.00 5.00`, and the subtitle for second 3 reads `Asub3`.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from unittest import mock

from jobs import segments
from jobs.runtime.runner import step
from reelq.durability import records
from reelq.library import tracks
from reelq.packaging.captions import Cue
from reelq.packaging.presentation import Segment, SegmentRun
from reelq.planning.plan import LEAD_SECONDS
from reelq.planning.sound_grid import SoundGrid
from reelq.planning.source import Chapter, Frames, Picture, Sound, SourceFacts, Subtitle
from reelq.state.records import plans
from reelq.storage import storage
from reelq.storage.scratch import scratch
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Speech
from reelq.workflow.tracks import SPEECH, has_edited_chapters

SECONDS = 16
speech = SimpleNamespace(times_asked=0)  # Each transcription that a person asks for has new words.


@cache
def _facts(name):
    times = [number / 10 for number in range(10 * SECONDS)]
    return SourceFacts(
        container="mov",
        picture=Picture(index=0, codec="prores", width=320, height=180),
        frames=Frames(times=times, keyframes=times[::10], end=SECONDS),
        sounds=(Sound(index=1, codec="pcm", channels=2, sample_rate=48000, start=0, end=SECONDS),),
        subtitles=(Subtitle(index=2, codec="subrip", language="de"),),
        chapters=tuple(Chapter(start=n, end=n + 1, title=f"{name}chap{n}") for n in range(SECONDS)),
    )


def _name(key):
    return storage().read(key).decode()


def _cues(family):
    return [Cue(second + 0.1, second + 0.9, f"{family}{second}") for second in range(SECONDS)]


def _shows(plan, start, seconds):
    """`start` is on the output's clock."""
    start += plan.start
    return f"shows {_name(plan.input)} {start:.2f} {start + seconds:.2f}".encode()


def _run(job, name, codec, timescale, start, ticks):
    """Write a track's segments for the step."""
    (job.out / f"{name}.mp4").write_text("init")
    made, at = [], start
    for number, length in enumerate(ticks):
        content = _shows(job.plan, at / timescale, length / timescale)
        (job.out / f"{name}-{number}.m4s").write_bytes(content)
        made.append(Segment(size=len(content), crc=0, ticks=length))
        at += length
    start += LEAD_SECONDS * timescale
    return SegmentRun(codec=codec, setup=0, timescale=timescale, start=start, segments=made)


def _chunk(job):
    plan, chunk = job.plan, plans.chunk(job.video.id, job.output.id, job.step.index)
    ticks = [(end - start) * plan.frame_ticks for start, end in chunk.segments]
    timing = plan.timescale, chunk.start * plan.frame_ticks, ticks
    runs = {rung.name: _run(job, rung.name, "avc1.64001e", *timing) for rung in plan.rungs}
    return StepResult(media=job.media(runs), work=plan.time_of(chunk.frames))


def _sound(job):
    part = job.plan.sound_parts[job.step.index]
    ticks = SoundGrid(job.plan, part).segment_samples
    return StepResult(
        media=job.media({part.name: _run(job, part.name, "mp4a.40.2", 48000, 0, ticks)})
    )


def _file(job, name, role, start, seconds):
    (job.out / name).write_bytes(_shows(job.plan, start, seconds))
    return job.file(name, role, "2x2" if role == "poster" else "")


def _download(job):
    return StepResult(files=[_file(job, job.plan.file_name, "media", 0, job.plan.seconds)])


def _download_with_chapters(job):
    [file] = _download(job).files
    has_chapters = not has_edited_chapters(job.video.tracks, job.output.source)
    return StepResult(files=[file.but(has_chapters=has_chapters)])


def _pictures(job):
    posters = (
        [_file(job, "poster.jpg", "poster", job.plan.seconds / 2, 0)] if job.plan.frames else []
    )
    return StepResult(files=posters)


def _listen(job):
    return StepResult(speech=Speech(folder=job.slot.folder, parts=0))


def _caption(job):
    clip = job.output.clip
    cues = [
        cue
        for cue in _cues(f"{_name(job.source.key)}said{'x' * speech.times_asked}")
        if clip.start < cue.start < clip.stop
    ]
    track = job.track("captions-en-auto.vtt", cues, "captions", SPEECH)
    return StepResult(tracks=[track.but(origin="speech", language="en", span=clip)])


def _for_a_viewer(track, run, viewer):
    with scratch() as folder:
        for segment in run:
            start = 0
            if track.rung:
                span = segment.span
                start = track.plan.time_of(track.chunk(span.index_in_plan).cuts[span.first])
            (folder / "segment").write_bytes(
                _shows(track.plan, start, segment.seconds * bool(track.rung))
            )
            segments._publish(track, segment, folder / "segment", viewer)


def _poster(video_id, seconds):
    video = records.find(video_id)
    tracks.planned_seconds(video)
    moment = video.window.start + seconds
    content = f"chosen {_name(video.source.key)} {moment:.2f}".encode()
    return tracks.set_poster(video, content, (2, 2), seconds)


def _nothing(*_):
    return StepResult()


STEPS = {
    "chunk.run": _chunk,
    "sound.run": _sound,
    "verify.run": _nothing,
    "compare.run": _nothing,
    "assemble.run": _download_with_chapters,
    "gif.run": _download,
    "pictures.run": _pictures,
    "speech.fetch_model": _nothing,
    "speech.listen": _listen,
    "speech.caption": _caption,
}
OTHERS = {
    "jobs.prepare.examine": lambda job: (job.source.key, _facts(_name(job.source.key))),
    "jobs.subtitles._inputs": lambda job, _: nullcontext(_name(job.source.key)),
    "reelq.media.probe.subtitles.extract": lambda _, name, *rest: _cues(f"{name}sub"),
    "jobs.segments._make": _for_a_viewer,
    "reelq.library.posters.set_from_time": _poster,
    "reelq.speech.calls.require_model": _nothing,
    "jobs.runtime.runner.heartbeat": lambda attempt: nullcontext(),
}


@contextmanager
def without_encoders():
    with ExitStack() as stack:
        for name, work in STEPS.items():
            stack.enter_context(mock.patch(f"jobs.{name}", step(work)))
        for name, stand_in in OTHERS.items():
            stack.enter_context(mock.patch(name, stand_in))
        yield
