"""Captions, from any source, as WebVTT that also works as an HLS segment."""

import html
import itertools
import re
from typing import NamedTuple

from reelq.base.errors import BadInput
from reelq.planning.plan import LEAD_SECONDS

_TIME = r"(?:(\d{1,3}):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?"
_TIMING = re.compile(rf"^\s*{_TIME}\s*--?>\s*{_TIME}(.*)$")
_SETTING = re.compile(r"\b(?:vertical|line|position|size|align):[\w%,.-]+")
_STYLING = re.compile(r"</?(?:font|c|lang|ruby|rt)\b[^<>]*>|<\d[\d:.]*>|\{\\[^{}]*\}", re.I)
_AT_THE_TOP = re.compile(
    r"\{\\an[789]\}"
)  # SRT borrows this from ASS, to keep off a picture's text.
_SPEAKER = re.compile(r"&lt;v(?:\.[\w.-]{1,100})?[ \t]((?:(?!&[lg]t;).){1,200})&gt;")

# No character has so long a number, and html.unescape raises an error on thousands of digits.
_OVERLONG_REFERENCE = re.compile(r"&(?=#[0-9]{20})")


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    settings: str = ""


def _seconds(hours: str | None, minutes: str, seconds: str, part: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{part or 0}")


def cue_text(lines: list[str]) -> str:
    """Italic, bold, underline and speakers' names stay markup; everything else is text."""
    unstyled = _OVERLONG_REFERENCE.sub("&amp;", _STYLING.sub("", "\n".join(lines)))
    plain = html.escape(html.unescape(unstyled), quote=False)
    marked = re.sub(r"&lt;(/?[ibu]|/v)&gt;", lambda tag: f"<{tag[1].lower()}>", plain, flags=re.I)
    marked = _SPEAKER.sub(r"<v \1>", marked)
    return "\n".join(line.strip() for line in marked.splitlines() if line.strip())


def cue_settings(text: str) -> str:
    return " ".join(_SETTING.findall(text))


def _without_next_number(lines: list[str]) -> list[str]:
    """In SRT, a cue's number stands above its times, so it ends the lines of the cue before."""
    filled = [line for line in lines if line.strip()]
    return filled[:-1] if filled and filled[-1].strip().isdecimal() else filled


def parse(text: str) -> list[Cue]:
    """The cues of an SRT or WebVTT file."""
    lines = text.splitlines()
    starts = [number for number, line in enumerate(lines) if "-->" in line or _TIMING.match(line)]
    starts = [number for number in starts if lines[number].lstrip()[:1].isdigit()]
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues = []
    for at, following in zip(starts, [*starts[1:], len(lines) + 1], strict=False):
        timing = _TIMING.match(lines[at])
        if not timing:
            message = f"Line {at + 1} should look like 00:01:02,500 --> 00:01:04,000."
            raise BadInput("invalid_captions", message)
        body = lines[at + 1 : following]
        if is_vtt:  # A blank line ends the cue. Notes and the next cue's name may follow it.
            body = list(itertools.takewhile(str.strip, body))
        elif following <= len(lines):
            body = _without_next_number(body)
        times = timing.groups()
        settings = cue_settings(times[8]) or ("line:0" if _AT_THE_TOP.search("".join(body)) else "")
        cues.append(Cue(_seconds(*times[:4]), _seconds(*times[4:8]), cue_text(body), settings))
    return sorted(cue for cue in cues if cue.text and cue.end > cue.start)


def clock(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"


def webvtt(cues: list[Cue], *, for_hls: bool = True) -> str:
    header = "WEBVTT"
    if for_hls:
        header += f"\nX-TIMESTAMP-MAP=MPEGTS:{LEAD_SECONDS * 90000},LOCAL:00:00:00.000"
    blocks = [
        f"{clock(cue.start)} --> {clock(cue.end)} {cue.settings}".rstrip() + f"\n{cue.text}"
        for cue in cues
    ]
    return "\n\n".join([header, *blocks]) + "\n"


def shifted(cues: list[Cue], origin: float, seconds: float) -> list[Cue]:
    return [
        cue._replace(start=max(cue.start - origin, 0), end=min(cue.end - origin, seconds))
        for cue in cues
        if cue.end > origin and cue.start - origin < seconds
    ]
