"""A picture keeps its true size, cadence and crop, and what travels with it is kept too."""

import re
import struct

import numpy as np
import pytest

from tests.harness import faulty, marked, media
from tests.harness.cases import long
from tests.harness.faulty import box
from tests.harness.media import X264, near, pattern

GREEN, RED = (0, 128, 0), (255, 0, 0)
# Green, with a red corner at its top left, in a white border that is uneven on every side.
BORDERED = (
    "-f lavfi -i color=green:s=96x64:d=0.3,drawbox=w=24:h=24:c=red:t=fill,pad=160:96:16:24:white"
)


@pytest.fixture(scope="module")
def service(service_of_each_ffmpeg):
    return service_of_each_ffmpeg


def size_of(video):
    [track] = media.tracks(video["mp4_url"], "video")
    return track["width"], track["height"]


def text_of(video, name):
    return media.fetch(media.output_url(video, name)).text


@pytest.mark.long
def test_a_picture_has_the_size_that_most_of_it_has(service, tmp_path):
    media.ffmpeg(pattern("640x360", 30, 4), large := tmp_path / "large.nut")
    sizes = ("-s 80x46", "-s 320x180", "-s 320x180", "-s 640x360")
    source = faulty.joined(large, tmp_path / "in.ts", *sizes, seconds=1)
    assert size_of(service.convert(source)) == (320, 180)


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [(["720x576", "1280x720", "1280x720"], 1280), long(["640x360", "720x576", "720x576"], 1024)],
    ids=["to-hd", "to-sd"],
)
def test_a_broadcast_that_changes_its_standard_fills_the_screen(service, tmp_path, sizes, wanted):
    media.ffmpeg("-f lavfi -i color=red:s=160x90:r=5:d=3", red := tmp_path / "red.nut")
    parts = (f"-s {size} -g 1" for size in sizes)
    video = service.convert(
        faulty.joined(red, tmp_path / "in.ts", *parts, seconds=1), profile="mp4"
    )
    assert size_of(video) == (wanted, wanted * 9 // 16)
    assert all(near(media.frame(video["mp4_url"], at).getpixel((2, 2)), RED, 30) for at in (0, 2))


def test_interlacing_without_a_flag_is_found_where_it_starts(service, tmp_path):
    bar = "color=gray:s=320x120:r=50:d=3[a];color=white:s=40x120:r=50[b];[a][b]overlay=shortest=1"
    moving = (
        f"{bar}:x='mod(trunc(t*if(lt(t,1),25,50)+0.01)*7,280)',interlace=lowpass=0,setfield=prog"
    )
    media.ffmpeg(f'-filter_complex "{moving}" -c:v libx264 -preset superfast', tmp_path / "in.mp4")

    def combed(file):
        raw = media.ffmpeg(f"-i {file} -pix_fmt gray -f rawvideo -").stdout
        rows = np.frombuffer(raw, np.uint8).reshape(75, 120, 320).astype(int)[:, 60:62]
        return int((np.abs(rows[:, 0] - rows[:, 1]).max(axis=1) > 60).sum())

    assert combed(tmp_path / "in.mp4") == 50
    assert combed(service.convert(tmp_path / "in.mp4")["mp4_url"]) <= 3, "it takes three frames"


@pytest.mark.long
def test_soft_telecine_gives_each_film_frame_once(service, marked_clip, tmp_path):
    """An edit has broken the cadence after 50 frames, as on a real DVD."""
    film = marked_clip("film", 6, 160)
    media.ffmpeg(f"-i {film} {X264} -c:a copy", even := tmp_path / "even.mkv")
    fields = "(floor(N*2.5)+gte(N,50))*1001/60000-PTS*TB"
    video = service.convert(faulty.retimed(even, tmp_path / "in.mkv", fields))
    assert video["renditions"][0]["fps"] == 23.976
    assert marked.check(film, video["mp4_url"]) == []


def clean_aperture(path):
    return faulty.describe_track(path, box(b"clap", struct.pack(">8i", 96, 1, 64, 1, -16, 1, 8, 1)))


@pytest.mark.parametrize(
    ("name", "crop", "size", "red_corner"),
    [
        long("in.mov", clean_aperture, (96, 64), 0),
        ("in.mov", lambda p: faulty.with_matrix(clean_aperture(p), 0, 1, -1, 0), (64, 96), 1),
        ("in.mkv", lambda path: faulty.crop_matroska(path, 16, 24, 48, 8), (96, 64), 0),
    ],
    ids=["clap", "clap-turned", "matroska"],
)
def test_a_crop_in_the_container_hides_the_border(service, tmp_path, name, crop, size, red_corner):
    tags = "-vf setparams=range=tv:colorspace=smpte170m:color_primaries=bt709:color_trc=bt709"
    media.ffmpeg(f"{BORDERED} {X264} {tags} -write_crc32 0", tmp_path / name)
    video = service.convert(crop(tmp_path / name))
    assert size_of(video) == size
    image = media.frame(video["mp4_url"], size=size)
    corners = [(x, y) for y in (1, size[1] - 2) for x in (1, size[0] - 2)]
    for number, corner in enumerate(corners):
        assert near(image.getpixel(corner), RED if number == red_corner else GREEN, 20)


@pytest.mark.parametrize(("codec", "name"), [("h264", "in.mp4"), long("mpeg2video", "in.ts")])
def test_closed_captions_become_webvtt(service, tmp_path, codec, name):
    video = service.convert(faulty.with_closed_captions(tmp_path / name, codec, "GOOD EVENING"))
    start, end = re.search(
        r"00:00:(\S+) --> 00:00:(\S+)\nGOOD EVENING\n", text_of(video, "subtitles-0.vtt")
    ).groups()
    assert (float(start), float(end)) == pytest.approx((0.4, 1.5), abs=0.1)


def test_subtitles_keep_their_words_and_flags_and_chapters_their_titles(service, tmp_path):
    files = {
        "signs.ass": "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
        "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
        "Dialogue: 0,0:00:00.10,0:00:00.90,,,0,0,0,,{\\p1}m 0 0 l 9 9{\\p0}No\\hentry\\N\\Nhere{sic}\n",
        "talk.vtt": "WEBVTT\n\n00:00.100 --> 00:00.900\n<v Host>Welcome\n",
        "chapters": ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=4\ntitle=Q&A \\= <3\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=4\nEND=10\ntitle=Ende\\; aus\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    inputs = " ".join(f"-i {tmp_path / name}" for name in files)
    tracks = "-map 0 -map 1 -map 2 -map_chapters 3 -c:s copy -disposition:s:0 forced"
    media.ffmpeg(f"{pattern()} {inputs} {tracks} {X264}", tmp_path / "in.mkv")
    video = service.convert(tmp_path / "in.mkv")

    assert text_of(video, "subtitles-0.vtt").endswith("00:00:00.900\nNo entry\nhere\n")
    assert text_of(video, "subtitles-1.vtt").endswith("\n<v Host>Welcome\n")
    lines = re.findall("TYPE=SUBTITLES.*", media.fetch(video["hls_url"]).text)
    assert ["FORCED=YES" in line for line in lines] == [True, False]
    assert "00:00:00.400\nQ&amp;A = &lt;3\n" in text_of(video, "chapters.vtt")
    chapters = media.probe(video["mp4_url"], "-show_chapters")["chapters"]
    assert [(float(each["start_time"]), each["tags"]["title"]) for each in chapters] == [
        (0, "Q&A = <3"),
        (0.4, "Ende; aus"),
    ]


def test_a_projection_is_kept_in_the_mp4(service, tmp_path):
    media.ffmpeg(f"{pattern('160x160', seconds=0.3)} {X264}", source := tmp_path / "in.mp4")
    pose = box(b"prhd", struct.pack(">4i", 0, 90 << 16, -10 << 16, 0))
    half = box(b"equi", struct.pack(">5I", 0, 0, 0, 2**30, 2**30))
    sphere = box(b"sv3d", box(b"svhd", bytes(5)), box(b"proj", pose, half))
    faulty.describe_track(source, box(b"st3d", bytes(4), b"\x01") + sphere)
    before, after = (
        media.tracks(file, "video")[0]["side_data_list"]
        for file in (source, service.convert(source)["mp4_url"])
    )
    assert [each.keys() for each in after] == [each.keys() for each in before]
    assert after == [pytest.approx(each, abs=1) for each in before]


def test_dolby_vision_5_fails_with_its_reason_but_gives_its_sound(service, tmp_path):
    media.ffmpeg(f"{pattern()} {media.tone()} {X264}", source := tmp_path / "in.mp4")
    faulty.describe_track(source, box(b"dvcC", bytes([1, 0, 5 << 1, 0x0D]), bytes(20)))
    video = service.settled(service.upload(source, profile='["web", "audio"]'))
    assert video["error"]["code"] == "unsupported_colours"
    assert video["profile_states"]["audio"]["state"] == "finished"
