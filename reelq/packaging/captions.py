"""Parse, edit and write captions.

Captions are written as WebVTT, so that the same file can also serve as an HLS subtitle segment.
"""

import html
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reelq.base.errors import BadInput
from reelq.planning.plan import LEAD_SECONDS

_TIME = r"(?:(\d{1,3}):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?"
_TIMING = re.compile(rf"^\s*{_TIME}\s*--?>\s*{_TIME}(.*)$")
_SETTING = re.compile(r"\b(?:vertical|line|position|size|align):[\w%,.-]+")
# Matches the styling markup that is stripped from captions: font, class, language and ruby tags,
# inline timestamps, and ASS tags. It matches only well-formed tags, so "a<c and b>d" stays text.
_STYLING = re.compile(
    r"<font\s+\w+\s*=[^<>]*>|<lang [\w-]{2,35}>|</?(?:font|c|lang|ruby|rt)(?:\.[\w.-]*)?>"
    r"|<(?:\d+:)?\d\d:\d\d\.\d{3}>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
# The ASS tags that put a cue at the top of the screen. SRT files use them too.
_AT_THE_TOP = re.compile(r"\{\\an[789]\}")
# Matches WebVTT's speaker tag, `<v Name>`, in HTML-escaped text. It must start a line or follow a
# space or another tag. Elsewhere, "<v" is ordinary text.
_SPEAKER = re.compile(r"(?<![^\s>])&lt;v(?:\.[\w.-]{1,100})?[ \t]((?:(?!&[lg]t;).){1,200})&gt;")

# Matches the "&" of a numeric character reference with 20 or more digits, so that it can be
# escaped. No real reference is that long, and `html.unescape` raises an error on thousands of
# digits.
_OVERLONG_REFERENCE = re.compile(r"&(?=#[0-9]{20})")


_NUMBER, _WORD = re.compile(r"\d+(?:[.,]\d+)?"), re.compile(r"[^\W\d_]+")
_SLIVER_SECONDS = 0.5
# Matches text that looks like GPS coordinates: two numbers with four or more decimals.
_POSITION = re.compile(r"\d\.\d{4,}\D{1,20}\d{1,5}\.\d{4,}")


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    settings: str = ""


def seconds_of(hours: str | None, minutes: str, seconds: str, fraction: str | None = None) -> float:
    """A cue's time in seconds, from the fields of a timestamp such as 01:02:03.5."""
    seconds += f".{fraction}" if fraction else ""
    return round(int(hours or 0) * 3600 + int(minutes) * 60 + float(seconds), 3)


def cue_text(plain: str) -> str:
    """Escape text for a WebVTT cue. Only italic, bold, underline and speaker tags stay markup."""
    escaped = html.escape(plain, quote=False)
    marked = re.sub(r"&lt;(/?[ibu]|/v)&gt;", lambda tag: f"<{tag[1].lower()}>", escaped, flags=re.I)
    marked = _SPEAKER.sub(r"<v \1>", marked)
    return "\n".join(line.strip() for line in marked.splitlines() if line.strip())


def _from_file(lines: list[str]) -> str:
    unstyled = _OVERLONG_REFERENCE.sub("&amp;", _STYLING.sub("", "\n".join(lines)))
    return cue_text(html.unescape(unstyled))


def in_order(cues: Iterable[Cue]) -> list[Cue]:
    """Sort cues by time. Cues with the same times keep their order."""
    return sorted(cues, key=lambda cue: (cue.start, cue.end))


def cue_settings(text: str) -> str:
    return " ".join(_SETTING.findall(text))


def _without_next_number(lines: list[str]) -> list[str]:
    """Drop blank lines, and the next cue's number, which SRT puts above that cue's times."""
    filled = [line for line in lines if line.strip()]
    return filled[:-1] if filled and filled[-1].strip().isdecimal() else filled


def parse(text: str) -> list[Cue]:
    """The cues of an SRT or WebVTT file that another program has written."""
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
        if is_vtt:
            # The cue's text ends at a blank line, after which come notes or the next cue's name.
            # Leading lines of spaces are skipped first, because YouTube starts a cue with one to
            # push the text down a line.
            body = list(itertools.takewhile(str.strip, itertools.dropwhile(str.isspace, body)))
        elif following <= len(lines):
            body = _without_next_number(body)
        times = timing.groups()
        settings = cue_settings(times[8]) or ("line:0" if _AT_THE_TOP.search("".join(body)) else "")
        start, end = seconds_of(*times[:4]), seconds_of(*times[4:8])
        cues.append(Cue(start, end, _from_file(body), settings))
    return unrolled(in_order(cue for cue in cues if cue.text and cue.end > cue.start))


def unrolled(cues: list[Cue]) -> list[Cue]:
    """Remove the repeats from roll-up captions, which show each line again above the next."""

    def repeated(before: Cue, cue: Cue) -> int:
        """How many of a cue's first lines repeat the last lines of the cue before."""
        old, new = before.text.split("\n")[-4:], cue.text.split("\n")
        counts = range(1, len(old) + 1) if abs(cue.start - before.end) < 0.1 else ()
        return max((count for count in counts if old[-count:] == new[:count]), default=0)

    counts = [0, *itertools.starmap(repeated, itertools.pairwise(cues))]
    rests = ["\n".join(cue.text.split("\n")[n:]) for cue, n in zip(cues, counts, strict=False)]
    # The captions count as roll-up only if a quarter of the cues repeat lines and also add new
    # ones. Ordinary captions sometimes repeat a whole cue, but hardly ever add a line to it.
    if 4 * sum(bool(n and rest) for n, rest in zip(counts, rests, strict=False)) < len(cues):
        return cues
    kept: list[Cue] = []
    for cue, rest in zip(cues, rests, strict=True):
        kept.append(cue._replace(text=rest) if rest else kept.pop()._replace(end=cue.end))
    return kept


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


def read(text: str) -> list[Cue]:
    """Read back a WebVTT file that this module's `webvtt` wrote, giving exactly the same cues.

    It does no cleaning or validation. Use `parse` for files from elsewhere.
    """
    cues = []
    for block in text.removesuffix("\n").split("\n\n")[1:]:
        timing, _, words = block.partition("\n")
        start, _, end, *settings = timing.split(" ")
        times = seconds_of(*start.split(":")), seconds_of(*end.split(":"))
        cues.append(Cue(*times, words, " ".join(settings)))
    return cues


def moved(cues: Iterable[Cue], seconds: float) -> list[Cue]:
    return [
        cue._replace(start=round(cue.start + seconds, 3), end=round(cue.end + seconds, 3))
        for cue in cues
    ]


def shows(cue: Cue, start: float, stop: float) -> bool:
    """Whether to keep this cue when the video is trimmed to the seconds from `start` to `stop`.

    The cue must overlap that range by at least the shortest of these: `_SLIVER_SECONDS`, half of
    the cue's duration, or the whole range.
    """
    inside = min(cue.end, stop) - max(cue.start, start)
    return inside > 0 and inside >= min(_SLIVER_SECONDS, (cue.end - cue.start) / 2, stop - start)


def cut(cues: Iterable[Cue], start: float, stop: float) -> list[Cue]:
    return [
        cue._replace(start=max(cue.start, start), end=min(cue.end, stop))
        for cue in cues
        if shows(cue, start, stop)
    ]


def spliced(old: Sequence[Cue], new: Iterable[Cue], start: float, stop: float) -> list[Cue]:
    """In `old`, replace the cues that show between `start` and `stop` with the cues `new`.

    A replaced cue may reach outside that range, and the time outside must not lose its caption. So
    a new cue that begins exactly at `start`, or ends exactly at `stop`, is extended as far outside
    the range as the replaced cues reached.
    """
    outside = [cue for cue in old if not shows(cue, start, stop)]
    inside = [cue for cue in old if shows(cue, start, stop)]
    earliest = min((cue.start for cue in inside if cue.start < start), default=start)
    latest = max((cue.end for cue in inside if cue.end > stop), default=stop)
    extended = (
        cue._replace(
            start=earliest if abs(cue.start - start) < 0.001 else cue.start,
            end=latest if abs(cue.end - stop) < 0.001 else cue.end,
        )
        for cue in new
    )
    return in_order([*outside, *extended])


def is_telemetry(cues: Sequence[Cue]) -> bool:
    """Whether the cues are mostly sensor readings.

    Drones and dashcams store their readings, often with their GPS position, as a subtitle track.
    """

    def is_a_reading(text: str) -> bool:
        numbers = len(_NUMBER.findall(text))
        is_mostly_numbers = numbers >= 4 and 3 * numbers >= len(_WORD.findall(text))
        return is_mostly_numbers or bool(_POSITION.search(text))

    sample = cues[:: len(cues) // 200 + 1]
    return 2 * sum(is_a_reading(cue.text[:1000]) for cue in sample) >= len(sample) > 0
