"""Bad input fails at once, with a stable code, and is not tried again."""

import struct

import pytest

from tests.harness import media
from tests.harness.inline import Inline
from tests.harness.servers import serving

LIMITS = {"max_seconds": 5, "max_pixels": 640 * 360, "max_tracks": 3, "max_bytes": 10**6}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Inline(tmp_path_factory.mktemp("service"), **LIMITS) as running:
        yield running


@pytest.fixture
def default_service(tmp_path_factory):
    with Inline(tmp_path_factory.mktemp("default"), workers=1) as running:
        yield running


def refusal(service, file, **fields):
    video = service.settled(service.upload(file, **fields))
    assert (video["state"], video["attempts"]) == ("failed", 1)
    assert video["error"]["message"].endswith(".")
    return video["error"]["code"]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"some notes\n" * 500, "not_a_video"),
        (b"ffconcat version 1.0\nfile source\n", "not_a_video"),
    ],
    ids=["empty", "text", "script"],
)
def test_what_is_not_a_video(service, tmp_path, content, code):
    (tmp_path / "x.mp4").write_bytes(content)
    assert refusal(service, tmp_path / "x.mp4") == code


def test_a_file_cut_off_before_its_index(service, clip, tmp_path):
    (tmp_path / "x.mp4").write_bytes(clip.read_bytes()[:5000])
    assert refusal(service, tmp_path / "x.mp4") == "incomplete_file"


def test_a_playlist_is_not_followed(service, clip, tmp_path):
    with serving(clip) as server:
        for target in (clip, f"{server.url}/clip.mp4"):
            text = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            (tmp_path / "x.m3u8").write_text(text)
            assert refusal(service, tmp_path / "x.m3u8") == "not_a_video"
    assert server.seen == []


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (media.pattern(rate=1, seconds=6), "too_long"),
        (media.pattern("642x360", seconds=0.1), "too_many_pixels"),
        (f"{media.tone()} -map 0 -map 0 -map 0 -map 0", "too_many_tracks"),
    ],
    ids=["length", "pixels", "tracks"],
)
def test_what_is_past_a_limit(service, tmp_path, options, code):
    media.ffmpeg(options, tmp_path / "x.mp4")
    assert refusal(service, tmp_path / "x.mp4") == code


@pytest.mark.parametrize(
    "options",
    [
        f"{media.pattern(rate=50, seconds=0.12)} -vf \"setpts='PTS+gte(N,5)*86390/TB'\"",
        f"{media.pattern()} -itsoffset 80000 {media.tone()}",
        f"{media.tone()} -af \"asetpts='PTS+gte(T,0.5)*80000/TB'\"",
    ],
    ids=["gap-between-frames", "sound-far-from-picture", "gap-in-sound"],
)
def test_a_tiny_file_that_spans_a_day(default_service, tmp_path, options):
    media.ffmpeg(f"{options} -fps_mode passthrough {media.X264} -c:a aac", tmp_path / "x.mkv")
    assert refusal(default_service, tmp_path / "x.mkv") == "too_sparse"


def test_an_index_that_counts_too_many_frames(service, clip, tmp_path):
    data = bytearray(clip.read_bytes())
    struct.pack_into(">I", data, data.rindex(b"stts", 0, data.rindex(b"smhd")) + 12, 50_000_000)
    (tmp_path / "x.mp4").write_bytes(data)
    assert refusal(service, tmp_path / "x.mp4") == "too_many_packets"


def test_an_edit_list_that_repeats_a_few_bytes_without_end(default_service, tmp_path):
    media.ffmpeg(f"-f lavfi -i color=s=16x16:d=4 {media.X264}", tmp_path / "x.mp4")
    data, repeats = bytearray((tmp_path / "x.mp4").read_bytes()), 200
    for box in (b"moov", b"trak", b"edts", b"elst"):
        at = data.rindex(box) - 4
        struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + 12 * (repeats - 1))
    data[at + 12 : at + 28] = repeats.to_bytes(4) + data[at + 16 : at + 28] * repeats
    (tmp_path / "x.mp4").write_bytes(data)
    assert refusal(default_service, tmp_path / "x.mp4") == "too_many_packets"


def test_too_many_bytes_are_refused_at_the_door(service, tmp_path):
    (tmp_path / "x.mp4").write_bytes(bytes(10**6 + 1))
    response = service.post_file(tmp_path / "x.mp4")
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def test_a_profile_that_the_source_cannot_give(service, clip, tmp_path):
    media.ffmpeg(media.pattern(), tmp_path / "mute.mp4")
    assert refusal(service, tmp_path / "mute.mp4", profile="audio") == "no_sound"
    assert refusal(service, clip, profile='{"clip_start": 4}') == "clip_past_end"


def test_a_private_address_is_not_fetched(service, clip):
    with serving(clip) as server:
        video = service.settled(service.json("POST", "/api/videos", json={"url": server.url})["id"])
    assert (video["error"]["code"], server.seen) == ("address_not_allowed", [])
