"""Which bytes of a remote MP4 file are read."""

import itertools
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.packaging.mp4_index import LONGEST_READ, WORTH_A_REQUEST, Ranges, index_ranges, reads


def box(kind, size, stated=None):
    return struct.pack(">I4s", size if stated is None else stated, kind).ljust(size, b"\0")


def index_of(data):
    return index_ranges(len(data), lambda start, end: data[start:end])


def requests(packets, size):
    ranges = Ranges([start for start, _ in packets], [end for _, end in packets])
    return [list(group) for group in reads(ranges, size)]


@pytest.mark.parametrize(
    "mdat",
    [box(b"mdat", 1000), struct.pack(">I4sQ", 1, b"mdat", 1000).ljust(1000, b"\0")],
    ids=["32-bit", "64-bit"],
)
def test_the_index_is_everything_but_the_packets(mdat):
    assert index_of(box(b"ftyp", 24) + mdat + box(b"moov", 99)) == [(0, 24), (24, 40), (1024, 1123)]


def test_a_last_box_may_leave_its_length_open_or_be_cut_off():
    assert index_of(box(b"moov", 50) + box(b"mdat", 1000, stated=0)) == [(0, 50), (50, 66)]
    assert index_of(box(b"moov", 50, stated=500)) == [(0, 50)]


@pytest.mark.parametrize(
    "data",
    [box(b"moov", 50) + box(b"moof", 50), box(b"free", 16) * 17, box(b"moov", 50, stated=4)],
    ids=["fragmented", "many-boxes", "malformed"],
)
def test_some_files_have_no_index_to_read_alone(data):
    assert index_of(data) is None


def test_short_gaps_are_skipped_only_until_half_the_file_is_unread():
    packets = [(0, 1), (31, 32), (62, 63), (93, 94), (99, 100)]
    assert requests(packets, 100) == [[(0, 1)], [(31, 32)], packets[2:]]


@given(
    st.lists(st.tuples(st.sampled_from([0, 10, 5000, WORTH_A_REQUEST]), st.integers(1, 3 * 2**20)))
)
def test_every_packet_is_read_once_in_bounded_requests_that_skip_long_gaps(layout):
    packets, at = [], 0
    for gap, size in layout:
        packets.append((at + gap, at + gap + size))
        at += gap + size
    groups = requests(packets, at)
    assert [packet for group in groups for packet in group] == packets
    for group in groups:
        assert group[-1][1] - group[0][0] <= LONGEST_READ
        assert all(b[0] - a[1] < WORTH_A_REQUEST for a, b in itertools.pairwise(group))
