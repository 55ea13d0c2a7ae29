"""Read a captions file in any supported format: SRT, WebVTT, SBV, TTML, ASS or SCC."""

import html
import logging
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from xml.etree import ElementTree

from ttconv import model
from ttconv.imsc import reader as ttml_reader
from ttconv.scc import reader as scc_reader

from reelq.base.errors import BadInput
from reelq.packaging import ass, captions
from reelq.packaging.captions import Cue

NAMES = "SRT, WebVTT, SBV, TTML, ASS or SCC"
_SBV_TIMES = re.compile(r"^(\d{1,3}:\d\d:\d\d\.\d{1,3}),(\d{1,3}:\d\d:\d\d\.\d{1,3})\s*?$", re.M)
# Matches the XML namespace that TTML had in its drafts, when it was called DFXP.
_DFXP = re.compile(r"http://www\.w3\.org/2006/(?:04|10)/ttaf1")
_NON_DROP = re.compile(r"^\d\d:\d\d:\d\d:\d\d\s", re.M)
_NTSC_IN_TTML = r"timeBase=.smpte", r"frameRateMultiplier=.1000 1001"
_LAST_CUE_SECONDS = 4  # How many seconds to show a caption for which the file gives no end time.
# Silence the ttconv library, as its log messages would quote users' captions.
logging.getLogger("ttconv").setLevel(logging.CRITICAL)


def parse(text: str) -> list[Cue]:
    start = text[:2000].lstrip()
    if start.startswith("Scenarist_SCC"):
        return _from_ttconv(text, "SCC")
    if start.startswith("<"):
        return _from_ttconv(text, "TTML")
    if re.search(r"^\[(Script Info|Events)\]", start, re.M | re.I):
        return ass.parse(text)
    if _SBV_TIMES.match(start):  # SBV is like WebVTT, but has "," instead of "-->" between times.
        return captions.parse(
            "WEBVTT\n\n" + _SBV_TIMES.sub(r"\1 --> \2", text).replace("[br]", "\n")
        )
    return captions.parse(text)


def hour_of(text: str) -> float:
    """How many real seconds pass in one hour of a captions file's timecode.

    This is 3600, except for NTSC non-drop timecode, which counts 29.97 frames a second as 30.
    """
    is_slow_scc = text.lstrip().startswith("Scenarist_SCC") and _NON_DROP.search(text)
    is_slow_ttml = all(re.search(setting, text[:4000]) for setting in _NTSC_IN_TTML)
    return 3603.6 if is_slow_scc or (is_slow_ttml and "dropNTSC" not in text[:4000]) else 3600


def _from_ttconv(text: str, kind: str) -> list[Cue]:
    try:
        if kind == "SCC":
            document = scc_reader.to_model(text)
        else:
            root = ElementTree.fromstring(_DFXP.sub("http://www.w3.org/ns/ttml", text.lstrip()))
            document = ttml_reader.to_model(ElementTree.ElementTree(root))
        body = document and document.get_body()
        cues = list(_paragraphs(body, Fraction(0), math.inf)) if body else []
    except Exception as error:  # ttconv has no error type of its own.
        where = f": {error}" if isinstance(error, ElementTree.ParseError) else ""
        raise BadInput("invalid_captions", f"The file cannot be read as {kind}{where}.") from None
    return captions.unrolled(captions.in_order(c for c in cues if c.text and c.end > c.start))


def _paragraphs(
    element: model.ContentElement, parent_begin: Fraction, parent_end: float
) -> Iterator[Cue]:
    """Yield a cue for each paragraph under `element`.

    An element's times count from its parent's start, and no element may end later than its parent.
    """
    begin, own_end = parent_begin + (element.get_begin() or 0), element.get_end()
    end = parent_end if own_end is None else min(parent_end, float(parent_begin + own_end))
    if not isinstance(element, model.P):
        for child in element:
            yield from _paragraphs(child, begin, end)
        return
    timed_spans = [span for span in element if span.get_begin()]
    stop = end if end < math.inf else float(begin) + _LAST_CUE_SECONDS
    if timed_spans and len(timed_spans) == len(element):  # Nothing shows before the first span.
        begin += min(span.get_begin() for span in timed_spans)
    lines = (
        " ".join(line.split()) for line in "".join(map(_text, element.dfs_iterator())).split("\0")
    )
    words = html.escape("\n".join(filter(None, lines)), quote=False)
    yield Cue(round(float(begin), 3), round(stop, 3), words)


def _text(element: model.ContentElement) -> str:
    """The text of one TTML element, without that of its children.

    A `<br>` is returned as a NUL character. A newline could not mark the line break, because the
    text may contain newlines, and TTML treats those as spaces.
    """
    if isinstance(element, model.Br):
        return "\0"
    return str(element.get_text()) if isinstance(element, model.Text) else ""
