"""All of a recording comes out, in sync and at its true length, whatever its clock and tracks do."""

import math
from array import array

import numpy as np
import pytest

from tests.harness import faulty, marked, media
from tests.harness.cases import long
from tests.harness.media import X264, pattern

LATER = "gte(DTS*TB,3)*3600"


@pytest.fixture(scope="module")
def service(service_of_each_ffmpeg):
    return service_of_each_ffmpeg


@pytest.fixture(scope="module")
def good(marked_clip):
    return marked_clip("web-ready", 6, 160)


def is_all_there(good, video):
    """A frame or two may repeat at a seam, where the sound may also have a short gap."""
    faults = marked.check(good, video["mp4_url"])
    assert [fault for fault in faults if "repeated" not in fault and "gap" not in fault] == []
    assert video["duration"] == pytest.approx(6, abs=0.3)
    assert video["attempts"] <= 2, "only a copy may be given up"


@pytest.mark.parametrize("container", ["flv", long("mkv"), long("mp4")])
def test_a_clock_that_resets(service, good, tmp_path, container):
    source = faulty.joined(good, tmp_path / f"in.{container}", "", "", "", seconds=2)
    is_all_there(good, service.convert(source))


@pytest.mark.parametrize(
    ("container", "picture", "sound"),
    [long("flv", LATER, LATER), ("mp4", LATER, LATER), ("mkv", "0", LATER)],
    ids=["flv", "mp4", "sound-alone"],
)
def test_a_clock_that_jumps(service, good, tmp_path, container, picture, sound):
    source = faulty.retimed(good, tmp_path / f"in.{container}", picture, sound)
    is_all_there(good, service.convert(source))


@pytest.mark.parametrize("container", ["mp4", long("mkv"), long("ts")])
def test_one_stray_timestamp(service, good, tmp_path, container):
    source = faulty.retimed(good, tmp_path / f"in.{container}", "eq(N,70)*40", decoded_too=False)
    is_all_there(good, service.convert(source))


def test_a_pause_of_the_picture_stays(service, tmp_path):
    paused = "-vf select='not(between(t\\,1\\,14))' -fps_mode vfr -c:v libx264 -preset superfast"
    media.ffmpeg(f"{pattern('64x36', 10, 15)} {media.tone(15)} {paused}", tmp_path / "in.flv")
    video = service.convert(tmp_path / "in.flv")
    assert (video["duration"], video["warnings"]) == (pytest.approx(15, abs=0.2), [])


@pytest.mark.parametrize(
    "later",
    [
        long("-output_ts_offset 3.07 -streamid 0:0x100 -streamid 1:0x333"),
        "-mpegts_start_pid 0x300 -mpegts_pmt_start_pid 0x1100 -mpegts_service_id 9",
    ],
    ids=["sound", "programme-and-clock"],
)
def test_tracks_that_move_to_new_pids(service, good, tmp_path, later):
    video = service.convert(faulty.joined(good, tmp_path / "in.ts", "", later))
    is_all_there(good, video)


def test_a_picture_that_changes_its_codec_is_refused_and_not_cut_short(service, good, tmp_path):
    later = "-output_ts_offset 3 -c:v mpeg2video -mpegts_start_pid 0x300"
    source = faulty.joined(good, tmp_path / "in.ts", "", later)
    assert "h264 to mpeg2video" in service.settled(service.upload(source))["error"]["message"]


def tones(*tracks):
    """Each track is its channels' frequencies. 0 is silence."""
    waves = ("|".join(f"0.2*sin({2 * math.pi * hertz}*t)" for hertz in each) for each in tracks)
    inputs = " ".join(f"-f lavfi -i aevalsrc='{wave}':s=48000:d=1" for wave in waves)
    maps = " ".join(f"-map {n}" for n in range(len(tracks) + 1))
    return f"{pattern('64x36')} {inputs} {maps} {X264}"


def heard(video, since=0.25):
    """For the left and the right, the peak level of each tone."""
    raw = media.ffmpeg(f"-i {video['mp4_url']} -ss {since} -t 0.5 -ar 8000 -f f32le -").stdout
    [track] = media.tracks(video["mp4_url"], "audio")
    channels = np.array(array("f", raw)).reshape(-1, track["channels"]).T
    spectra = np.abs(np.fft.rfft(channels, 4000)) / 2000
    return [{2 * n: round(each[n], 2) for n in np.flatnonzero(each > 0.03)} for each in spectra]


@pytest.mark.parametrize(
    ("tracks", "options", "wanted"),
    [
        ([(0, 0), (700,)], "-c:a:0 aac -c:a:1 flac", [{700: 0.2}]),
        ([(300, 500), (700,)], "-c:a flac", [{300: 0.2, 700: 0.2}, {500: 0.2, 700: 0.2}]),
        ([(300,), (500,), (0,), (0,)], "-c:a pcm_s24le", [{300: 0.2}, {500: 0.2}]),
        (
            [(300, 500), (300, 500), (900, 900)],
            "-c:a flac -disposition:a:2 comment",
            [{300: 0.2}, {500: 0.2}],
        ),
        (
            [(300, 0, 500, 60, 700, 0)],
            "-c:a flac",
            [{300: 0.2, 500: 0.14, 700: 0.14}, {500: 0.14}],
        ),
    ],
    ids=["silent-first", "system-and-microphone", "left-and-right", "copy-and-commentary", "5.1"],
)
def test_a_person_hears_what_they_expect(service, tmp_path, tracks, options, wanted):
    media.ffmpeg(f"{tones(*tracks)} {options}", tmp_path / "in.mkv")
    got = heard(service.convert(tmp_path / "in.mkv"))
    assert got == [pytest.approx(channel, abs=0.011) for channel in wanted]


def test_a_loud_downmix_does_not_clip(service, tmp_path):
    media.ffmpeg(f"{tones((300,) * 6)} -af volume=4.9 -c:a pcm_s16le", tmp_path / "in.mov")
    left, _ = heard(service.convert(tmp_path / "in.mov"))
    assert list(left) == [300], "clipping would add overtones"
    assert 0.7 < left[300] < 0.95


def test_a_mix_outlasts_a_change_of_channels(service, tmp_path):
    with (source := tmp_path / "in.ts").open("wb") as file:
        for at, tracks in enumerate([[(300, 500), (700, 700)], [(300,), (700, 700)]]):
            part = f"{tones(*tracks)} -c:a ac3 -output_ts_offset {1.03 * at} -f mpegts -"
            file.write(media.ffmpeg(part).stdout)
    video = service.convert(source)
    assert [list(channel) for channel in heard(video)] == [[300, 700], [500, 700]]
    assert [list(channel) for channel in heard(video, 1.3)] == [[300, 700], [300, 700]]
