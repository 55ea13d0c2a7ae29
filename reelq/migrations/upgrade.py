"""Convert data that an earlier release stored to the current format.

A video's Redis hash, its backup (snapshot) in storage, or an unfinished upload is converted when it
is first read. The remaining videos are converted in the background.
"""

import json
import re
from collections.abc import Iterator

from reelq.migrations import format_1, format_2
from reelq.planning.profile import Profile
from reelq.state import keys
from reelq.state.connection import clock, redis
from reelq.state.records import commits, fields, indexes, outbox
from reelq.state.records.fields import Fields
from reelq.state.records.indexes import Command
from reelq.state.search import names as search
from reelq.storage import layout, storage
from reelq.workflow.events import Message
from reelq.workflow.task import PRIORITIES, Kind
from reelq.workflow.video import FORMAT_VERSION

CURRENT = str(FORMAT_VERSION)
# A Redis string that holds the number of the data format to which this Redis was last upgraded.
_FORMAT = "reelq:format"
_OUTBOX_1, _WORDS_1 = "reelq:outbox", "reelq:words"
_SCHEDULED_JOBS_1 = "rq:scheduler:scheduled_jobs"
# Matches reelq's job ids in earlier formats (video id, step, number), and no other application's.
_JOB_ID = re.compile(
    rf"[0-9a-f]{{20}}-(?![0-9a-f]{{16}}-|delivery-)([\w-]+-)?({'|'.join(Kind)})[\d_-]+"
)


def start() -> None:
    """Begin upgrading Redis to the current data format, unless that has been done.

    Videos with work in progress or webhooks to send are converted now. All videos are put on a list
    for conversion in the background.
    """
    if redis().get(_FORMAT) == CURRENT:
        return
    _remove_jobs()
    lists = _OUTBOX_1, keys.OUTBOX, keys.LEASES, keys.DUE
    for video_id in {member.split()[0] for key in lists for member in _members(key)}:
        video_hash(video_id)
    # `keys.DELETED` is a sorted set of deleted videos. Each member is a video id and a playback
    # key, separated by a space. Format 1 wrote a third value, which is removed here.
    for timer in _members(keys.DELETED):
        if (short := " ".join(timer.split()[:2])) != timer:
            redis().pipeline().zadd(keys.DELETED, {short: 0}).zrem(keys.DELETED, timer).execute()
    pipe = redis().pipeline().unlink(_OUTBOX_1, _WORDS_1)
    pipe.zunionstore(keys.BACKLOG, [keys.BACKLOG, keys.ALL]).set(_FORMAT, CURRENT).execute()


def finish() -> None:
    """Convert every remaining video now, instead of waiting for the background conversion.

    `reelq import` needs this, because it recognises videos that it has already imported by their
    idempotency keys, and conversion changes those keys.
    """
    for video_id in _members(keys.BACKLOG):
        if redis().hget(keys.video(video_id), "format") != CURRENT:
            video_hash(video_id)


def _members(key: str) -> list[str]:
    return list(redis().zrange(key, 0, -1))


def _remove_jobs() -> None:
    """Delete the RQ jobs that earlier releases queued. Their work is queued anew after conversion.

    Jobs are removed one by one instead of by deleting whole queues, because another application may
    have jobs in the queues that release 0.1 used.
    """
    names = [f"{name}{ending}" for name in PRIORITIES for ending in ("", "-urgent", "-transfer")]
    names += [f"reelq-{name}" for name in (*names, "waited-for", "ahead", "viewers-sound")]
    queues = [f"rq:queue:{name}" for name in names]
    scheduled = _SCHEDULED_JOBS_1, keys.SCHEDULED_JOBS
    listed = [job_id for queue in queues for job_id in redis().lrange(queue, 0, -1)]
    listed += [job_id for key in scheduled for job_id in _members(key)]
    for job_id in filter(_JOB_ID.fullmatch, listed):
        pipe = redis().pipeline().delete(f"rq:job:{job_id}")
        for key in scheduled:
            pipe.zrem(key, job_id)
        for queue in queues:
            pipe.lrem(queue, 0, job_id)
        pipe.execute()


def video_hash(video_id: str) -> None:
    """Convert a video's Redis hash and index entries to the current format, in one atomic write."""
    hash_key = keys.video(video_id)
    events_key, messages_key = f"reelq:events:{video_id}", f"reelq:deliveries:{video_id}"
    pipe = redis().pipeline().hgetall(hash_key).lrange(events_key, 0, -1).hgetall(messages_key)
    old, events, messages = pipe.execute()
    if old.get("format", CURRENT) == CURRENT:
        return
    new = snapshot(
        format_1.convert(old, events, messages.values()) if old["format"] == "1" else old
    )
    video, record = fields.video_in(new), json.loads(old["record"])
    leases = (f"{video_id} {name} {slot['token']}" for name, slot in record["slots"].items())
    # Earlier formats left a partly received source out of the `stored_bytes` total, so its pieces
    # are added to the total below.
    arriving = (block for source in video.sources.values() for block in source.blocks)
    commands: list[Command] = [
        ("DEL", hash_key, events_key, messages_key),
        *(("ZREM", _OUTBOX_1, f"{video_id} {message_id}") for message_id in messages),
        *(("ZREM", keys.LEASES, lease) for lease in leases),
        *_without_an_old_key(record, video.once.key if video.once else None),
        *_without_old_words(video_id),
        *indexes.removals(video_id, None),
        # The hash's `copies` field names the backups in storage that the hash is based on. A backup
        # can hold just the changed fields only if the last name is that of storage's latest backup.
        # Appending a made-up name therefore forces a full backup.
        *commits.writes(video_id, new | {"copies": f"{old.get('copies', '')} 0-upgraded".strip()}),
        *indexes.additions(video, clock(), 0),
        *outbox.additions(fields.read_messages(video, fields.reader(new))),
        ("ZADD", keys.BACKLOG, "NX", 0, video_id),
        ("HINCRBYFLOAT", keys.TOTALS, "stored_bytes", sum(block.size for block in arriving)),
    ]
    expected = {name: old.get(name) for name in ("format", "lock_version", "commit")}
    commits.commit(video_id, expected, commands)


def _without_old_words(video_id: str) -> Iterator[Command]:
    """The Redis commands that remove the video's old entries from the search index.

    The words to remove are read from the sorted set `keys.TEXTS`, whose members are a video's id
    followed by its indexed words. They cannot be derived from the video's name, because earlier
    formats split names into words differently.
    """
    for text in redis().zrangebylex(keys.TEXTS, f"[{video_id}", f"({video_id}!"):
        yield from (("ZREM", *entry) for entry in search.entries_of(video_id, text.split()[1:]))


def _without_an_old_key(record: format_2.Json, new_key: str | None) -> Iterator[Command]:
    if record["once"] and record["once"]["key"] != new_key:
        yield "HDEL", keys.ONCE, record["once"]["key"]


def snapshot(content: Fields, *, copies_files: bool = True) -> Fields:
    """Convert the fields of a video's Redis hash, or of its backup, from format 2 to the current.

    If they are already current, return the same object.
    """
    if content["format"] == CURRENT:
        return content
    new = format_2.convert(content)
    video = fields.video_in(new)
    pending = (track for output in video.outputs.values() for track in output.tracks)
    paths = [track.path for track in (*video.tracks, *pending) if track.path and copies_files]
    # Format 2 stored captions, chapters and chosen posters in the media folder, which a CDN can
    # reach. Copy them to the video's non-public folder; garbage collection removes the originals.
    for media in (layout.other_media(video), layout.media(video))[not video.move :]:
        storage().copy({media + path: layout.home(video.id) + path for path in paths})
    return new


def _first_release_copy(video_id: str) -> format_1.Json | None:
    data = storage().read_if_there(f"{layout.home(video_id)}video.json")
    return dict(json.loads(data)) if data else None


def snapshot_elsewhere(video_id: str) -> Fields | None:
    """The backup of a video's record that release 0.1 wrote, converted to format 2, or None.

    That release kept the backup beside the source file, not where backups are kept now.
    """
    old = _first_release_copy(video_id)
    return format_1.convert(old["fields"], old["events"]) if old else None


def has_missed_one_elsewhere(video_id: str) -> bool:
    """Whether release 0.1's backup of the video in storage is newer than what Redis holds.

    The backup's `lock_version` (a change counter) is compared with the value that the video's Redis
    hash had when it was converted from format 1.
    """
    old, seen = (
        _first_release_copy(video_id),
        redis().hget(keys.video(video_id), "format_1_version"),
    )
    return old is not None and int(old["fields"]["lock_version"]) > int(seen or 0)


def has_videos_of_other_storage() -> bool:
    """Whether this Redis seems to belong to a deployment with a different storage.

    Returns True if this deployment's storage has no files for any of the five newest videos in
    Redis. This check is the fallback for a Redis that does not record its storage's id, as under
    release 0.1.
    """
    ids = redis().zrange(keys.ALL, -5, -1)
    prefixes = [place(each) for each in ids for place in (layout.records, layout.home)]
    return bool(ids) and not any(next(storage().keys(prefix), None) for prefix in prefixes)


def deletion_message(stored: bytes) -> Message:
    is_current = "live" in json.loads(stored)["video"]
    return (
        Message.model_validate_json(stored) if is_current else format_2.message(stored.decode(), {})
    )


def upload(upload_id: str) -> bool:
    """Convert an unfinished resumable (tus) upload in Redis to the current format.

    Returns False if Redis has no upload with this id.
    """
    key, old_key = keys.upload(upload_id), f"reelq:upload:{upload_id}"
    written: dict[str, object] = {"format": CURRENT}
    if stored := redis().hget(key, "record"):
        old = json.loads(stored)
    # Format 1 stored an upload as one Redis string, and listed the received pieces in the video
    # record inside it.
    elif stored := redis().get(old_key):
        old, offset = json.loads(stored), 0
        profiles = {each["name"]: Profile.model_validate(each) for each in old["profiles"]}
        old["video"] = format_1.video_of(old["video"], profiles, {}) | {"own": {}}
        for block in old["video"]["source"]["blocks"]:
            written[f"block:{offset}"] = json.dumps(block)
            offset += block["size"]
        written |= {"offset": offset, "expires": int(old["expires"])}
        written |= {"video_id": old["video"]["id"]} if old["accepted"] else {}
    else:
        return False
    # A record that has "source" is already converted: another request has just done that.
    if "source" not in old:
        new = {"target": old["video"]["id"], "source": old["video"]["source"], "video": None}
        if old["profiles"]:
            content = {f"{each['name']}/profile": json.dumps(each) for each in old["profiles"]}
            conversion = format_2.Conversion(old["video"], content)
            video = conversion.video()
            used = fields.of_profiles(video, conversion.profiles).values()
            new |= {"source": video.source.model_dump(mode="json")}
            new |= {"video": video.model_dump(mode="json"), "profiles": list(map(json.loads, used))}
        new |= {"ticket": old.get("ticket") or ("unknown" if old["by_ticket"] else None)}
        pipe = redis().pipeline().hset(key, mapping=written | {"record": json.dumps(old | new)})
        pipe.expireat(key, int(redis().hget(key, "expires") or old["expires"])).delete(
            old_key
        ).execute()
    return True
