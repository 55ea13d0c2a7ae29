"""How much output a source may ask for, given how much it really holds.

Output has a constant frame rate and unbroken sound, so every pause in a source is filled with
repeated frames and silence. Without a limit, a few frames with a day between them would cost as
much to encode as a day of video.
"""

from reelq.base.errors import BadInput
from reelq.base.words import counted
from reelq.planning.source import SourceFacts

# Allowances are counted in output frames. One second of one audio track takes about as long to
# encode as a frame.
FOR_ANY_SOURCE = 3600  # an hour at one frame a second
PER_FRAME = 30
PER_SOUND_PACKET = 3  # enough to show a still picture at 25 fps beside any usual sound
# Slideshows and short screen recordings have few frames and long pauses, so a source's first
# frames earn far more than the rest.
PAUSES_PER_FRAME = 1000
MOST_PAUSES = 108_000  # an hour at 30 fps


def allowance(source: SourceFacts) -> int:
    """The most output frames, and the most seconds of sound, that one profile may make."""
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
