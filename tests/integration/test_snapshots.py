"""Storage decides, whatever Redis has lost or remembers."""

import pytest

from reelq.base.errors import NotFound
from reelq.durability import deletion, deployment, garbage, records, snapshots
from reelq.state import trust
from reelq.state.connection import redis, rq_redis
from reelq.state.records import fields, hashes, plans, videos
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.storage import layout, storage
from reelq.workflow import attempts, changes
from reelq.workflow.task import State
from reelq.workflow.tracks import Track
from reelq.workflow.video import Webhook
from tests.harness import plans as made_up

pytestmark = pytest.mark.usefixtures("empty_redis")
ID = "0" * 20


def create():
    video = made_up.video(webhooks=(Webhook(url="u"),))
    content = fields.of_new_video(video, [made_up.profile()])
    snapshots.write(ID, FIRST_SNAPSHOT, content)
    assert hashes.put(content, copies=FIRST_SNAPSHOT, replacing=None)
    return videos.load(ID)


def dump():
    return {key: rq_redis().dump(key) for key in rq_redis().keys()}  # noqa: SIM118


def roll_back(to):
    redis().flushall()
    for key, value in to.items():
        rq_redis().restore(key, 0, value)


def cancel(video, _):
    return changes.cancel(video)


def test_an_older_redis_loses_even_when_it_has_counted_further():
    create()
    older = dump()
    records.change(ID, cancel)
    roll_back(older)
    for _ in range(5):
        videos.change(ID, lambda video, _: video)
    records.save(ID)
    assert videos.load(ID).state is State.CANCELLED


def test_an_older_redis_collects_no_file_that_is_in_use():
    video = create()
    records.change(ID, cancel)
    older, key = dump(), f"{layout.home(ID)}captions-0/a.vtt"
    track = Track(
        name="a.vtt",
        role="captions",
        origin="person",
        source=video.live.source,
        path="captions-0/a.vtt",
    )
    storage().write(key, b"")
    records.change(ID, lambda video, _: video.but(tracks=(track,)))
    roll_back(older)
    trust.finish_restore(trust.begin_restore())  # Nothing has told of the rollback.
    for _ in range(2):
        garbage.collect(*videos.load_with_commit(ID))
    assert list(storage().keys(layout.home(ID))) == [key]


def test_a_slow_writer_cannot_undo_a_later_copy(monkeypatch):
    create()
    videos.change(ID, lambda video, _: attempts.admit(video))
    write = snapshots.write

    def write_late(*arguments, **options):
        monkeypatch.setattr(snapshots, "write", write)
        records.change(ID, cancel)
        write(*arguments, **options)

    monkeypatch.setattr(snapshots, "write", write_late)
    records.save(ID)
    redis().flushall()
    assert (records.find(ID).state, len(snapshots.folder(ID).files)) == (State.CANCELLED, 1)


def test_a_deletion_that_was_cut_short_is_finished_and_never_undone():
    video = create()
    storage().write(f"{layout.media(video)}web-chunk-0-a/file", b"")
    storage().write(snapshots.folder(ID).key(snapshots.DELETED), b"")
    redis().flushall()
    with pytest.raises(NotFound):
        records.find(ID)
    deletion.sweep(deletion.Remains.of(video))
    assert sorted(storage().keys("")) == [f"records/{ID}/deleted", f"records/{ID}/farewell"]


def test_what_a_chunk_reads_of_redis_does_not_grow_with_the_video():
    def bytes_for_a_chunk(seconds):
        redis().flushall()
        storage().delete(layout.RECORDS)
        output = create().main_output
        plan = made_up.plan(made_up.profile(), seconds=seconds)
        videos.change(ID, lambda video, _: video, more=lambda _: fields.of_plan(output.id, plan))
        records.save(ID)
        before = redis().info("stats")["total_net_output_bytes"]
        assert plans.plan(ID, output.id).frames == plan.frames
        assert plans.chunk(ID, output.id, 3) == plan.chunks[3]
        videos.change(
            ID, lambda video, _: video, more=lambda _: {f"{output.id}/made/chunk-3": "{}"}
        )
        records.save(ID)
        return redis().info("stats")["total_net_output_bytes"] - before

    assert bytes_for_a_chunk(6000) < 1.1 * bytes_for_a_chunk(600)


def test_storage_from_a_later_release_is_refused():
    storage().write(layout.FORMAT, b"4\n")
    with pytest.raises(deployment.Refused, match="format 4"):
        deployment.require()
