"""The workflows against real Redis and storage, which may also lose or roll back its data."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule, run_state_machine_as_test

from reelq.base.errors import NotFound
from reelq.durability import deletion, deployment, garbage, records, snapshots
from reelq.state import keys, trust
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import dispatch
from reelq.state.records import fields, hashes, plans, videos
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.storage import layout, storage
from reelq.workflow import attempts, changes
from reelq.workflow.output import File
from reelq.workflow.task import State
from tests.harness import plans as made_up
from tests.harness.workflow import PROFILES, Workflows, new_video

pytestmark = pytest.mark.usefixtures("empty_redis")
ID = "0" * 20


def create(video):
    content = fields.of_new_video(video, [PROFILES[name] for name in video.outputs])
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


class InRedis(Workflows):
    def create(self, video):
        redis().flushall()
        storage().delete(layout.RECORDS)
        redis().sadd(keys.WORKERS, "a", "b")
        self.dumps, self.endings = [{}], 0
        return create(video)

    def commit(self, decide):
        after = videos.change(ID, decide)
        self.endings += after.state.settled and after.state is not self.video.state
        return after

    @rule()
    def save(self):
        records.save(ID)
        lasting = {k: v for k, v in videos.whole_hash(ID).items() if fields.is_lasting(k)}
        assert snapshots.read(snapshots.folder(ID)) == lasting

    @rule()
    def copy_redis(self):
        self.dumps.append(dump())

    @precondition(lambda self: self.video)
    @rule(pick=st.integers(0, 3))
    def go_back_to_an_older_copy(self, pick):
        self.save()
        roll_back(self.dumps[-1 - pick % len(self.dumps)])
        self.video = self.seen = records.find(ID)
        self.jobs += [(name, slot.dispatch_id) for name, slot in self.video.slots.items()]
        self.admit()

    @invariant()
    def redis_agrees_with_the_record(self):
        video = videos.load(ID)
        assert video == self.video
        assert [state for state in State if redis().zcard(keys.in_state(state))] == [video.state]
        assert redis().zcard(keys.LEASES) == sum(bool(slot.token) for slot in video.slots.values())
        assert all(s.token or dispatch.is_on_its_way(video, s) for s in video.slots.values())
        assert not hashes.mend_indexes(ID)
        assert float(redis().hget(keys.TOTALS, "stored_bytes")) == video.stored_bytes
        others = ("playable", "updated", "captioned")
        endings = [m for m in videos.messages(video) if m.event not in others]
        assert len(endings) == self.endings
        assert redis().zcard(keys.OUTBOX) == video.tally.messages


def test_the_workflows_hold_whatever_redis_forgets():
    run_state_machine_as_test(InRedis, settings=settings(max_examples=40, stateful_step_count=30))


def test_an_older_redis_loses_even_when_it_has_counted_further():
    create(new_video(["web"]))
    older = dump()
    records.change(ID, cancel)
    roll_back(older)
    for _ in range(5):
        videos.change(ID, lambda video, _: video)
    records.save(ID)
    assert videos.load(ID).state is State.CANCELLED


def test_an_older_redis_tidies_nothing_away():
    video = create(new_video(["web"]))
    records.change(ID, cancel)
    older, key = dump(), f"{layout.media(video)}captions-0/a.vtt"
    file = File(name="a.vtt", path="captions-0/a.vtt", size=0, role="captions")
    storage().write(key, b"")
    records.change(ID, lambda video, _: video.but(captions={file.name: file}))
    roll_back(older)
    trust.finish_restore(trust.begin_restore())  # Nothing has told of the rollback.
    for _ in range(2):
        garbage.save_and_tidy(keys.UNSAVED, ID)
    assert list(storage().keys(layout.media(video))) == [key]


def test_a_slow_writer_cannot_undo_a_later_copy(monkeypatch):
    create(new_video(["web"]))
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
    video = create(new_video(["web"]))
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
        output = create(new_video(["web"])).outputs["web"]
        plan = made_up.plan(PROFILES["web"], seconds=seconds)
        videos.change(ID, lambda video, _: video, more=lambda _: fields.of_plan("web", plan))
        records.save(ID)
        before = redis().info("stats")["total_net_output_bytes"]
        assert plans.plan(ID, output.key).frames == plan.frames
        assert plans.chunk(ID, output.key, 3) == plan.chunks[3]
        videos.change(ID, lambda video, _: video, more=lambda _: {"web/made/chunk-3": "{}"})
        records.save(ID)
        return redis().info("stats")["total_net_output_bytes"] - before

    assert bytes_for_a_chunk(6000) < 1.1 * bytes_for_a_chunk(600)


def test_storage_from_a_later_release_is_refused():
    storage().write(layout.FORMAT, b"3\n")
    with pytest.raises(deployment.Refused, match="format 3"):
        deployment.require()
