"""Find out what a file holds, and which of its tracks to use."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from multiprocessing.pool import ThreadPool

import langcodes

from reelq.base.errors import BadInput
from reelq.media import headers, limits
from reelq.media.headers import Headers, Json
from reelq.media.packets import Packets
from reelq.media.scan import scan
from reelq.planning.source import Picture, Sound, SourceFacts, Subtitle
from reelq.settings import settings

TEXT_SUBTITLES = ("subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text")
_LONGEST_SOUND_PACKET = 10  # seconds; a packet that claims more has a wrong duration
_ALPHA = re.compile(r"^(yuva|gbrap|ya\d|rgba|bgra|argb|abgr|pal8)")


def examine(location: str) -> SourceFacts:
    """Read the headers and scan the packets side by side, as ffprobe is slow to start."""
    with ThreadPool(1) as pool:
        scanning = pool.apply_async(scan, [location])
        return interpret(headers.read(location), *scanning.get())


def interpret(found: Headers, packets: dict[int, Packets], damaged: bool) -> SourceFacts:
    """Choose the tracks to use, and describe them from the headers and the scan together."""
    warnings: list[str] = []
    picture = frames = None
    pictures = found.of_type("video")
    covers = [stream["index"] for stream in pictures if stream["disposition"]["attached_pic"]]
    moving = [s for s in pictures if s["index"] in packets and s["index"] not in covers]
    decodable = [stream for stream in moving if stream.get("width") and stream.get("pix_fmt")]
    if moving and not decodable:
        raise BadInput(
            "unsupported_codec",
            "The picture is damaged or in a format that cannot be decoded. "
            "Export the video as H.264 and upload that.",
        )
    for stream in decodable:
        if frames := packets[stream["index"]].frames(stream.get("has_b_frames", 0)):
            picture = _picture(stream, warnings).but(
                untimed_step=packets[stream["index"]].untimed_step
            )
            break
    sounds = _sounds(found, packets, warnings)
    if not (frames or sounds):
        raise BadInput("no_media", "The file holds no picture or sound that can be played.")
    source = SourceFacts(
        container=found.container,
        picture=picture,
        frames=frames,
        sounds=sounds,
        sound_packets=sum(len(packets[sound.index].times) for sound in sounds),
        subtitles=_subtitles(found, packets, warnings),
        cover=next(iter(covers), None),
        warnings=tuple(warnings),
    )
    if source.seconds > settings().max_seconds:
        raise limits.too_long()
    return as_damaged(source, found) if damaged or _lacks_frames(source, found) else source


def _lacks_frames(source: SourceFacts, found: Headers) -> bool:
    """ffprobe logs no error for an AVI that is cut off, so compare with the header's count."""
    if not (source.picture and found.container == "avi"):
        return False
    stream = found.streams[source.picture.index]
    return source.seconds + 1 < int(stream.get("nb_frames", 0)) * Fraction(stream["time_base"])


def as_damaged(source: SourceFacts, found: Headers) -> SourceFacts:
    """Mark the source as damaged, with a warning that says how much of it could be read."""
    length = f"{source.seconds:.1f} s"
    warning = f"The file is damaged or cut off; the {length} that could be read were converted."
    if found.seconds and found.seconds > source.seconds + 0.2:
        warning = (
            f"The file is cut off: it should last {found.seconds:.1f} s, but ends at {length}."
        )
    return replace(source, damaged=True, warnings=(*source.warnings, warning))


def _picture(stream: Json, warnings: list[str]) -> Picture:
    across, _, down = stream.get("sample_aspect_ratio", "1:1").partition(":")
    aspect = int(across) / int(down) if int(across) and int(down) else 1
    width, height, turned = stream["width"], stream["height"], False
    for side in stream.get("side_data_list", []):
        if "displaymatrix" in side:
            matrix = [int(n) for n in re.findall(r" (-?\d+)", side["displaymatrix"])]
            # A matrix that neither rotates nor mirrors has a positive diagonal, and zeros by it.
            turned = bool(matrix[0] <= 0 or matrix[4] <= 0 or matrix[1] or matrix[3])
            if round(float(side.get("rotation", 0))) % 180 == 90:
                width, height, aspect = height, width, 1 / aspect
        if side.get("dv_profile") == 5:
            warnings.append(
                "Dolby Vision profile 5 has no standard colours, so they may look wrong."
            )

    def tag(name: str) -> str:
        return "" if stream.get(name) in (None, "unknown", "reserved") else str(stream[name])

    # WebM keeps its alpha apart from the picture, so only a tag shows that it is there.
    flagged_alpha = {k.lower(): v for k, v in stream.get("tags", {}).items()}.get("alpha_mode")
    return Picture(
        index=stream["index"],
        codec=stream["codec_name"],
        width=width,
        height=height,
        pixel_aspect=aspect,
        turned=turned,
        pixel_format=stream["pix_fmt"],
        full_range=tag("color_range") == "pc",
        matrix=tag("color_space"),
        primaries=tag("color_primaries"),
        transfer=tag("color_transfer"),
        interlaced=tag("field_order") in ("tt", "bb", "tb", "bt")
        or stream["codec_name"] == "dvvideo",
        alpha=bool(_ALPHA.match(stream["pix_fmt"])) or flagged_alpha == "1",
    )


def language_tag(code: str) -> str:
    """Turn a container's three-letter language code into the BCP 47 tag that players want."""
    return langcodes.standardize_tag(code) if langcodes.tag_is_valid(code) else "und"


def _language(stream: Json) -> str:
    return language_tag(stream.get("tags", {}).get("language", "und"))


def decodable_sound(stream: Json) -> bool:
    known = stream.get("sample_fmt", "unknown") != "unknown"
    return bool(known and stream.get("channels") and int(stream.get("sample_rate", 0)))


def _sounds(found: Headers, packets: dict[int, Packets], warnings: list[str]) -> tuple[Sound, ...]:
    """Keep one track for each language: the default one, or else the first."""
    by_language: dict[str, Sound] = {}
    for stream in found.of_type("audio"):
        track, language = packets.get(stream["index"]), _language(stream)
        if not track or not any(track.visible):
            continue
        if not decodable_sound(stream):
            warnings.append(f"Sound track {stream['index']} cannot be decoded and was left out.")
        elif language in by_language:
            warnings.append("Only the main sound track of each language was kept.")
        else:
            by_language[language] = _sound(stream, track, language)
    return tuple(by_language.values())


def _sound(stream: Json, track: Packets, language: str) -> Sound:
    times, rate = track.timeline(), int(stream["sample_rate"])
    start = min(itertools.compress(times, track.visible))
    end = max(times) + (track.duration if track.duration <= _LONGEST_SOUND_PACKET else 0)
    # An AAC-LC packet holds 1024 samples, so without gaps each one's time follows from its number.
    gapless = stream.get("profile") == "LC" and all(
        abs(time - times[0] - number * 1024 / rate) < 0.015 for number, time in enumerate(times)
    )
    return Sound(
        index=stream["index"],
        codec=stream["codec_name"],
        channels=stream["channels"],
        sample_rate=rate,
        language=language,
        start=start,
        end=end,
        kbps=track.size * 8 / 1000 / max(end - start, 0.01),
        # A copy in MP4 needs the decoder's settings, which raw ADTS streams do not keep apart.
        gapless_from=times[0] if gapless and stream.get("extradata_size") else None,
        packet_grid=_packet_grid(times, rate),
    )


def _packet_grid(times: Sequence[float], rate: int) -> tuple[float, int] | None:
    """Matroska rounds times to the millisecond, so they may be that far off an even spacing."""
    if len(times) < 3:
        return None
    samples = round((times[-2] - times[0]) * rate / (len(times) - 2))
    offsets = (time - number * samples / rate for number, time in enumerate(times))
    low = high = times[0]
    for offset in offsets:
        low, high = min(low, offset), max(high, offset)
        if high - low > 0.0015:
            return None
    return ((low + high) / 2, samples) if samples > 0.004 * rate else None


def _subtitles(
    found: Headers, packets: dict[int, Packets], warnings: list[str]
) -> tuple[Subtitle, ...]:
    kept = []
    for stream in found.of_type("subtitle"):
        if stream.get("codec_name") not in TEXT_SUBTITLES:
            warnings.append("Subtitles stored as pictures were left out; add them as SRT or VTT.")
        elif stream["index"] in packets:
            title = stream.get("tags", {}).get("title", "")[:60]
            kept.append(Subtitle(index=stream["index"], language=_language(stream), title=title))
    return tuple(kept)
