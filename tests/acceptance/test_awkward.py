"""Awkward files of each kind come out right."""

import io
import re
import struct

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageStat

from reelq.media import ffmpeg, graph
from reelq.media.encode.picture import styled
from reelq.state.records import plans
from tests.harness import media
from tests.harness.coloured import Video
from tests.harness.faulty import box, describe_track, with_matrix
from tests.harness.inline import Inline
from tests.harness.media import X264, near, pattern, tone

RED, BLUE, ORANGE = (255, 0, 0), (0, 0, 255), (220, 120, 40)
# Red on the left, blue on the right
HALVES = "-f lavfi -i color=red:s=160x96:d=0.4,drawbox=x=80:c=blue:t=fill"
FLAT = "-f lavfi -i color=0xdc7828:s=160x90:d=0.4,format=rgb24"


@pytest.fixture(scope="module", params=["recent", pytest.param("system", marks=pytest.mark.long)])
def service(request, tmp_path_factory, system_ffmpeg):
    program = system_ffmpeg if request.param == "system" else "ffmpeg"
    with Inline(tmp_path_factory.mktemp("service"), ffmpeg=program) as running:
        yield running


@pytest.fixture
def make(tmp_path):
    def made(options, name="in.mp4"):
        media.ffmpeg(options, tmp_path / name)
        return tmp_path / name

    return made


def picture(video):
    [track] = media.tracks(video["mp4_url"], "video")
    assert (track["codec_name"], track["pix_fmt"]) == ("h264", "yuv420p")
    assert track.get("sample_aspect_ratio", "1:1") == "1:1"
    assert not any(side.get("rotation") for side in track.get("side_data_list", []))
    return track


def sound_starts(url):
    log = media.ffmpeg(f"-i {url} -af silencedetect=d=0.1 -f null -", level="info").stderr.decode()
    return float(re.search(r"silence_end: (\S+)", log)[1])


@pytest.mark.parametrize(
    ("matrix", "size", "first", "last"),
    [((0, 1, -1, 0), (96, 160), RED, BLUE), ((-1, 0, 0, 1), (160, 96), BLUE, RED)],
    ids=["rotated", "mirrored"],
)
def test_flags_are_applied_to_the_picture_and_poster(service, make, matrix, size, first, last):
    video = service.convert(with_matrix(make(f"{HALVES} {X264}"), *matrix))
    assert (picture(video)["width"], picture(video)["height"]) == size
    poster = Image.open(io.BytesIO(media.fetch(video["poster_url"]).content))
    for image in (media.frame(video["mp4_url"], size=size), poster):
        assert image.size == size
        assert near(image.getpixel((8, 8)), first)
        assert near(image.getpixel((size[0] - 8, size[1] - 8)), last)


@pytest.mark.parametrize(
    ("size", "filters", "wanted"),
    [
        ("160x90", "setsar=2", (320, 90)),
        ("162x122", "scale=161:121,setsar=1", (160, 120)),
        ("16x2000", "null", (16, 2000)),
    ],
    ids=["anamorphic", "odd", "extreme"],
)
def test_sizes_are_even_and_keep_their_shape(service, make, size, filters, wanted):
    source = make(f"{pattern(size, seconds=0.2)} -vf {filters} -c:v ffv1", "in.mkv")
    track = picture(service.convert(source))
    assert (track["width"], track["height"]) == wanted


@pytest.mark.parametrize(
    "coding",
    [
        "scale=out_color_matrix=bt709,format=yuv422p10le -colorspace bt709",
        "scale=out_color_matrix=bt709:out_range=pc,format=yuv444p -colorspace bt709 -color_range pc",
        "scale=out_color_matrix=bt601,format=yuv420p -colorspace smpte170m",
        "scale=1280:720:out_color_matrix=bt601,format=yuv422p -colorspace smpte170m",
        "format=rgb24 -c:v libx264rgb",
    ],
    ids=["10-bit-422", "full-range-444", "bt601", "bt601-hd", "rgb"],
)
def test_colours_stay_true(service, make, coding):
    video = service.convert(make(f"{FLAT} -preset ultrafast -vf {coding}"))
    assert picture(video)["color_range"] == "tv"
    assert near(media.frame(video["mp4_url"]).getpixel((80, 45)), ORANGE, 5)


def test_transparency_is_shown_over_black(service, make):
    source = make(f"{FLAT} -vf format=argb,colorchannelmixer=aa=0.5 -c:v qtrle", "in.mov")
    assert near(
        media.frame(service.convert(source)["mp4_url"]).getpixel((80, 45)), (110, 60, 20), 6
    )


HLG, PQ = "arib-std-b67", "smpte2084"


def graded(transfer):
    """The filters and options that turn an RGB picture into HDR that looks the same."""
    grade = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    return f"format=gbrp,{grade},format=yuv420p10le {tags} -c:v libx264 -preset ultrafast"


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_is_tone_mapped(service, make, tmp_path, transfer):
    """Skin, sky, grass, pure colours and greys, all below the light at which highlights bend."""
    colours = [(170, 120, 100), (70, 120, 170), (60, 130, 40), (160, 0, 0), (0, 0, 160)]
    colours += [(0, 0, 0), (30, 30, 30), (160, 160, 160)]
    patches = Image.new("RGB", (len(colours), 1))
    patches.putdata(colours)
    patches.resize((640, 360), Image.Resampling.NEAREST).save(tmp_path / "in.png")
    source = make(f"-loop 1 -t 0.2 -i {tmp_path}/in.png -vf {graded(transfer)} -qp 0")
    video = service.convert(source, profile='{"rungs": [180]}')
    track = picture(video)
    assert {track[tag] for tag in ("color_transfer", "color_primaries", "color_space")} == {"bt709"}
    exactly = "-vf scale=160:90:flags=accurate_rnd+full_chroma_int,format=rgb24"
    media.ffmpeg(f"-i {video['mp4_url']} {exactly} -frames:v 1", tmp_path / "out.png")
    shown = Image.open(tmp_path / "out.png")
    for number, colour in enumerate(colours):
        # The weakest channel of a pure colour is hardly seen, and is the least exact.
        tolerance = 14 if min(colour) == 0 < max(colour) else 4
        assert near(shown.getpixel((10 + 20 * number, 45)), colour, tolerance), colour


def test_a_table_for_tone_mapping_is_made_once(service, make):
    source = make(f"{FLAT} -vf {graded(HLG)}")

    def tables_after_an_upload():
        service.convert(source)
        return {file: file.stat().st_ino for file in service.files("colour-tables")}

    assert tables_after_an_upload() == tables_after_an_upload() != {}


def test_hdr_that_changes_its_size_is_padded(service, make, tmp_path):
    white = "-f lavfi -i color=0xa0a0a0:d=1:s="
    wide = make(f"{white}320x180 -vf {graded(HLG)}", "a.ts")
    square = make(f"{white}480x480:d=0.4 -vf {graded(HLG)} -output_ts_offset 1", "b.ts")
    (tmp_path / "in.ts").write_bytes(wide.read_bytes() + square.read_bytes())
    late = media.frame(service.convert(tmp_path / "in.ts")["mp4_url"], 1.2)
    assert near(late.getpixel((5, 45)), (0, 0, 0), 2)
    assert near(late.getpixel((80, 45)), (160, 160, 160), 4)


def test_tone_mapping_ends_with_its_frames_even_if_there_are_none(service, make, tmp_path):
    """That is how a chunk of a damaged source may be."""
    source = make(f"{FLAT} -vf {graded(HLG)}")
    video_id = service.convert(source)["id"]
    plan = plans.plan(video_id, service.output_id(video_id))
    for count in (0, 3):
        frames = graph.track(["-i", source], 0).through(graph.step("select", expr=f"lt(n,{count})"))
        raw = styled(frames, plan, tmp_path).output(tmp_path / "raw", {"f": "rawvideo"})
        ffmpeg.run(graph.command(raw))
        assert (tmp_path / "raw").stat().st_size == count * 160 * 90 * 3 // 2


def test_interlaced_pictures_lose_their_combing_and_progressive_ones_are_left(service, make):
    def combing(file):
        image = media.frame(file, 0.4, (320, 240)).convert("L")
        return sum(abs(image.getpixel((x, 120)) - image.getpixel((x, 121))) for x in range(320))

    flagged = "-flags +ildct+ilme -c:v mpeg2video -q:v 2"
    bar = "color=black:s=320x240:r=50:d=1[a];color=white:s=40x240:r=50:d=1[b];[a][b]overlay=x=n*6"
    moving = make(f"-filter_complex {bar},interlace=lowpass=0 {flagged}", "interlaced.ts")
    assert combing(service.convert(moving)["mp4_url"]) < combing(moving) / 5
    still = make(f"-f lavfi -i smptebars=s=320x240:d=1 -vf setfield=tff {flagged}", "still.ts")
    video = service.convert(still)
    assert picture(video)["field_order"] == "progressive"
    rows = [
        media.frame(file, 0.4, (320, 240)).convert("L").crop((10, 150, 11, 190))
        for file in (still, video["mp4_url"])
    ]
    assert near(*(row.tobytes() for row in rows), 8)


@pytest.mark.parametrize(
    ("options", "rate", "frames"),
    [
        (pattern(rate=120), "60/1", 60),
        (
            f"{pattern(rate=30, seconds=3)} -vf select='lt(t\\,0.5)+gt(t\\,2.5)' -fps_mode vfr",
            "30/1",
            90,
        ),
        (f"{pattern()} -frames:v 1", "25/1", 1),
    ],
    ids=["120-fps", "long-hold", "one-frame"],
)
def test_the_rate_comes_from_real_timestamps(service, make, options, rate, frames):
    track = picture(service.convert(make(f"{options} {X264}", "in.mkv")))
    assert (track["r_frame_rate"], int(track["nb_frames"])) == (rate, frames)


def test_a_last_frame_that_claims_hours_is_cut(service, make):
    stretched = "setts=duration=DURATION+not(N-24)*72000/TB"
    plain = make(f"{pattern()} {X264}", "plain.mp4")
    video = service.convert(make(f"-i {plain} -c copy -bsf:v {stretched}"))
    assert (picture(video)["r_frame_rate"], int(picture(video)["nb_frames"])) == ("25/1", 49)
    assert video["warnings"] == ["The last frame claims to last 1200 minutes, and was cut."]


def test_a_last_sound_packet_that_claims_hours_adds_no_length(service, make):
    stretched = "setts=duration=DURATION+not(N-47)*36000/TB"
    source = make(f"{pattern()} {tone()} {X264} -c:a aac -bsf:a {stretched}")
    assert float(media.probe(source)["format"]["duration"]) > 36000
    assert service.convert(source)["duration"] == pytest.approx(1, abs=0.05)


def test_late_sound_stays_late(service, make):
    source = make(
        f"{pattern(seconds=2)} -itsoffset 0.7 {tone(1.3)} {X264} -c:a pcm_s16le", "in.mkv"
    )
    assert sound_starts(service.convert(source)["mp4_url"]) == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("offsets", [(0, 500), (95441.5, 95442.54)], ids=["jump", "rollover"])
def test_a_broken_clock_gives_the_true_length(service, make, tmp_path, offsets):
    parts = [
        make(f"{pattern()} {tone()} {X264} -output_ts_offset {at}", f"{at}.ts") for at in offsets
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video = service.convert(tmp_path / "in.ts")
    for track in media.probe(video["mp4_url"])["streams"]:
        assert float(track["duration"]) == pytest.approx(2, abs=0.15)


def test_an_edit_list_is_honoured(service, make):
    whole = make(f"{pattern(seconds=3)} {tone(3)} {X264}", "whole.mp4")
    video = service.convert(make(f"-ss 1.2 -i {whole} -c copy"))
    assert int(picture(video)["nb_frames"]) == 45
    assert video["duration"] == pytest.approx(1.8, abs=0.05)


def test_a_recording_that_starts_between_keyframes_starts_at_the_first(service, make):
    source = make(f"{pattern(seconds=3)} {X264} -g 25", "in.ts")
    source.write_bytes(source.read_bytes()[188 * 30 :])
    assert int(picture(service.convert(source))["nb_frames"]) == 50


def test_a_change_of_size_is_padded_and_one_of_channels_is_evened_out(service, make, tmp_path):
    white = "-f lavfi -i color=white:d=1:s="
    wide = make(f"{white}320x180 {tone()} -ac 2 -c:a ac3 {X264}", "a.ts")
    square = make(f"{white}240x240 {tone()} -ac 6 -c:a ac3 {X264} -output_ts_offset 1.03", "b.ts")
    (tmp_path / "in.ts").write_bytes(wide.read_bytes() + square.read_bytes())
    video = service.convert(tmp_path / "in.ts")
    early, late = (media.frame(video["mp4_url"], at) for at in (0.5, 1.5))
    assert near(early.getpixel((5, 45)), (255, 255, 255))
    assert near(late.getpixel((5, 45)), (0, 0, 0))
    assert near(late.getpixel((80, 45)), (255, 255, 255))
    assert float(media.tracks(video["mp4_url"], "audio")[0]["duration"]) == pytest.approx(
        2, abs=0.15
    )


def test_sound_with_cover_art_gives_audio_hls_and_m4a(service, make):
    cover = make(f"{pattern()} -frames:v 1", "cover.jpg")
    video = service.convert(make(f"{tone()} -i {cover} -map 0 -map 1 -c:v copy", "in.mp3"))
    assert video["renditions"] == []
    assert video["poster_url"]
    for url in (video["hls_url"], media.output_url(video, "audio.m4a")):
        assert [track["codec_name"] for track in media.probe(url)["streams"]] == ["aac"]


def test_each_language_is_a_stereo_rendition_and_text_becomes_webvtt(service, make, tmp_path):
    (tmp_path / "s.srt").write_text("1\n00:00:00,200 --> 00:00:00,800\nGrüße\n", "utf-8")
    tags = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fre -metadata:s:s:0 language=ger"
    inputs = (
        f"{pattern()} {tone()} {tone(hertz=880)} -i {tmp_path}/s.srt -map 0 -map 1 -map 2 -map 3"
    )
    video = service.convert(make(f"{inputs} -ac 6 -c:a flac {X264} {tags}", "in.mkv"))
    master = media.fetch(video["hls_url"]).text
    assert re.findall(r'TYPE=(\w+).*LANGUAGE="(\w+)"', master) == [
        ("AUDIO", "en"),
        ("AUDIO", "fr"),
        ("SUBTITLES", "de"),
    ]
    sounds = media.tracks(video["mp4_url"], "audio")
    assert [(s["channels"], s["tags"]["language"]) for s in sounds] == [(2, "eng"), (2, "fra")]
    [text] = media.listed(video["hls_url"].replace("master", "subtitles-0.vtt"))
    assert "00:00:00.200 --> 00:00:00.800\nGrüße" in media.fetch(text).text


def test_bitmap_subtitles_are_left_out_with_a_warning(service, make, tmp_path):
    (tmp_path / "s.srt").write_text("1\n00:00:00,200 --> 00:00:00,800\nHello\n")
    source = make(f"{pattern()} -i {tmp_path}/s.srt {X264} -c:s srt -write_crc32 0", "in.mkv")
    source.write_bytes(source.read_bytes().replace(b"S_TEXT/UTF8", b"S_HDMV/PGS\0"))
    video = service.convert(source)
    assert "Subtitles stored as pictures" in video["warnings"][0]
    assert "SUBTITLES" not in media.fetch(video["hls_url"]).text


def test_an_undecodable_track_is_left_out(service, make):
    source = make(
        f"{pattern()} {tone()} -map 0 -map 1 -map 1 {X264} -c:a:0 pcm_s16le -c:a:1 aac", "in.mov"
    )
    source.write_bytes(source.read_bytes().replace(b"sowt", b"apac"))
    video = service.convert(source)
    assert len(media.tracks(video["mp4_url"], "audio")) == 1
    assert "cannot be decoded" in video["warnings"][0]


def test_tags_are_gone_even_from_a_copied_rung_whatever_the_name(service, make):
    secret = "-metadata location=+12.3456+012.3456/ -metadata make=SECRET -metadata:s handler_name=SECRET"
    unit = "-bsf:v h264_metadata=sei_user_data=086f3693-b7b3-4f2c-9653-21492feee5b8+SECRET"
    source = make(f"{pattern('320x180')} {tone()} -c:v libx264 -crf 36 {secret} {unit}", "in.mov")
    video = service.convert(source, name="-Отпуск: 100% <b>'x'.m3u8")
    assert video["renditions"][0]["copied"]
    assert video["name"] == "-Отпуск: 100% <b>'x'.m3u8"
    service.until(lambda: not service.redis.zcard("reelq:unsaved"))
    for file in service.files("storage/media"):
        assert not re.search(b"SECRET|12\\.3456|loci", file.read_bytes())


def test_a_cut_between_scenes_is_sharp_at_once_and_keyframes_stay_aligned(service, make):
    scenes = f"{pattern('854x480', seconds=0.6)} -f lavfi -i mandelbrot=s=854x480 -t 1.2"
    video = service.convert(make(f"{scenes} -filter_complex concat {X264} -qp 5"))
    for rung in media.listed(video["hls_url"]):
        log = media.ffmpeg(f"-i {rung} -an -vf showinfo -f null -", level="info").stderr.decode()
        assert re.findall(r"n: *(\d+) .* iskey:(\d) type:I", log) == [("0", "1"), ("15", "0")]


def test_a_cut_off_file_is_converted_with_what_is_missing(service, make):
    source = make(f"{pattern(seconds=4)} {tone(4)} {X264} -movflags faststart")
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    video = service.convert(source)
    assert re.match(
        r"The file is cut off: it should last 4.0 s, but ends at [12]\.\d s", video["warnings"][0]
    )


def test_a_damaged_stretch_is_named(service, make):
    source = make(
        f"{pattern(seconds=14)} -c:v libx264 -preset superfast -crf 40 -g 25 -movflags faststart"
    )
    data = bytearray(source.read_bytes())
    data[len(data) * 3 // 10 : len(data) * 8 // 10] = bytes(
        len(data) * 8 // 10 - len(data) * 3 // 10
    )
    source.write_bytes(data)
    video = service.convert(source)
    assert any(
        re.match(r"The picture is damaged between [34]\.\d s", warning)
        for warning in video["warnings"]
    )
    assert int(picture(video)["nb_frames"]) == 350
    assert media.ffmpeg(f"-i {video['mp4_url']} -f null -").stderr == b""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.gif", ""),
        ("in.wmv", ""),
        ("in.flv", ""),
        ("in.avi", "-c:v libx264"),
        ("in.h264", ""),
        ("in.mpg", ""),
    ],
)
@pytest.mark.long
def test_older_containers_keep_every_frame(service, make, name, options):
    source = make(f"{pattern()} {options}", name)
    video = service.convert(source)
    assert int(picture(video)["nb_frames"]) == 25
    options = "-fps_mode passthrough -s 32x18 -pix_fmt gray -f rawvideo -"
    before, after = (
        Image.frombytes("L", (32 * 18, 25), media.ffmpeg(f"-i {file} {options}").stdout)
        for file in (source, video["mp4_url"])
    )

    def distance(shift):
        return ImageStat.Stat(
            ImageChops.difference(before, ImageChops.offset(after, 0, shift))
        ).mean

    assert min((-1, 0, 1), key=distance) == 0


def levels(url, hertz):
    """Of one tone: on the left, on the right, and on one speaker. Full scale is 1."""
    raw = media.ffmpeg(f"-i {url} -ac 2 -ar 8000 -f f32le -").stdout
    left, right = np.frombuffer(raw, "<f4").reshape(-1, 2)[1000:5000].T
    return [abs(np.fft.rfft(wave)[hertz // 2]) / 2000 for wave in (left, right, (left + right) / 2)]


@pytest.mark.parametrize("profile", ["web", '{"channels": 1}'])
def test_stereo_with_one_channel_inverted_does_not_cancel_on_one_speaker(service, make, profile):
    sound = "-f lavfi -i aevalsrc=sin(2*PI*400*t)/4|-sin(2*PI*400*t)/4:d=1:s=48000"
    video = Video.of(service, make(f"{pattern()} {sound} {X264}"), profile=profile)
    assert levels(video["mp4_url"], 400)[2] > 0.16
    attempts = video["attempts"]
    video.change("PUT", "/trim", json={"start": 0.1})
    assert (levels(video["mp4_url"], 400)[2] > 0.16, video["attempts"]) == (True, attempts)


def test_wide_stereo_is_left_as_it_is(service, make):
    sound = "-f lavfi -i aevalsrc=(sin(2*PI*400*t)+sin(2*PI*700*t))/4|(sin(2*PI*400*t)-sin(2*PI*700*t))/4:d=1:s=48000"
    video = service.convert(make(f"{pattern()} {sound} {X264}"))
    assert (levels(video["mp4_url"], 400)[2] > 0.2, video["attempts"]) == (True, 1)


def test_ambisonic_sound_is_heard_from_where_it_came(service, make):
    left, front, right = (f"sin(2*PI*{hertz}*t)/9" for hertz in (400, 700, 1000))
    scene = f"aevalsrc={left}+{front}+{right}|{left}-{right}|0|{front}:c=4.0:d=1:s=48000"
    source = make(f"-f lavfi -i {scene} -c:a aac -b:a 256k")
    first_order = box(b"SA3D", struct.pack(">BBIBBI4I", 0, 0, 1, 0, 0, 4, 0, 1, 2, 3))
    describe_track(source, first_order, b"mp4a")
    url = service.convert(source)["mp4_url"]
    leans = [np.divide(*levels(url, hertz)[:2]) for hertz in (400, 700, 1000)]
    assert (leans[0] > 3, leans[1], leans[2] < 1 / 3) == (True, pytest.approx(1, abs=0.1), True)


def test_an_animated_webp_keeps_each_frames_time_over_black(service, tmp_path):
    first, *rest = (Image.new("RGBA", (65, 49), c) for c in ("red", "blue", (0, 255, 0, 128)))
    first.save(tmp_path / "in.webp", save_all=True, append_images=rest, duration=[200, 600, 400])
    video = service.convert(tmp_path / "in.webp")
    shown = [media.frame(video["mp4_url"], at).getpixel((9, 9)) for at in (0, 0.39, 0.79)]
    assert all(map(near, shown, (RED, BLUE, (0, 128, 0)))), shown
    assert video["duration"] == pytest.approx(1.2, abs=0.05)
    (tmp_path / "cut.webp").write_bytes((tmp_path / "in.webp").read_bytes()[:-20])
    assert service.settled(service.upload(tmp_path / "cut.webp"))["error"]["code"] == "undecodable"


def test_damage_is_said_to_start_where_it_does(service, make):
    source = make(f"{pattern(seconds=6)} {X264} -g 50 -movflags frag_keyframe+empty_moov")
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 9 // 10])
    video = service.convert(source)
    starts = re.findall(r"damaged between (\S+) s", " ".join(video["warnings"]))
    assert "cut off" in video["warnings"][0]
    assert all(float(start) > video["duration"] - 0.3 for start in starts), video["warnings"]
