"""Videos, plans and segments without any media, for tests of what is decided from them."""

from fractions import Fraction
from functools import cache

from reelq.packaging.presentation import Made, Presentation, Segment, SegmentRun, StepMedia
from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.plan import LEAD_SECONDS
from reelq.planning.planner import make_plan
from reelq.planning.source import Frames, Picture, Sound, SourceFacts
from reelq.planning.trim import WHOLE
from reelq.workflow import revisions
from reelq.workflow.output import recipes_of
from reelq.workflow.version import Source
from reelq.workflow.video import Video


def profile(base="web", **options):
    return choose({"extends": base, **options}, BUILT_IN)[0]


@cache
def plan(chosen, seconds=14, size=(854, 480), languages=("en",), id="plan"):
    times = [float(Fraction(n, 25)) for n in range(25 * seconds)]
    sounds = tuple(
        Sound(
            index=n + 1,
            codec="pcm",
            channels=2,
            sample_rate=48000,
            language=language,
            start=0,
            end=seconds,
        )
        for n, language in enumerate(languages)
    )
    source = SourceFacts(
        container="mov",
        picture=Picture(index=0, codec="prores", width=size[0], height=size[1]),
        frames=Frames(times=times, keyframes=times[::25], end=seconds),
        sounds=sounds,
    )
    return make_plan(source, chosen, id=id, input="source", may_copy=False, workers=2)


def presentation(whole, chunks=None):
    """With the first so many chunks made. A rung takes a byte for each 100 pixels of each frame."""

    def rung_run(rung, chunk):
        segments = [
            Segment(
                size=rung.pixels * (end - start) // 100,
                crc=0,
                ticks=(end - start) * whole.frame_ticks,
            )
            for start, end in chunk.segments
        ]
        start = LEAD_SECONDS * whole.timescale + chunk.start * whole.frame_ticks
        return SegmentRun(
            codec="avc1.64001e", setup=0, timescale=whole.timescale, start=start, segments=segments
        )

    def sound_media(part):
        segments = [Segment(size=32_000, crc=0, ticks=96_000)] * round(whole.seconds / 2)
        run = SegmentRun(
            codec="mp4a.40.2",
            setup=0,
            timescale=48_000,
            start=LEAD_SECONDS * 48_000,
            segments=segments,
        )
        return StepMedia(plan=whole.id, folder=part.name, tracks={part.name: run})

    made = [
        StepMedia(
            plan=whole.id,
            folder=f"chunk{n}",
            tracks={r.name: rung_run(r, chunk) for r in whole.rungs},
        )
        for n, chunk in enumerate(whole.chunks[:chunks])
    ]
    sounds = map(sound_media, whole.sound_parts)
    return Presentation(
        whole,
        [Made(*each) for each in enumerate(made)],
        [Made(*each) for each in enumerate(sounds)],
    )


def video(*profiles, source=None, **details):
    """The record of a new video, as `intake` makes it."""
    source = source or Source(key="source", size=1)
    live, outputs = revisions.first_version(source, WHOLE, recipes_of(profiles or [profile()]))
    own = {"id": "0" * 20, "play_key": "k", "created_at": 0} | details
    return Video(live=live, sources={source.id: source}, outputs=outputs, **own)
