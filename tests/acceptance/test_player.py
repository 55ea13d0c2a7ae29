"""The player, on its embed page and in other sites."""

import io
import re
import shutil
import statistics
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

from tests.harness import marked, media, viewer
from tests.harness.cases import long
from tests.harness.servers import running, s3_server
from tests.harness.service import TOKEN, Service, until
from tests.harness.viewer import CLIENTS, plays_past

PLAYER_JS = CLIENTS / "player.js/dist/player-0.1.0.js"
SHOWN_CAPTIONS = """video => [...video.textTracks]
  .filter(track => track.mode === "showing").map(track => track.cues[0]?.text)"""


@pytest.fixture(scope="module")
def lesson(service, tmp_path_factory):
    """Twenty seconds with two rungs, two languages, captions and chapters."""
    folder = tmp_path_factory.mktemp("lesson")
    chapter = "[CHAPTER]\nTIMEBASE=1/1\nSTART={}\nEND={}\ntitle={}\n".format
    (folder / "chapters").write_text(
        f";FFMETADATA1\n{chapter(0, 9, 'One')}{chapter(9, 20, '<b>Two')}"
    )
    (folder / "de.srt").write_text("1\n00:00:00,000 --> 00:00:20,000\nHallo\n")
    sides = f"-f lavfi -i smptebars=s=854x480:r=5:d=20 {media.tone(20)} -i {folder}/chapters -i {folder}/de.srt"
    tags = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fre -metadata:s:s language=ger"
    media.ffmpeg(f"{sides} -map 0 -map 1 -map 1 -map 3 {media.X264} {tags}", folder / "in.mkv")
    return service.convert(folder / "in.mkv", name="Dr. Smith keynote", private="true")


def state(page, script):
    return page.locator("video").evaluate(f"video => {script}")


def shown_captions(page):
    return page.locator("video").evaluate(SHOWN_CAPTIONS)


def test_choices_take_effect_and_are_remembered(page, lesson):
    page.goto(lesson["embed_url"])
    until(lambda: state(page, "video.readyState") > 1)
    assert state(page, "video.buffered.end(0)") < 10, "little is loaded before it plays"
    choices = {"Quality": "360p", "Language": "French", "Captions": "German", "Speed": "1.5x"}
    for menu, label in choices.items():
        viewer.choose(page, menu, label)
    viewer.choose(page, "Chapters", "<b>Two")
    assert state(page, "video.currentTime") == 9
    page.locator("media-time-range").hover()
    expect(page.locator("media-preview-thumbnail[slot]")).to_have_attribute(
        "mediapreviewimage", re.compile("storyboard-0.jpg")
    )
    for _ in ("as chosen", "after a reload"):
        until(lambda: state(page, "video.videoHeight") == 360)
        until(lambda: shown_captions(page) == ["Hallo"])
        assert state(page, "video.playbackRate") == 1.5
        assert state(page, "video.closest('reelq-player').stream.hls.audioTrack") == 1
        assert viewer.violations(page) == []
        page.reload()


def test_keys_work_after_a_click_on_the_picture(page, service, lesson):
    page.goto(f"{service.url}/?token={TOKEN}")
    page.get_by_role("link", name="Dr. Smith keynote").click()
    page.locator("reelq-player").click(position={"x": 50, "y": 50})
    viewer.wait_until_past(page, 0.1)
    for key in (" ", "ArrowRight", "m", "c"):
        page.keyboard.press(key)
    assert state(page, "[video.paused, video.currentTime >= 10, video.muted, scrollY]") == [
        True,
        True,
        True,
        0,
    ]
    until(lambda: shown_captions(page) == ["Hallo"])
    with page.expect_download() as download:
        page.get_by_role("link", name="video.mp4").click()
    assert download.value.suggested_filename == "Dr. Smith keynote-video.mp4"


def test_on_a_phone_the_embed_has_the_videos_shape_and_its_controls_give_way(
    phone, service, lesson, tmp_path
):
    media.ffmpeg(f"{media.pattern('180x320')} {media.X264}", tmp_path / "tall.mp4")
    tall = service.convert(tmp_path / "tall.mp4")
    code = lesson["embed_html"].replace(lesson["embed_url"], lesson["embed_url"] + "?captions=de")
    with viewer.site_with(code + tall["embed_html"]) as site:
        phone.goto(site.url)
        sizes = [frame.bounding_box() for frame in phone.locator("iframe").all()]
        assert [(box["width"], round(box["height"])) for box in sizes] == [(390, 219), (390, 684)]
        frame = phone.frames[1]
        controls = frame.locator(".controls")
        frame.locator(".start").tap()
        assert controls.bounding_box()["height"] < 0.3 * 219
        expect(controls).to_have_css("opacity", "0")
        expect(frame.locator("reelq-player")).to_have_css("--lift", "0px")
        phone.touchscreen.tap(60, 40)
        expect(frame.locator("reelq-player")).to_have_css("--lift", "-60px")
        frame.locator("media-settings-menu-button").tap()
        frame.get_by_role("menuitem", name="Captions").tap()
        frame.get_by_role("menuitemradio", name="Off").tap()
        assert shown_captions(frame) == []


@pytest.mark.parametrize("has_hls_js", [True, False], ids=["hls.js", "native"])
def test_the_embed_takes_options(page, lesson, has_hls_js):
    if not has_hls_js:
        page.add_init_script("delete window.MediaSource; delete window.ManagedMediaSource")
    page.add_init_script(
        "addEventListener('timeupdate', ({ target }) => (window.first ??= [target.currentTime]), true)"
    )
    page.goto(lesson["embed_url"] + "?t=0:18&autoplay=1&muted&loop=true&captions=de")
    assert until(lambda: page.evaluate("window.first"))[0] >= 18
    assert state(page, "video.muted")
    assert state(page, "video.src.startsWith('blob:')") == has_hls_js
    until(lambda: shown_captions(page) == ["Hallo"])
    until(lambda: state(page, "!video.paused && video.currentTime < 10"))


def course(embed_url):
    """A page that resumes a lesson with the public client, and reports what it then hears."""
    return f"""<iframe src="{embed_url}" allow="autoplay"></iframe><script>{PLAYER_JS.read_text()}</script><script>
    const player = new playerjs.Player(document.querySelector("iframe")), positions = [];
    const report = (facts) => fetch("/report?" + new URLSearchParams(facts));
    player.on("ready", () => {{
      player.on("timeupdate", ({{ seconds }}) => positions.push(seconds));
      player.on("error", ({{ reason }}) => report({{ reason }}));
      player.on("ended", () => player.getDuration((duration) => report({{ duration, from: Math.min(...positions) }})));
      player.setCurrentTime(18.5);
      player.mute();
      player.play();
    }});
    </script>"""


def report_to(site):
    [path] = until(lambda: [seen.path for seen in site.seen if seen.path.startswith("/report")][:1])
    return {name: value for name, [value] in parse_qs(urlsplit(path).query).items()}


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_a_course_resumes_a_lesson_and_hears_it_end(page, lesson, tmp_path, name):
    with viewer.site_with(course(lesson["embed_url"])) as site:
        if name == "chromium":
            page.goto(site.url)
            heard = report_to(site)
        else:
            firefox = shutil.which("firefox-esr") or shutil.which("firefox")
            # Its own requests to its maker go to a proxy that is not there.
            prefs = {
                "network.proxy.type": 1,
                "network.proxy.socks": '"127.0.0.1"',
                "network.proxy.socks_port": 9,
            }
            (tmp_path / "user.js").write_text(
                "".join(f'user_pref("{k}", {v});\n' for k, v in prefs.items())
            )
            with running([firefox, "--headless", "--no-remote", "--profile", tmp_path, site.url]):
                heard = report_to(site)
    assert (round(float(heard["duration"])), float(heard["from"]) >= 18.5) == (20, True)


def test_oembed_is_found_from_the_embed(page, service, lesson):
    page.goto(lesson["embed_url"] + "?t=5")
    url = page.locator("link[type='application/json+oembed']").get_attribute("href")
    answer = requests.get(url, {"maxwidth": 320}).json()
    assert (answer["type"], answer["width"], answer["height"]) == ("video", 320, 180)
    assert f'src="{lesson["embed_url"]}?t=5"' in answer["html"]
    assert media.fetch(answer["thumbnail_url"]).headers["Content-Type"] == "image/jpeg"
    unsigned = re.sub(r"\.\d+\.\w+$", "", lesson["embed_url"])
    asked = [{"url": unsigned}, {"url": service.url}, {"url": lesson["embed_url"], "format": "xml"}]
    assert [requests.get(f"{service.url}/oembed", q).status_code for q in asked] == [401, 404, 501]


def test_it_outlasts_a_failed_playlist_and_a_network_cut(page, lesson):
    page.route("**/master.m3u8", lambda route: route.fulfill(status=404), times=1)
    page.goto(lesson["embed_url"])
    until(lambda: state(page, "video.readyState") > 1)
    page.context.set_offline(True)
    viewer.jump(page, 15)
    viewer.press_play(page)
    expect(page.get_by_role("alert")).to_contain_text("You are offline")
    page.context.set_offline(False)
    viewer.wait_until_past(page, 15.2)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_seek_during_a_change_of_quality_ends_on_a_slow_network(page, lesson):
    page.goto(lesson["embed_url"])
    until(lambda: state(page, "video.readyState") > 1)
    viewer.delay_requests(page, 300)
    init_segment = "**/360p*.mp4"
    page.route(init_segment, lambda _: None, times=1)
    with page.expect_request(init_segment):
        viewer.choose(page, "Quality", "360p")
    viewer.jump(page, 15)
    plays_past(page, 15.2)
    assert state(page, "video.videoHeight") == 360


def test_an_expired_link_says_so(page, service, lesson):
    brief = service.json("GET", f"/api/videos/{lesson['id']}?expires_in=4")["embed_url"]
    page.goto(brief)
    until(lambda: requests.get(brief).status_code == 403)
    viewer.jump(page, 15)
    expect(page.get_by_role("alert")).to_contain_text("This link has expired")
    with viewer.site_with(course(brief)) as site:
        page.goto(site.url)
        expect(page.frames[1].get_by_role("alert")).to_contain_text("This link has expired")
        assert report_to(site) == {"reason": "link_expired"}


def test_what_is_not_a_video_is_not_a_black_box(page, service, clip):
    gif, flv, sound = (service.upload(clip, profile=name) for name in ("gif", "flv", "audio"))
    page.goto((video := service.finished(gif))["embed_url"])
    until(lambda: page.get_by_role("img").evaluate("i => i.src.endsWith('.gif') && i.naturalWidth"))
    assert media.fetch(video["poster_url"]).headers["Content-Type"] == "image/jpeg"
    page.goto(service.finished(flv)["embed_url"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == "clip-video.flv"
    page.goto(service.finished(sound)["embed_url"])
    expect(page.locator("media-controller")).to_have_css(
        "background-image", re.compile("sound.svg")
    )
    viewer.press_play(page)
    viewer.wait_until_past(page, 0.2)
    page.goto(f"{service.url}/?token={TOKEN}")
    page.goto(f"{service.url}/videos/{sound}")
    expect(page.locator("media-control-bar media-play-button")).to_be_in_viewport(ratio=1)


@pytest.mark.long
def test_from_a_bucket_it_names_missing_cors_and_takes_up_fresh_urls_and_captions(
    page, tmp_path, marked_clip
):
    with s3_server("videos") as s3:
        settings = {"storage": "s3://videos", "AWS_ENDPOINT_URL": s3.meta.endpoint_url}
        with Service(tmp_path, 1, signed_url_seconds=6, **settings) as service:
            video = service.convert(marked_clip(seconds=9), private="true")
            page.goto(f"{service.url}/?token={TOKEN}")
            page.goto(f"{service.url}/videos/{video['id']}")
            expect(page.locator(".problem")).to_contain_text("CORS rule")
            rule = {"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]}
            s3.put_bucket_cors(Bucket="videos", CORSConfiguration={"CORSRules": [rule]})
            until(lambda: state(page, "video.readyState") > 1)
            loaded = service.url + state(page, "video.closest('reelq-player').source.hls")
            service.add_captions(video["id"], "pt-BR")
            until(lambda: requests.get(loaded).status_code == 403)
            viewer.choose(page, "Captions", "Portuguese (Brazil)")
            until(lambda: shown_captions(page) == ["In pt-BR"])
            viewer.jump(page, 8)
            plays_past(page, 8.2)

            page.goto(service.json("GET", f"/api/videos/{video['id']}?expires_in=600")["embed_url"])
            until(lambda: state(page, "video.readyState") > 1)
            service.call("DELETE", f"/api/videos/{video['id']}")
            viewer.jump(page, 8)
            expect(page.get_by_role("alert")).to_contain_text("has been deleted")


# Plays from 2.2 s on the player's clock. Gives each frame's lateness on that clock, and how much
# sound was played before the first tick.
SYNC = """async (video) => {
  const event = (type) => new Promise((resolve) => video.addEventListener(type, resolve));
  if (!video.readyState) await event("loadeddata");
  video.closest("reelq-player").stream.hls.config.maxMaxBufferLength = 30; // It must not run dry.
  video.currentTime = 2.2;
  await event("seeked");
  const canvas = new OffscreenCanvas(16, 1).getContext("2d", { willReadFrequently: true });
  const lateness = [];
  const look = (_, { mediaTime }) => {
    canvas.drawImage(video, 0, video.videoHeight / 24, video.videoWidth, 4, 0, 0, 16, 1);
    const bars = canvas.getImageData(0, 0, 16, 1).data.filter((_, n) => n % 4 === 1);
    const number = bars.reduce((sum, level, bit) => sum + ((level > 127) << bit), 0);
    lateness.push(mediaTime - number / 30);
    video.requestVideoFrameCallback(look);
  };
  video.requestVideoFrameCallback(look);
  const [track] = video.captureStream().getAudioTracks();
  const sound = new MediaStreamTrackProcessor({ track, maxBufferSize: 1000 }).readable.getReader();
  await new Promise((resolve) => setTimeout(resolve, 500)); // for the reader to attach
  video.play();
  let seconds = 0;
  for (;;) {
    const { value } = await sound.read();
    const samples = new Float32Array(value.numberOfFrames);
    value.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
    const tick = samples.findIndex((level) => Math.abs(level) > 0.4);
    // The hum is never silent, so silence is the player waiting.
    seconds += samples.slice(0, tick < 0 ? undefined : tick).filter(Boolean).length / value.sampleRate;
    value.close();
    if (tick >= 0) break;
  }
  while (lateness.length < 15) await event("timeupdate");
  return [lateness, seconds];
}"""


@pytest.mark.parametrize("kind", [long("web-ready"), "late-picture"])
def test_picture_and_sound_agree_in_the_browser(page, service, marked_clip, kind):
    page.goto(service.convert(marked_clip(kind, 9))["embed_url"])
    lateness, seconds = page.locator("video").evaluate(SYNC)
    tick_lateness = 2.2 + seconds - 2.5
    assert abs(statistics.median(lateness) - tick_lateness) < 0.045


def test_dash_plays_with_captions_in_shaka_player_on_another_site(page, service, marked_clip):
    video = service.convert(marked_clip(seconds=5), profile='{"dash": true}')
    service.add_captions(video["id"], "de")
    with viewer.in_shaka_player(page, video["dash_url"], 0.2):
        choose_first = """() => {
          const [track] = player.getTextTracks();
          player.selectTextTrack(track);
          return [track.language, track.label];
        }"""
        assert page.evaluate(choose_first) == ["de", "German"]
        cues = "v => [...v.textTracks].flatMap((t) => [...(t.cues ?? [])]).map((c) => [c.startTime, c.text])"
        assert until(lambda: page.locator("video").evaluate(cues)) == [[0.1, "In de"]]
        viewer.jump(page, 3)
        plays_past(page, 4)
        assert page.locator("video").evaluate("v => v.webkitAudioDecodedByteCount") > 0


def test_every_rung_of_an_untagged_source_has_its_colours_in_the_browser(page, service, tmp_path):
    coding = "-vf scale=out_color_matrix=bt709,format=yuv420p,setparams=colorspace=unknown"
    flat = "-f lavfi -i color=0x28c850:s=1280x720:d=1,format=rgb24"
    media.ffmpeg(f"{flat} {coding} {media.X264}", tmp_path / "in.mp4")
    video = service.convert(tmp_path / "in.mp4")
    assert "color_space" not in media.tracks(video["mp4_url"], "video")[0]
    colour = """async (url) => {
      const video = document.createElement("video"), hls = new Hls({ enableWorker: false });
      hls.loadSource(url);
      hls.attachMedia(video);
      await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas.drawImage(video, 0, 0, 1, 1);
      return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }"""
    page.goto(video["embed_url"])
    top, *lower = (page.evaluate(colour, rung) for rung in media.listed(video["hls_url"]))
    assert [media.near(rung, top, 3) for rung in lower] == [True, True], (top, lower)


def test_keys_work_after_the_big_play_button_and_a_chapter_can_be_begun_again(page, lesson):
    page.set_viewport_size({"width": 296, "height": 166})
    page.goto(lesson["embed_url"])
    page.locator(".start").click()
    viewer.wait_until_past(page, 0.5)
    page.keyboard.press(" ")
    until(lambda: state(page, "video.paused"))
    viewer.choose(page, "Chapters", "One")
    assert state(page, "video.currentTime") == 0
    page.locator("media-settings-menu-button").click()
    expect(page.get_by_role("menuitem", name="Speed")).to_be_in_viewport(ratio=0.95)


def test_it_plays_in_a_sandboxed_frame_as_wordpress_embeds_it(page, service, lesson):
    described = requests.get(
        f"{service.url}/oembed", {"url": lesson["embed_url"], "maxwidth": 300}
    ).json()
    thumbnail = Image.open(io.BytesIO(media.fetch(described["thumbnail_url"]).content))
    assert (
        thumbnail.size
        == (described["thumbnail_width"], described["thumbnail_height"])
        == (300, 169)
    )
    with viewer.site_with(
        f'<iframe sandbox="allow-scripts" src="{lesson["embed_url"]}?captions=de#?secret=a"></iframe>'
    ) as site:
        page.goto(site.url)
        plays_past(frame := page.frame_locator("iframe"), 0.5)
        until(lambda: shown_captions(frame) == ["Hallo"])


# Reads the number that `marked` has drawn into the frame that shows after a seek.
FRAME_AT = """async (video, [seconds, bits]) => {
  await new Promise((resolve) => ((video.onseeked = resolve), (video.currentTime = seconds)));
  await new Promise((resolve) => setTimeout(resolve, 200));
  const pen = new OffscreenCanvas(bits * 10, 120).getContext("2d");
  pen.drawImage(video, 0, 0, bits * 10, 120);
  return [...Array(bits).keys()].reduce((sum, bit) => sum + (pen.getImageData(10 * bit + 5, 8, 1, 1).data[0] > 127) * 2 ** bit, 0);
}"""


def test_a_seek_shows_the_frame_of_its_time(page, service, marked_clip):
    page.goto(service.convert(marked_clip(seconds=7))["embed_url"])
    plays_past(page, 0.1)
    state(page, "video.pause()")
    frames = [100, 0, 31, 209]
    times = [(frame + 0.5) * 1001 / 30000 for frame in frames]
    assert [
        page.locator("video").evaluate(FRAME_AT, [time, marked.BITS]) for time in times
    ] == frames


def test_with_airplay_the_stream_is_also_offered_by_its_url(page, lesson):
    """Chromium only stands in for Safari, whose own switch to that source is not tried."""
    page.add_init_script(
        "window.WebKitPlaybackTargetAvailabilityEvent = Event; window.ManagedMediaSource = MediaSource"
    )
    page.goto(lesson["embed_url"])
    plays_past(page, 0.5)
    sources = state(page, "[...video.querySelectorAll('source')].map(({ src }) => src)")
    assert (
        sources[0][:5],
        "master.m3u8" in sources[1],
        state(page, "video.disableRemotePlayback"),
    ) == ("blob:", True, False)
