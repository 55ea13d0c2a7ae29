"""Choose which of a file's tracks to use, and describe them."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from reelq.base.errors import BadInput
from reelq.media.probe import headers, picture_facts, sound_facts
from reelq.media.probe.headers import Headers, Json
from reelq.media.probe.subtitles import CAPTION_UNITS, TEXT_CODECS
from reelq.media.probe.survey import Survey
from reelq.planning.source import Chapter, Frames, Margins, SourceFacts, Subtitle
from reelq.settings import settings

_MOST_CHAPTERS = 500


def interpret(survey: Survey, folder: Path, margins: Margins | None = None) -> SourceFacts:
    """Choose and describe the tracks to use. `margins` is the container's crop of the picture."""
    found, picture = survey.found, None
    main, frames = _main_picture(survey)
    sounds, left_out = sound_facts.describe(survey, folder)
    subtitles, warnings = _subtitles(survey)
    if not (frames or sounds):
        raise BadInput("no_media", "The file holds no picture or sound that can be played.")
    if main and frames:
        seen = survey.sample(main, frames)
        picture = picture_facts.describe(
            main | seen.shape, None if seen.shape else margins, found.container
        ).but(untimed_step=survey.packets[main["index"]].untimed_step)
        if seen.has_captions and picture.codec in CAPTION_UNITS:
            language = sounds[0].language if sounds else headers.language(main)
            subtitles.append(Subtitle(index=picture.index, codec=picture.codec, language=language))
    warnings += [f"Sound track {index} {why}, and was left out." for index, why in left_out.items()]
    covers = (s["index"] for s in found.of_type("video") if s["disposition"]["attached_pic"])
    source = SourceFacts(
        container=found.container,
        picture=picture,
        frames=frames,
        sounds=sounds,
        sound_packets=sum(len(survey.packets[sound.index].times) for sound in sounds),
        subtitles=tuple(subtitles),
        chapters=tuple(map(_chapter, found.chapters[:_MOST_CHAPTERS])),
        cover=next(covers, None),
        left_out=left_out | dict.fromkeys(_beside(survey, main, frames), "is not the main picture"),
        warnings=tuple(warnings),
    )
    if source.seconds > settings().max_seconds:
        raise headers.too_long()
    return as_damaged(source, found) if survey.damaged or _lacks_frames(source, found) else source


def _main_picture(survey: Survey) -> tuple[Json, Frames] | tuple[None, None]:
    decodable = list(filter(headers.is_decodable, survey.pictures))
    if survey.pictures and not decodable:
        raise BadInput(
            "unsupported_codec",
            "The picture is damaged or in a format that cannot be decoded. "
            "Export the video as H.264 and upload that.",
        )
    for stream in decodable:
        if frames := survey.packets[stream["index"]].frames(stream.get("has_b_frames", 0)):
            return stream, frames
    return None, None


def _beside(survey: Survey, main: Json | None, frames: Frames | None) -> Iterator[int]:
    """The indexes of the video tracks that are deliberately left out, as alternatives to `main`.

    A track that begins where `main` ends is not listed, because it continues the recording. The
    output lacks that track too, and the check against the source must report it as missing.
    """
    for stream in survey.pictures:
        count = survey.packets[stream["index"]].count
        follows = frames and count.span and count.span[0] > frames.end - 1 and count.seconds > 2
        if stream is not main and not follows:
            yield stream["index"]


def _lacks_frames(source: SourceFacts, found: Headers) -> bool:
    """Whether an AVI is shorter than its header says. ffprobe logs no error for a truncated AVI."""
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


def _subtitles(survey: Survey) -> tuple[list[Subtitle], list[str]]:
    """Return the text subtitle tracks, and a warning for each bitmap track that is left out."""
    kept, warnings = [], []
    for stream in survey.found.of_type("subtitle"):
        if stream.get("codec_name") not in TEXT_CODECS:
            warnings.append("Subtitles stored as pictures were left out; add them as SRT or VTT.")
        elif stream["index"] in survey.packets:
            track = Subtitle(
                index=stream["index"],
                codec=stream["codec_name"],
                language=headers.language(stream),
                title=stream.get("tags", {}).get("title", "")[:60],
                forced=bool(stream["disposition"]["forced"]),
            )
            kept.append(track)
    return kept, warnings


def _chapter(described: Json) -> Chapter:
    title = " ".join(described.get("tags", {}).get("title", "").split())[:100]
    return Chapter(start=described["start_time"], end=described["end_time"], title=title)
