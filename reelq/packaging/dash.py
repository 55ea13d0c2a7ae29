"""A DASH manifest over the same segments as the HLS."""

from xml.etree.ElementTree import Element, SubElement, tostring

from reelq.packaging.presentation import Presentation, Track
from reelq.planning.plan import LEAD_SECONDS


def manifest(stream: Presentation) -> str:
    plan = stream.plan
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
        for rung, lane in zip(plan.rungs, stream.rungs, strict=True):
            size = {"width": str(rung.width), "height": str(rung.height)}
            _representation(group, lane, size | {"frameRate": str(plan.rate)})
    for sound, lane in zip(plan.sounds, stream.sounds, strict=True):
        language = sound.source.language
        group = SubElement(period, "AdaptationSet", mimeType="audio/mp4", lang=language)
        _representation(group, lane, {"audioSamplingRate": str(sound.sample_rate)})
    return tostring(root, encoding="unicode", xml_declaration=True)


def _representation(group: Element, lane: Track, traits: dict[str, str]) -> None:
    track = lane.first
    identity = {"id": lane.name, "codecs": track.codec, "bandwidth": str(lane.peak_bitrate)}
    listing = SubElement(
        SubElement(group, "Representation", identity | traits),
        "SegmentList",
        timescale=str(track.timescale),
        presentationTimeOffset=str(LEAD_SECONDS * track.timescale),
    )
    SubElement(listing, "Initialization", sourceURL=lane.init_path)
    timeline = SubElement(listing, "SegmentTimeline")
    time = track.start
    for part in lane.parts:
        SubElement(timeline, "S", t=str(time), d=str(part.segment.ticks))
        SubElement(listing, "SegmentURL", media=part.path)
        time += part.segment.ticks
