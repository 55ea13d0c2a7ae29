"""One suite over both kinds of storage."""

import os
import random
import secrets

import pytest

from reelq.storage import s3, storage
from reelq.storage.scratch import scratch, sweep
from tests.harness import media
from tests.harness.servers import s3_server


@pytest.fixture(scope="module")
def bucket():
    with s3_server("videos") as client:
        yield client


@pytest.fixture(params=["folder", "s3"])
def store(request, configure):
    if request.param == "s3":
        endpoint = request.getfixturevalue("bucket").meta.endpoint_url
        configure(storage=f"s3://videos/{secrets.token_hex(4)}", AWS_ENDPOINT_URL=endpoint)
    return storage()


def test_what_is_written_can_be_read_whole_or_in_part(store):
    store.write("a/b", b"0123456789")
    assert (store.read("a/b"), store.read("a/b", 2, 5), store.read("a/b", 8)) == (
        b"0123456789",
        b"234",
        b"89",
    )
    assert store.size("a/b") == 10


def test_a_missing_file_is_the_same_error_everywhere(store):
    for action in (store.read, store.size, lambda key: store.readable(key).__enter__()):
        with pytest.raises(FileNotFoundError):
            action("none")
    store.delete("none", "none/")


def test_large_files_are_put_and_joined(store, tmp_path):
    parts = {"big": random.Random(1).randbytes(s3.PART_BYTES + 5), "empty": b"", "small": b"end"}
    for name, data in parts.items():
        (tmp_path / name).write_bytes(data)
    store.put({name: tmp_path / name for name in parts})
    store.join({name: len(data) for name, data in parts.items()}, "joined")
    store.join({"small": 3}, "alone")
    store.join({"small": 2}, "start")
    assert store.read("start") == b"en"
    store.delete(*parts)
    assert (store.read("joined"), store.read("alone")) == (b"".join(parts.values()), b"end")


def test_listings_and_deletes_go_past_one_page(store, tmp_path):
    names = [f"many/{n}/file" for n in range(1003)]
    for n in range(1003):
        (tmp_path / str(n)).touch()
    store.put({name: tmp_path / str(n) for n, name in enumerate(names)})
    store.write("many-more/file", b"")
    assert sorted(store.keys("many/")) == sorted(names)
    assert len(set(store.folders("many/"))) == 1003
    store.delete("many/")
    assert list(store.keys("")) == ["many-more/file"]


def test_ffmpeg_can_seek_in_a_stored_file(store, clip):
    store.write("clip", clip.read_bytes())
    with store.readable("clip") as location:
        assert media.frame(location, 0.5).tobytes() == media.frame(clip, 0.5).tobytes()


def test_only_scratch_without_an_owner_is_swept(configure):
    with scratch() as owned:
        orphan = owned.with_name("orphan")
        orphan.mkdir()
        for folder in (owned, orphan):
            os.utime(folder, (0, 0))
        sweep()
        assert (owned.exists(), orphan.exists()) == (True, False)
    assert not owned.exists()
