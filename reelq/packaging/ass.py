"""Read ASS subtitles as WebVTT cues, dropping fonts, colours, drawings and effects."""

import html
import re
from collections.abc import Iterator

from reelq.packaging.captions import Cue, in_order, seconds_of

_TIME = r"(\d{1,3}):(\d\d):(\d\d(?:\.\d{1,3})?)"
_DIALOGUE = re.compile(
    rf"^Dialogue:[^,\n]*, ?{_TIME}, ?{_TIME},(?:[^,\n]*,){{6}}(.*)$", re.MULTILINE
)
# Matches `{...}` in an ASS line. Braces hold style tags, or a comment that is never shown.
_BRACES = re.compile(r"\{([^{}]*)\}")
_SWITCH = re.compile(r"\\([ibup])(\d{0,3})(?![a-z\d])|\\(r)")
_AT_THE_TOP = re.compile(r"\\an[789]")


def parse(text: str) -> list[Cue]:
    cues = []
    for *times, line in _DIALOGUE.findall(text.replace("\r", "")):
        start, end = seconds_of(*times[:3]), seconds_of(*times[3:])
        lines = (" ".join(each.split()) for each in "".join(_pieces(line)).split("\n"))
        words = "\n".join(each for each in lines if re.sub("</?[ibu]>", "", each).strip())
        # The tags `\an7` to `\an9` put a line at the top of the screen, unless it also has a `\pos`
        # tag, as converted closed captions do. Then they only say that the coordinates in `\pos`
        # refer to the text's top edge.
        is_on_top = _AT_THE_TOP.search(line) and "\\pos" not in line
        if words and end > start:
            cues.append(Cue(start, end, words, "line:0" if is_on_top else ""))
    return _without_repeats(in_order(cues))


def _pieces(line: str) -> Iterator[str]:
    """Yield a dialogue line's text as WebVTT, skipping the vector drawings that `\\p` turns on."""
    is_on = dict.fromkeys("ibup", False)
    for number, piece in enumerate(_BRACES.split(line)):
        if number % 2:
            for name, value, reset in _SWITCH.findall(piece):
                is_on |= dict.fromkeys("ibu", False) if reset else {name: bool(int(value or 0))}
        elif not is_on["p"]:
            plain = html.escape(re.sub(r"\\[hn]", " ", piece), quote=False)
            yield "\n".join(_styled(each, is_on) for each in plain.split("\\N"))


def _styled(text: str, is_on: dict[str, bool]) -> str:
    for tag in "ibu":
        if is_on[tag] and text.strip():
            text = f"<{tag}>{text}</{tag}>"
    return text


def _without_repeats(cues: list[Cue]) -> list[Cue]:
    """Merge cues with the same text that overlap or touch.

    To style or animate on-screen text, ASS files repeat it in several layers, or once per frame.
    """
    kept: list[Cue] = []
    latest: dict[str, int] = {}
    for cue in cues:
        if (at := latest.get(cue.text)) is not None and cue.start <= kept[at].end + 0.011:
            kept[at] = kept[at]._replace(end=max(cue.end, kept[at].end))
        else:
            latest[cue.text] = len(kept)
            kept.append(cue)
    return kept
