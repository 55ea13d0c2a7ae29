"""Write a DASH manifest, which lists the same segment files as the HLS playlists."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from reelq.packaging.hls import Namer, TextTrack, distinct
from reelq.packaging.listing import ListedTrack, Listing
from reelq.planning.plan import LEAD_SECONDS


def manifest(
    listed: Listing,
    captions: Sequence[TextTrack] = (),
    av1: Listing | None = None,
    named: Namer = str,
) -> str:
    plan = listed.plan
    root = Element(
        "MPD",
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        profiles="urn:mpeg:dash:profile:isoff-main:2011",
        type="static",
        minBufferTime="PT4S",
        mediaPresentationDuration=f"PT{plan.seconds:.3f}S",
    )
    period = SubElement(root, "Period", id="0", start="PT0S")
    if plan.rungs:
        _ladder(period, listed)
    if av1:
        # Make players prefer AV1. A player picks the AdaptationSet with the highest
        # `selectionPriority` among those it can decode, and H.264 keeps the default of 1.
        _ladder(period, av1, "-av1").set("selectionPriority", "2")
    for sound, track in zip(plan.sounds, listed.sounds, strict=True):
        language = sound.source.language
        group = SubElement(period, "AdaptationSet", mimeType="audio/mp4", lang=language)
        _representation(group, track, {"audioSamplingRate": str(sound.sample_rate)})
    for text, label in zip(captions, distinct([text.label for text in captions]), strict=True):
        _captions(period, text._replace(label=label), named(text.name))
    return tostring(root, encoding="unicode", xml_declaration=True)


def _ladder(period: Element, listed: Listing, ending: str = "") -> Element:
    """Add an AdaptationSet that lists one codec's video renditions.

    `ending` is appended to their ids, so that AV1's ids differ from those of H.264.
    """
    group = SubElement(period, "AdaptationSet", mimeType="video/mp4", segmentAlignment="true")
    for rung, track in zip(listed.plan.rungs, listed.rungs, strict=True):
        size = {"width": str(rung.width), "height": str(rung.height)}
        traits = {"id": track.name + ending, **size, "frameRate": str(listed.plan.rate)}
        _representation(group, track, traits)
    return group


def _captions(period: Element, text: TextTrack, url: str) -> None:
    group = SubElement(period, "AdaptationSet", mimeType="text/vtt", lang=text.language)
    # XML forbids most control characters, even when escaped, so they are replaced with spaces.
    SubElement(group, "Label").text = "".join(c if c.isprintable() else " " for c in text.label)
    role = "forced-subtitle" if text.forced else "subtitle"
    SubElement(group, "Role", schemeIdUri="urn:mpeg:dash:role:2011", value=role)
    file = SubElement(group, "Representation", id=text.name, bandwidth="256")
    SubElement(file, "BaseURL").text = url


def _representation(group: Element, track: ListedTrack, traits: dict[str, str]) -> None:
    first = track.first
    identity = {"id": track.name, "codecs": first.codec, "bandwidth": str(track.peak_bitrate)}
    listing = SubElement(
        SubElement(group, "Representation", identity | traits),
        "SegmentList",
        timescale=str(first.timescale),
        presentationTimeOffset=str(LEAD_SECONDS * first.timescale),
    )
    SubElement(listing, "Initialization", sourceURL=track.init_url)
    timeline = SubElement(listing, "SegmentTimeline")
    time = first.start
    for url, ticks in track.segments:
        SubElement(timeline, "S", t=str(time), d=str(ticks))
        SubElement(listing, "SegmentURL", media=url)
        time += ticks
