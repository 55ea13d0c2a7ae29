"""Limit how much output a source file may produce, by the frames and audio that it really holds.

Output has a constant frame rate and unbroken sound, so every pause in a source is filled with
repeated frames and silence. Without a limit, a few frames with a day between them would cost as
much to encode as a day of video.
"""

from reelq.base.errors import BadInput
from reelq.base.words import counted
from reelq.planning.source import SourceFacts

# The function `allowance` uses the constants below to limit how many output frames may be encoded
# from a source. The same number limits the seconds of audio, as one second of one audio track takes
# about as long to encode as one frame.

# Output frames that even the smallest source may produce: an hour at one frame a second. The other
# allowances are added to this one.
FOR_ANY_SOURCE = 3600
PER_FRAME = 30  # Output frames allowed for each frame of the source.
# Output frames allowed for each audio packet of the source. That is enough to show a still picture
# at 25 fps for as long as any usual audio track plays.
PER_SOUND_PACKET = 3
# Extra output frames allowed for each source frame, up to `MOST_PAUSES` in all. Slideshows and
# short screen recordings have few frames and long pauses, which are filled with repeated frames.
PAUSES_PER_FRAME = 1000
MOST_PAUSES = 108_000  # the most extra frames allowed for filling pauses: an hour at 30 fps


def allowance(source: SourceFacts) -> int:
    """The most frames, and also the most seconds of audio, that one output of this source may have.

    The limit depends on the source's number of frames and audio packets, not on its duration, so
    that a tiny file whose timestamps span days cannot cost days of encoding.
    """
    frames = source.frames.count if source.frames else 0
    return (
        FOR_ANY_SOURCE
        + PER_FRAME * frames
        + min(PAUSES_PER_FRAME * frames, MOST_PAUSES)
        + PER_SOUND_PACKET * source.sound_packets
    )


def too_sparse(source: SourceFacts, seconds: float) -> BadInput:
    frames = source.frames.count if source.frames else 0
    return BadInput(
        "too_sparse",
        f"The file spans {seconds / 3600:.1f} hours but holds only {counted(frames, 'frame')} and "
        f"{counted(source.sound_packets, 'packet')} of sound, "
        "so its timestamps are probably wrong. "
        "Cut out its pauses, or export it again.",
    )
