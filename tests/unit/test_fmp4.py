"""Reading and writing fragmented MP4, and the H.264 inside it."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.packaging import codecs, fmp4
from reelq.packaging.fmp4 import Sample

SPS, PPS, IDR, SLICE, SEI = b"\x67sps", b"\x68pps", b"\x65key", b"\x41delta", b"\x06camera"
SETUP = b"\x01\x64\x00\x1f\xff\xe1\x00\x04" + SPS + b"\x01\x00\x04" + PPS


def box(kind, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), kind.encode()) + content


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def init(description):
    content = box("stsd", words(0, 1), description)
    for kind in ("stbl", "minf", "mdia", "trak", "moov"):
        content = box(kind, content)
    return box("ftyp", b"isom") + content


@st.composite
def runs_of_samples(draw):
    time, samples = draw(st.integers(0, 2**40)), []
    fields = st.tuples(
        st.binary(max_size=20), st.integers(512, 90_000), st.integers(0, 10**6), st.booleans()
    )
    for data, duration, delay, key in draw(st.lists(fields, min_size=1, max_size=10)):
        samples.append(Sample(data, time, duration, delay, key))
        time += duration
    return samples


@given(st.lists(runs_of_samples(), max_size=3))
def test_segments_read_back_as_the_samples_that_were_written(runs):
    data = box("ftyp") + b"".join(map(fmp4.segment, runs))
    assert list(fmp4.samples(data)) == [sample for run in runs for sample in run]
    assert fmp4.count(data) == sum(map(len, runs))


def test_a_segment_has_the_bytes_that_the_standard_asks_for():
    track = box(
        "traf",
        box("tfhd", words(0x020000, 1)),
        box("tfdt", words(0x01000000, 0, 1000)),
        box(
            "trun",
            words(0xF01, 2, 128),
            words(500, 3, 0x02000000, 0),
            words(500, 1, 0x01010000, 250),
        ),
    )
    written = fmp4.segment(
        [Sample(b"abc", 1000, 500, 0, True), Sample(b"d", 1500, 500, 250, False)]
    )
    assert written == box("moof", box("mfhd", words(0, 3)), track) + box("mdat", b"abcd")
    assert written[128:] == b"abcd"


def test_a_fragment_may_use_defaults_and_a_short_time():
    defaults = box("tfhd", words(0x020038, 1, 512, 2, 0x01010000))
    run = box("trun", words(0x5, 2, 92, 0x02000000))
    data = box("moof", box("traf", defaults, box("tfdt", words(0, 7)), run)) + box("mdat", b"aabb")
    assert list(fmp4.samples(data)) == [
        Sample(b"aa", 7, 512, 0, True),
        Sample(b"bb", 519, 512, 0, False),
    ]


def test_a_segment_that_is_cut_short_is_an_error():
    with pytest.raises(ValueError, match="cut short"):
        list(fmp4.samples(fmp4.segment([Sample(b"abc", 0, 1, 0, True)])[:-1]))


def test_the_init_segment_ends_with_the_header_and_holds_the_decoder_setup():
    header = init(box("avc1", bytes(78), box("pasp", words(1, 1)), box("avcC", SETUP)))
    assert fmp4.init_segment(header + fmp4.segment([Sample(b"a", 0, 1, 0, True)])) == header
    assert fmp4.decoder_setup(header) == SETUP
    assert fmp4.decoder_setup(init(box("mp4a", bytes(28)))) == b""


@given(
    places=st.permutations(range(8)), start=st.integers(10**5, 10**9), ticks=st.integers(1, 5000)
)
def test_frames_on_the_grid_keep_their_order_and_are_evenly_spaced(places, start, ticks):
    frames = [Sample(b"", n, 1, 100 + 7 * place - n, False) for n, place in enumerate(places)]
    reorder = max(n - place for n, place in enumerate(places))
    timed = fmp4.on_grid(frames, start, ticks, reorder)
    assert [frame.time + frame.delay for frame in timed] == [start + p * ticks for p in places]
    assert [frame.time for frame in timed] == [start + (n - reorder) * ticks for n in range(8)]
    assert min(frame.delay for frame in timed) == 0


def frame(*units, key=False, length_size=4):
    return Sample(b"".join(len(unit).to_bytes(length_size) + unit for unit in units), 0, 1, 0, key)


def test_the_codec_string_gives_the_profile_and_level():
    assert codecs.h264_string(SETUP) == "avc1.64001f"


@pytest.mark.parametrize(
    ("frames", "alone"),
    [
        ([frame(IDR, key=True), frame(SLICE)], True),
        ([frame(SPS + b"\0", PPS, IDR, key=True)], True),
        ([frame(SLICE), frame(IDR, key=True)], False),
        ([frame(SEI, SLICE, key=True)], False),
        ([frame(IDR, key=True), frame(b"\x67other", IDR, key=True)], False),
    ],
    ids=["plain", "repeated-parameters", "late-keyframe", "recovery-point", "new-parameters"],
)
def test_a_segment_stands_alone_only_from_a_true_keyframe_with_known_parameters(frames, alone):
    assert codecs.stands_alone(frames, SETUP) == alone


@given(st.lists(st.sampled_from([SPS, PPS, IDR, SLICE, SEI])), st.sampled_from([1, 2, 4]))
def test_only_the_units_that_hold_no_picture_are_dropped(units, size):
    setup = SETUP[:4] + bytes([0xFC + size - 1]) + SETUP[5:]
    kept = [unit for unit in units if unit != SEI]
    assert codecs.only_pictures(frame(*units, length_size=size), setup) == frame(
        *kept, length_size=size
    )
