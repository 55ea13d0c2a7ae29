"""Probe an uploaded file and count its packets. Remux it if its index or timestamps are faulty."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.sources import index_of
from reelq.base.errors import BadInput
from reelq.media import ffmpeg
from reelq.media.probe import headers, remux, sound_facts, source_facts, survey, transport, webp
from reelq.media.probe.headers import Json
from reelq.media.probe.subtitles import TEXT_CODECS
from reelq.media.probe.survey import BROADCAST_CONTAINERS, Survey
from reelq.media.process import ProgramFailed
from reelq.packaging import aperture
from reelq.planning import clock
from reelq.planning.inventory import Entry, Inventory
from reelq.planning.source import Margins, SourceFacts
from reelq.storage import storage
from reelq.workflow.task import PLAN_AGAIN

_ELSEWHERE = "belongs to another programme"


@dataclass(frozen=True)
class _Version:
    """The upload, or a repaired copy of it."""

    survey: Survey
    read_as: dict[int, int]  # Maps a track's index in the upload to its index in this file.
    # For each track that this file lacks, maps its index in the upload to the reason it was
    # dropped.
    dropped: dict[int, str]
    damaged: bool = False
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, upload: Survey) -> "_Version":
        return cls(upload, {index: index for index in upload.packets}, {})


def examine(job: Attempt) -> tuple[str, SourceFacts]:
    """Probe the uploaded file. Return the storage key to encode from, and the facts found.

    The key is the upload's own, or that of a repaired copy if the upload had to be converted.
    """
    key = job.source.key
    assert key
    if not job.source.size:
        raise BadInput(
            "empty_file", "The file is empty. Check that it was saved, then upload it again."
        )
    head = storage().read(key, 0, 4096)
    with storage().readable(key) as location:
        is_far_mp4 = head[4:8] == b"ftyp" and ffmpeg.is_remote(location)
        upload = survey.take(
            _from_webp(job, key) if webp.is_animated(head) else location,
            index_of(key, job.source.size, job.scratch) if is_far_mp4 else None,
        )
        mended = _Version.of(upload) if upload.location != location else _mended(job, upload, head)
        _mark_ambisonics(job, key, upload, mended)
        source = source_facts.interpret(mended.survey, job.scratch, _margins(job, key, upload))
        _require_the_tickets_length(source.seconds, job.source.max_seconds)
        if job.source.cancels_in_mono or PLAN_AGAIN.name in job.output.redone:
            sounds = sound_facts.with_polarity(mended.survey.location, source.sounds, job.scratch)
            source = replace(source, sounds=sounds, knows_polarity=True)
    if mended.damaged and not source.damaged:
        source = source_facts.as_damaged(source, upload.found)
    if mended.survey.location != location:
        file = Path(mended.survey.location)
        storage().put({(key := job.private_key(file.name)): file})
    warnings = (*source.warnings, *mended.warnings)
    if job.source.parent:
        source = replace(source, whole_zero=job.source.parent.zero)
    return key, replace(source, inventory=_inventory(upload, mended, source), warnings=warnings)


def _require_the_tickets_length(seconds: float, most: float | None) -> None:
    """Refuse a video longer than `most` seconds, the limit set when its upload was authorized.

    There is some slack: a recorder that is set to stop at a minute writes a few frames more, and
    must still pass.
    """
    if most and seconds > most + min(0.5, most / 10):
        message = f"The video is {seconds:.1f} s long, and this upload's limit is {most:g} s."
        raise BadInput("too_long", message)


def _from_webp(job: Attempt, key: str) -> str:
    copy, target = job.scratch / "webp", job.scratch / "frames"
    with copy.open("wb") as file:
        file.writelines(storage().stream(key))
    webp.convert(copy, target)
    return str(target)


def _mark_ambisonics(job: Attempt, key: str, upload: Survey, mended: _Version) -> None:
    """Set the channel layout to ambisonic for audio tracks that the MP4's metadata marks so.

    ffprobe ignores that metadata for AAC tracks, and reports a loudspeaker layout.
    """
    read = partial(storage().read, key)
    for stream in upload.sounds if upload.found.container == "mov" else ():
        index = mended.read_as.get(stream["index"])
        has_room = index is not None and stream.get("channels", 0) >= 4
        if has_room and aperture.is_ambisonic(read, job.source.size, stream["index"]):
            mended.survey.found.streams[index or 0]["channel_layout"] = "ambisonic"


def _mended(job: Attempt, upload: Survey, head: bytes) -> _Version:
    container = upload.found.container
    version = _Version.of(upload)
    if container == "mpegts":
        version = _with_moved_tracks_joined(job, version)
    if container in BROADCAST_CONTAINERS:
        _require_one_picture_format(version.survey)
    needs_index = remux.is_needed(upload.found, head)
    # The remux writes Matroska, which cannot hold every codec. If it fails, go on without it.
    with suppress(ProgramFailed):
        if container in remux.MENDED_BY_FFMPEG:
            version, needs_index = _remuxed(version, {}, job.scratch / "indexed"), False
        repairs = clock.repairs(version.survey.clocks, is_stream=container in BROADCAST_CONTAINERS)
        if repairs or needs_index:
            version = _remuxed(version, repairs, job.scratch / "mended")
    return version


def _with_moved_tracks_joined(job: Attempt, version: _Version) -> _Version:
    streams, key = version.survey.found.streams, job.source.key
    if not (key and (moves := transport.moves(streams, version.survey.packets))):
        return version
    pids = {n: transport.pid(streams[moves.get(n, n)]) for n in version.read_as}
    joined = job.scratch / "joined"
    with joined.open("wb") as file:
        new_pids = {transport.pid(streams[index]): pids[index] for index in moves}
        file.writelines(transport.renumbered(storage().stream(key), new_pids))
    after = survey.take(str(joined))
    indexes = {transport.pid(stream): stream["index"] for stream in after.found.streams}
    return _Version(after, {n: indexes[pid] for n, pid in pids.items() if pid in indexes}, {})


def _require_one_picture_format(recording: Survey) -> None:
    for later in recording.pictures[1:]:
        main, packets = recording.pictures[0], recording.packets
        if packets[later["index"]].takes_over(packets[main["index"]]):
            change = f"from {main.get('codec_name')} to {later.get('codec_name')}"
            message = f"The picture changes {change} midway. Cut it there, and upload each part."
            raise BadInput("unsupported_codec", message)


def _remuxed(version: _Version, repairs: dict[int, clock.Repair], target: Path) -> _Version:
    before, warnings = version.survey, list(version.warnings)
    kept, reasons = _worth_copying(before)
    damaged = remux.remux(before, kept, repairs, target)
    places = {stream["index"]: number for number, stream in enumerate(kept)}
    dropped = {n: reasons[at] for n, at in version.read_as.items() if at in reasons}
    warnings += [f"Track {index} {why}, and was left out." for index, why in dropped.items()]
    if repairs:
        warnings.append("The recording's clock resets or jumps, and was made to run evenly.")
    return _Version(
        survey.take(str(target)),
        {n: places[at] for n, at in version.read_as.items() if at in places},
        version.dropped | dropped,
        version.damaged or damaged,
        tuple(warnings),
    )


def _worth_copying(file: Survey) -> tuple[list[Json], dict[int, str]]:
    """Return the streams to keep in a remux, and why each other video or audio track is dropped."""
    media = file.pictures + file.sounds
    reasons = {s["index"]: sound_facts.UNDECODABLE for s in media if not headers.is_decodable(s)}
    if main := next(filter(headers.is_decodable, media), None):
        reasons |= dict.fromkeys(file.found.outside_programme_of(main["index"]), _ELSEWHERE)
    texts = [s for s in file.found.of_type("subtitle") if s.get("codec_name") in TEXT_CODECS]
    kept = [stream for stream in media + texts if stream["index"] not in reasons]
    indexes = {stream["index"] for stream in media}
    return kept, {index: why for index, why in reasons.items() if index in indexes}


def _margins(job: Attempt, key: str, upload: Survey) -> Margins | None:
    if not (main := next(filter(headers.is_decodable, upload.pictures), None)):
        return None
    read, size = partial(storage().read, key), (main["width"], main["height"])
    return aperture.margins(upload.found.container, read, job.source.size, main["index"], size)


def _inventory(upload: Survey, mended: _Version, source: SourceFacts) -> Inventory:
    def entry(stream: Json) -> Entry:
        index = stream["index"]
        read_as = mended.read_as.get(index)
        return Entry(
            index=index,
            kind="picture" if stream["codec_type"] == "video" else "sound",
            count=upload.packets[index].count,
            read_as=read_as,
            left_out=mended.dropped.get(index) if read_as is None else source.left_out.get(read_as),
        )

    read = mended.survey
    return Inventory(
        entries=tuple(map(entry, upload.pictures + upload.sounds)),
        read_seconds={
            stream["index"]: read.packets[stream["index"]].count.seconds
            for stream in read.pictures + read.sounds
        },
        damaged=source.damaged,
    )
