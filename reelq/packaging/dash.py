"""A DASH manifest over the same segments as the HLS."""

from xml.etree.ElementTree import Element, SubElement, tostring

from reelq.packaging.presentation import Presentation, Track
from reelq.planning.plan import LEAD_SECONDS


def manifest(presentation: Presentation) -> str:
    plan = presentation.plan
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
        group = SubElement(period, "AdaptationSet", mimeType="video/mp4", segmentAlignment="true")
        for rung, track in zip(plan.rungs, presentation.rungs, strict=True):
            size = {"width": str(rung.width), "height": str(rung.height)}
            _representation(group, track, size | {"frameRate": str(plan.rate)})
    for sound, track in zip(plan.sounds, presentation.sounds, strict=True):
        language = sound.source.language
        group = SubElement(period, "AdaptationSet", mimeType="audio/mp4", lang=language)
        _representation(group, track, {"audioSamplingRate": str(sound.sample_rate)})
    return tostring(root, encoding="unicode", xml_declaration=True)


def _representation(group: Element, track: Track, traits: dict[str, str]) -> None:
    first = track.first
    identity = {"id": track.name, "codecs": first.codec, "bandwidth": str(track.peak_bitrate)}
    listing = SubElement(
        SubElement(group, "Representation", identity | traits),
        "SegmentList",
        timescale=str(first.timescale),
        presentationTimeOffset=str(LEAD_SECONDS * first.timescale),
    )
    SubElement(listing, "Initialization", sourceURL=track.init_path)
    timeline = SubElement(listing, "SegmentTimeline")
    time = first.start
    for ref in track.segments:
        SubElement(timeline, "S", t=str(time), d=str(ref.segment.ticks))
        SubElement(listing, "SegmentURL", media=ref.path)
        time += ref.segment.ticks
