"""A download that is stored without its samples reads back as the very same bytes."""

import io
import itertools
import random
import secrets
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.base.errors import NoSuchKey, StorageError
from reelq.packaging import stitching
from reelq.packaging.fmp4 import box
from reelq.packaging.stitching import JoinedTrack, Mp4
from reelq.playback import stitches
from reelq.storage import storage
from reelq.workflow.output import File, Stitches


def mp4(data):
    return Mp4(lambda start, end: data[start:end], len(data))


def cut(data, chance):
    marks = sorted({0, len(data), *chance.sample(range(len(data)), 5)})
    return [data[a:b] for a, b in itertools.pairwise(marks)]


def muxed(tracks, chance, wide=False):
    """The tracks' bytes take turns at random, as runs that the index points to."""
    runs = [cut(track, chance) for track in tracks]
    turns = [number for number, own in enumerate(runs) for _ in own]
    chance.shuffle(turns)

    def head(offsets):
        kind, code = (b"co64", "Q") if wide else (b"stco", "I")
        tables = (box(kind, bytes(8), struct.pack(f">{len(own)}{code}", *own)) for own in offsets)
        index = (box(b"trak", box(b"mdia", box(b"minf", box(b"stbl", t)))) for t in tables)
        return box(b"ftyp") + box(b"moov", *index)

    at, offsets, data = len(head([[0] * len(own) for own in runs])) + 8, [[] for _ in runs], b""
    for number in turns:
        offsets[number].append(at + len(data))
        data += runs[number][len(offsets[number]) - 1]
    return head(offsets) + box(b"mdat", data)


def store(whole, tracks, chance):
    """It returns the folder, which is new each time because no stored file ever changes."""
    folder, joined = f"media/{secrets.token_hex(6)}/", []
    for number, track in enumerate(tracks):
        parts = enumerate(cut(track, chance))
        segments = {f"a/{number}-{n}.m4s": box(b"moof") + box(b"mdat", p) for n, p in parts}
        for path, content in segments.items():
            (target := storage().locate(folder + path)).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        sizes = [(path, len(content)) for path, content in segments.items()]
        joined.append(JoinedTrack(mp4(box(b"moov") + b"".join(segments.values())), sizes))
    own = io.BytesIO()
    head, pattern = stitching.take_apart(mp4(whole), joined, own)
    kept = Stitches(size=own.tell() + len(pattern), head=head, pattern_at=own.tell())
    file = File(name="video.mp4", path="a/video.mp4", size=len(whole), role="media", stitches=kept)
    storage().locate(folder + file.stored_path).write_bytes(own.getvalue() + pattern)
    return folder, file


@given(seed=st.integers(0, 999), count=st.integers(1, 3), wide=st.booleans())
def test_any_range_reads_back_and_no_sample_is_stored_twice(configure, seed, count, wide):
    chance = random.Random(seed)
    tracks = [chance.randbytes(chance.randint(6, 300)) for _ in range(count)]
    whole = muxed([*tracks, b"chapters' titles"], chance, wide) + box(b"free")
    folder, file = store(whole, tracks, chance)
    assert file.stitches.pattern_at == len(whole) - sum(map(len, tracks))
    assert b"".join(stitches.read(folder, file)) == whole
    start, end = sorted(chance.sample(range(len(whole) + 1), 2))
    assert b"".join(stitches.read(folder, file, start, end)) == whole[start:end]


@pytest.mark.parametrize("change", [lambda t: t[7:], lambda t: t + b"more", bytes.upper])
def test_what_the_muxer_has_changed_is_stored(configure, change):
    chance = random.Random(1)
    track = chance.randbytes(500)
    whole = muxed([change(track)], chance)
    assert b"".join(stitches.read(*store(whole, [track], chance))) == whole


@pytest.fixture
def large(configure):
    chance = random.Random(2)
    track = chance.randbytes(2_000_000)
    whole = muxed([track], chance)
    return whole, *store(whole, [track], chance)


def test_a_broken_connection_is_taken_up_where_it_broke(large, monkeypatch):
    whole, folder, file = large
    stream = storage().stream

    def breaking(key, *span, **options):
        blocks = stream(key, *span, **options)
        yield next(blocks)
        with suppress(StopIteration):
            next(blocks)
            raise StorageError

    monkeypatch.setattr(storage(), "stream", breaking)
    assert b"".join(stitches.read(folder, file)) == whole


def test_a_segment_that_is_cut_short_or_gone_is_an_error(large):
    _, folder, file = large
    segment = storage().locate(f"{folder}a/0-1.m4s")
    segment.write_bytes(segment.read_bytes()[:-1])
    with pytest.raises(StorageError, match="shorter"):
        list(stitches.read(folder, file))
    segment.unlink()
    with pytest.raises(NoSuchKey):
        list(stitches.read(folder, file))
