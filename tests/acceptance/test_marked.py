"""Every frame comes out once, in time with the sound, across chunks."""

import operator
import re
from array import array
from itertools import pairwise

import pytest
import requests

from tests.harness import marked, media
from tests.harness.cases import long

USUAL_KINDS = ("web-ready", "ntsc", "uneven", "broadcast", "recorder")


@pytest.mark.parametrize("kind", [k if k in USUAL_KINDS else long(k) for k in marked.KINDS])
def test_each_kind_is_exact_as_hls_and_as_mp4(service_of_each_ffmpeg, marked_clip, kind):
    source = marked_clip(kind)
    video = service_of_each_ffmpeg.convert(source)
    [rung] = media.listed(video["hls_url"])
    assert len({url.split("/")[-2] for url in media.listed(rung)}) >= 2
    assert marked.check(source, video["hls_url"]) == []
    assert marked.check(source, video["mp4_url"]) == []
    assert (video["attempts"], video["warnings"]) == (1, [])


def test_slides_change_at_the_same_frames_in_every_rung(service, marked_clip, tmp_path):
    slides = tmp_path / "slides.mov"
    changes = "select='not(mod(n\\,67))+between(n\\,200\\,204)+gte(n\\,418)',fps=30000/1001"
    media.ffmpeg(f"-i {marked_clip()} -vf {changes} -qp 20 -preset superfast -c:a copy", slides)
    video = service.convert(slides, profile='{"rungs": [180, 120]}')
    assert "mpdecimate" in str(service.events(video["id"]))
    wanted = [number for number, _ in marked.read(slides, 0)[0]]
    for rung in (0, 1):
        assert [number for number, _ in marked.read(video["hls_url"], rung)[0]] == wanted


def test_the_check_notices_a_lost_frame(marked_clip, tmp_path):
    spoiled = tmp_path / "spoiled.mp4"
    media.ffmpeg(f"-i {marked_clip()} -vf select='not(eq(n\\,50))' {media.X264}", spoiled)
    assert "frames lost" in marked.check(marked_clip(), spoiled)[0]


@pytest.fixture(scope="module")
def ladder(service, marked_clip):
    return service.convert(marked_clip("web-ready", 9, 960))


def test_a_lean_source_is_copied_and_every_rung_is_exact(ladder, marked_clip):
    rungs = [(rung["width"], rung["height"], rung["copied"]) for rung in ladder["renditions"]]
    assert rungs == [(960, 540, True), (854, 480, False), (640, 360, False)]
    source = marked_clip("web-ready", 9, 960)
    assert marked.check(source, ladder["hls_url"]) == []
    digests = [
        media.ffmpeg(f"-i {file} -an -f md5 -").stdout for file in (source, ladder["mp4_url"])
    ]
    assert digests[0] == digests[1]


def test_rungs_share_their_cuts_and_each_segment_decodes_alone(ladder, tmp_path):
    layouts = set()
    for playlist in media.listed(ladder["hls_url"]):
        text = media.fetch(playlist).text
        init = media.fetch(
            playlist.rpartition("/")[0] + "/" + re.search('URI="(.+)"', text)[1]
        ).content
        frames = []
        for url in media.listed(playlist):
            (tmp_path / "alone.mp4").write_bytes(init + media.fetch(url).content)
            log = media.ffmpeg(
                f"-xerror -i {tmp_path}/alone.mp4 -vf showinfo -f null -", level="info"
            ).stderr
            frames.append(b"".join(re.findall(rb"iskey:(\d)", log)))
        assert all(keys.startswith(b"1") for keys in frames)
        layouts.add(tuple(map(len, frames)))
    [layout] = layouts
    assert sum(layout) == 270


def test_bandwidth_and_codecs_describe_the_segments(ladder):
    def peak(playlist):
        seconds = map(float, re.findall(r"EXTINF:([\d.]+)", media.fetch(playlist).text))
        sizes = (len(media.fetch(url).content) for url in media.listed(playlist))
        return max(8 * size / time for size, time in zip(sizes, seconds, strict=True))

    master = media.fetch(ladder["hls_url"]).text
    sound = peak(ladder["hls_url"].replace("master", "sound0"))
    stated = re.findall(r'X-STREAM-INF:BANDWIDTH=(\d+).*CODECS="(.+?)"', master)
    for playlist, (bandwidth, codecs) in zip(media.listed(ladder["hls_url"]), stated, strict=True):
        assert int(bandwidth) == pytest.approx(peak(playlist) + sound, rel=0.001)
        assert codecs == f"avc1.6400{media.tracks(playlist, 'video')[0]['level']:02x},mp4a.40.2"
    assert all(int(a[0]) > int(b[0]) for a, b in pairwise(stated[1:]))


def test_the_mp4_is_stored_once_and_is_served_as_a_file(service, ladder):
    url = ladder["mp4_url"]
    whole = media.fetch(url)
    data, tag = whole.content, whole.headers["ETag"]
    assert data.index(b"moov") < data.index(b"mdat")
    assert len(data) == ladder["outputs"][0]["bytes"] == int(whole.headers["Content-Length"])
    [own] = service.made(ladder["id"], "assemble-*/*")
    assert own.stat().st_size < 1.2 * data.index(b"mdat") + 500
    pictures = sum(path.stat().st_size for path in service.made(ladder["id"], "pictures-*/*"))
    segments = sum(path.stat().st_size for path in service.made(ladder["id"], "*/*.m4s"))
    made = own.stat().st_size + pictures + segments
    assert ladder["stored_bytes"] == made + ladder["source_bytes"]

    def ask(method="GET", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        reply = requests.request(method, url, headers=named)
        return reply.status_code, reply.content

    assert ask(Range="bytes=9000-70000", If_Range=tag) == (206, data[9000:70001])
    assert ask(Range="bytes=-99") == (206, data[-99:])
    assert ask(Range="bytes=9-", If_Range='"another"') == (200, data)
    assert (ask(If_None_Match=tag), ask("HEAD")) == ((304, b""), (200, b""))


@pytest.mark.parametrize("kind", ["stitched", "stored"])
def test_ranges_and_conditions_follow_http(ladder, kind):
    url = ladder["mp4_url" if kind == "stitched" else "poster_url"]
    whole = media.fetch(url)
    data, tag = whole.content, whole.headers["ETag"]

    def ask(part, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        reply = requests.get(url, headers=named | {"Range": f"bytes={part}"})
        return reply.status_code, reply.headers.get("Content-Range"), reply.ok and reply.content[:9]

    size, first_nine = len(data), (206, f"bytes 0-8/{len(data)}", data[:9])
    assert ask(f"-{size + 1}") == (206, f"bytes 0-{size - 1}/{size}", data[:9])
    assert ask(f"{size}-") == (416, f"bytes */{size}", False)
    assert ask("0-8", If_Match=tag) == ask("0-8", If_None_Match='"another"') == first_nine
    assert ask("0-8", If_Match='"another"') == (412, None, False)
    assert (
        ask("0-8", If_None_Match=tag)
        == ask("0-8", If_Match="*", If_None_Match=tag)
        == (304, None, b"")
    )


@pytest.mark.parametrize("coding", ["pcm_s16le", long("aac")], ids=["encoded", "copied"])
def test_the_parts_of_a_long_sound_join_as_one_encode_would(service, tmp_path, coding):
    sweep = "-f lavfi -i aevalsrc='sin(t*t*40)/2':s=48000:d=100"
    media.ffmpeg(f"{sweep} -c:a {coding} -aac_coder fast", tmp_path / "long.mov")
    video = service.convert(tmp_path / "long.mov", profile='["web", "audio"]')
    [playlist] = media.listed(video["hls_url"])
    assert len({url.split("/")[-2] for url in media.listed(playlist)}) == 2
    files = [media.output_url(video, name) for name in ("audio.m4a", "audio.audio.m4a")]
    in_parts, whole = (_worst_error(file, tmp_path / "long.mov") for file in files)
    assert in_parts <= 2 * whole < 0.1


def _worst_error(file, source):
    """The largest difference between their samples, from the second second on."""
    samples = (
        array("f", media.ffmpeg(f"-i {each} -ss 1 -t 98 -f f32le -").stdout)
        for each in (file, source)
    )
    return max(map(abs, map(operator.sub, *samples)))
