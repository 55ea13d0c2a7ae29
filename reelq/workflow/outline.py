"""The few numbers of a plan that decide its steps, so that handing them out never reads it."""

from reelq.base.record import Record
from reelq.planning.plan import WholePlan

OPENING_SECONDS = 20  # Chunks that start this early go ahead of other videos' later ones.


class Outline(Record):
    plan_id: str = ""
    seconds: float = 0
    source_seconds: float = 0  # How far into the source a step may have to read.
    chunks: int = 0
    opening_chunks: int = 0
    longest_segment: float = 0  # In seconds.
    chunk_pixels: int = 0  # Decoded and encoded by the largest chunk.
    recoded_pixels: int = 0  # Encoded again when its file is assembled.
    sounds: int = 0
    sound_parts: int = 0
    subtitles: int = 0
    own_steps: int = 0
    has_stills: bool = False
    stills: int = 0  # Format 1 did not count them.

    @classmethod
    def of(cls, plan: WholePlan) -> "Outline":
        chunk_pixels = recoded_pixels = 0
        if plan.picture:
            frames = max(chunk.frames + chunk.lead for chunk in plan.chunks)
            frame_pixels = plan.picture.width * plan.picture.height + plan.rungs[0].pixels
            chunk_pixels = frames * frame_pixels
            if plan.profile.recodes_picture:
                recoded_pixels = plan.frames * plan.rungs[0].pixels
        opening = sum(plan.time_of(chunk.start) < OPENING_SECONDS for chunk in plan.chunks)
        return cls(
            plan_id=plan.id,
            seconds=plan.seconds,
            source_seconds=plan.profile.clip_start + plan.seconds,
            chunks=len(plan.chunks),
            opening_chunks=0 if plan.profile.joins else opening,  # No viewer waits for AV1.
            longest_segment=plan.longest_segment,
            chunk_pixels=chunk_pixels,
            recoded_pixels=recoded_pixels,
            sounds=len(plan.sounds),
            sound_parts=len(plan.sound_parts),
            subtitles=len(plan.subtitles),
            own_steps=len(plan.profile.steps),
            stills=sum(len(g.moments(plan.seconds, float(plan.rate))) for g in plan.profile.stills),
            has_stills=bool(plan.profile.stills),
        )
