"""A URL that is an HLS stream, and one whose server names its file."""

import pytest

from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.coloured import Video, colours_in, with_text
from tests.harness.servers import http_server

HLS = "-f hls -hls_time 2 -hls_playlist_type vod"
ONE_SEGMENT = "#EXTM3U\n{}\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"


def folder_server(folder):
    def answer(exchange):
        if exchange.path == "/watch":
            return exchange.reply(302, headers={"Location": "/deep/master.m3u8"})
        file = folder / exchange.path.removeprefix("/deep/")
        if not file.is_file():
            return exchange.reply(404)
        if asked := exchange.headers["Range"]:
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            part = {"Content-Range": f"bytes {first}-{last}/{file.stat().st_size}"}
            return exchange.reply(206, file.read_bytes()[first : last + 1], part)
        return exchange.reply(200, file.read_bytes())

    return http_server(answer)


def fetched(service, url, **options):
    return service.settled(service.json("POST", "/api/videos", json={"url": url, **options})["id"])


APART = "-var_stream_map 'a:0,agroup:a,language:fr v:0,agroup:a v:1,agroup:a'"
TOGETHER = "-map a -var_stream_map 'v:0,a:0 v:1,a:1'"


@pytest.mark.parametrize(
    "layout",
    [
        TOGETHER,
        APART,
        f"{APART} -hls_segment_type fmp4 -hls_flags single_file",
        long(f"{TOGETHER} -hls_segment_type fmp4"),
        long(f"{APART} -output_ts_offset 95440"),
    ],
    ids=["ts", "ts-with-audio-apart", "fmp4-in-byte-ranges", "fmp4", "clock-rolls-over"],
)
def test_the_best_rendition_is_taken_with_its_sound(service, marked_clip, tmp_path, layout):
    source, coding = marked_clip("ntsc", 8), f"{media.X264} -g 30 -s:v:0 160x90 -c:a aac"
    media.ffmpeg(
        f"-i {source} -map v -map v -map a {coding} {HLS} {layout} -master_pl_name master.m3u8",
        tmp_path / "%v.m3u8",
    )
    with folder_server(tmp_path) as server:
        video = fetched(service, f"{server.url}/watch")
    assert (video["state"], video["renditions"][0]["height"]) == ("finished", 180), video["error"]
    assert (marked.check(source, video["mp4_url"]), video["warnings"]) == ([], [])


def test_our_own_stream_comes_back_with_its_subtitles(real_service, tmp_path):
    service = real_service
    first = service.add_captions(service.convert(with_text(tmp_path, "ger"))["id"], "pt-BR").json()
    video = Video(service, fetched(service, first["hls_url"])["id"])
    assert (colours_in(video["mp4_url"]), video["duration"]) == (
        ["red", "lime", "blue"],
        pytest.approx(3, abs=0.1),
    )
    starts, texts = zip(*video.cues(), strict=True)
    assert (starts, texts) == (
        pytest.approx((0.1, 1.1, 2.1), abs=0.01),
        ("gerred", "gerlime", "gerblue"),
    )
    assert [file["language"] for file in video.files("captions")] == ["de", "pt-BR"]


def test_audio_without_a_container_is_placed_by_its_tag(service, marked_clip, tmp_path):
    source = marked_clip("ntsc", 8)
    media.ffmpeg(
        f"-i {source} -an {media.X264} -muxdelay 0 -output_ts_offset 10", tmp_path / "v.ts"
    )
    media.ffmpeg(f"-ss 0.3 -i {source} -vn", tmp_path / "a.aac")
    owned = b"com.apple.streaming.transportStreamTimestamp\0" + round(10.279 * 90_000).to_bytes(8)
    frame = b"PRIV" + len(owned).to_bytes(4) + bytes(2) + owned
    tagged = b"ID3\4\0\0" + len(frame).to_bytes(4) + frame + (tmp_path / "a.aac").read_bytes()
    (tmp_path / "a.aac").write_bytes(tagged)
    for name in ("v.ts", "a.aac"):
        (tmp_path / f"{name}.m3u8").write_text(ONE_SEGMENT.format("", name))
    (tmp_path / "master.m3u8").write_text(
        '#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",URI="a.aac.m3u8"\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a"\nv.ts.m3u8\n'
    )
    with folder_server(tmp_path) as server:
        assert marked.check(source, fetched(service, f"{server.url}/watch")["mp4_url"]) == []


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("#EXTM3U\n#EXTINF:1,\na.ts\n", "unsupported_stream", "live"),
        (
            ONE_SEGMENT.format('#EXT-X-KEY:METHOD=AES-128,URI="k"', "a.ts"),
            "unsupported_stream",
            "encrypted",
        ),
        (
            '<?xml version="1.0"?>\n<MPD xmlns="urn:mpeg:dash:schema:mpd:2011"/>',
            "unsupported_stream",
            "DASH",
        ),
        ("#EXTM3U\n#EXTINF:soon,\na.ts\n", "unsupported_stream", "cannot be read"),
        (ONE_SEGMENT.format("", "gone.ts"), "source_not_found", "gone.ts"),
        (ONE_SEGMENT.format("", "file:///etc/hostname"), "invalid_url", "http"),
        (ONE_SEGMENT.format("", "s3://bucket/a.ts"), "invalid_url", "http"),
        (ONE_SEGMENT.format("", "http://127.0.0.2:9/a.ts"), "address_not_allowed", "private"),
        (ONE_SEGMENT.format("", "master.m3u8"), "not_a_video", "not a video"),
    ],
)
def test_what_cannot_be_taken_is_refused_by_name(service, tmp_path, text, code, said):
    (tmp_path / "master.m3u8").write_text(text)
    with folder_server(tmp_path) as server:
        error = fetched(service, f"{server.url}/watch")["error"]
    assert (error["code"], said in error["message"]) == (code, True), error


def test_a_segment_that_fails_once_costs_no_other(service, clip, tmp_path):
    def answer(exchange):
        if exchange.path.endswith("m3u8"):
            return exchange.reply(200, ONE_SEGMENT.format("", "a.mp4").encode())
        is_first = sum(each.path == "/a.mp4" for each in server.seen) == 1
        return (
            exchange.reply(503, headers={"Retry-After": 0})
            if is_first
            else exchange.reply(200, clip.read_bytes())
        )

    with http_server(answer) as server:
        video = fetched(service, f"{server.url}/a.m3u8")
    assert (video["state"], video["attempts"], video["source_bytes"]) == (
        "finished",
        1,
        clip.stat().st_size,
    )


@pytest.mark.parametrize(
    ("header", "given", "name"),
    [
        ('attachment; filename="My talk.mp4"', None, "My talk.mp4"),
        ("attachment; filename=\"a.mp4\"; filename*=UTF-8''..%2Fcaf%C3%A9.mp4", None, "café.mp4"),
        ('attachment; filename="a.mp4"', "Mine", "Mine"),
    ],
)
def test_the_servers_name_is_taken_unless_one_was_given(service, clip, header, given, name):
    headers = {"Content-Disposition": header}
    with http_server(lambda exchange: exchange.reply(200, clip.read_bytes(), headers)) as server:
        assert (
            fetched(service, f"{server.url}/download", name=given, profile="audio")["name"] == name
        )
