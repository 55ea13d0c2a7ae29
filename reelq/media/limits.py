"""The limits on a source's length and on the number of its packets."""

from reelq.base.errors import BadInput
from reelq.settings import settings

# A scan keeps a few bytes for every packet, so these two bound its memory.
MOST_FRAMES = 11_000_000  # above 24 hours at 120 fps
MOST_PACKETS = 30_000_000  # above 24 hours at 60 fps with five sound tracks


def too_long() -> BadInput:
    hours = settings().max_seconds / 3600
    return BadInput("too_long", f"The video is longer than the limit of {hours:g} hours.")


def check_counts(frames: int, packets: int, file_size: int | None) -> None:
    """Refuse a file that has too many frames, or too many packets in all its tracks together."""
    if frames > MOST_FRAMES:
        problem = f"has more than the limit of {MOST_FRAMES:,} frames"
    elif packets > MOST_PACKETS:
        problem = f"has more than the limit of {MOST_PACKETS:,} packets of picture and sound"
    elif file_size is not None and packets > file_size:
        # The index of a tiny MP4 file can list the same few bytes millions of times.
        problem = f"lists more packets than its {file_size:,} bytes can hold"
    else:
        return
    raise BadInput("too_many_packets", f"The file {problem}.")
