"""A video's id starts with the time of its creation, so ids sort by age."""

import itertools
import math
import secrets

# How many hexadecimal digits of a video id hold its creation time (in microseconds), and how many
# random digits follow them.
_TIME_DIGITS, _RANDOM_DIGITS = 13, 7
LENGTH = _TIME_DIGITS + _RANDOM_DIGITS
PATTERN = f"[0-9a-f]{{{LENGTH}}}"
_serial = itertools.count(secrets.randbelow(16**_RANDOM_DIGITS // 2))


def first_at(seconds: float) -> str:
    """The prefix of the video ids that are created at the Unix time `seconds`.

    It sorts after every id created earlier, and before every id created then or later.
    """
    microseconds = min(max(0, math.floor(seconds * 1e6)), 16**_TIME_DIGITS - 1)
    return f"{microseconds:0{_TIME_DIGITS}x}"


def new(seconds: float) -> str:
    return first_at(seconds) + secrets.token_hex(4)[:_RANDOM_DIGITS]


def backdated(seconds: float) -> str:
    """An id for an imported video that was created at the Unix time `seconds`.

    Thousands of imported videos may share a creation time, so the id ends in a counter: random
    digits alone could collide.
    """
    within_the_millisecond = secrets.randbelow(400) / 1e6
    return first_at(seconds + within_the_millisecond) + f"{next(_serial):0{_RANDOM_DIGITS}x}"


def time_of(video_id: str) -> float:
    return int(video_id[:_TIME_DIGITS], 16) / 1e6
