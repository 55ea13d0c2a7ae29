"""The pages in Chromium."""

import json
import re
import statistics

import pytest
import requests
from playwright.sync_api import expect

from tests.harness import media
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server, running, serving
from tests.harness.service import BIN, ROOT, TOKEN, Service, free_port, until

CLIENTS = ROOT / "tests/clients/node_modules"
HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7*7}}"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def rigged(tmp_path_factory):
    return RiggedFfmpeg(tmp_path_factory.mktemp("rigged"))


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    with Service(
        tmp_path_factory.mktemp("service"), ffmpeg=rigged.path, allow_hosts="127.0.0.1"
    ) as running:
        yield running


@pytest.fixture
def page(page, service, rigged):
    rigged.reset()
    page.goto(f"{service.url}/?token={TOKEN}")
    return page


def plays_past(page, seconds, frame=None):
    def state():
        return (
            (frame or page)
            .locator("video")
            .evaluate("v => (v.muted = true, v.play(), [v.currentTime, v.error])")
        )

    assert until(lambda: (now := state())[0] > seconds and now, pause=0.2)[1] is None


def test_an_empty_library_says_what_to_do(page):
    expect(page.get_by_text("No videos yet")).to_be_visible()


def test_a_dropped_clip_plays_across_a_seam_while_it_is_encoded(page, service, rigged, marked_clip):
    rigged.each_chunk(
        f"until [ $first_frame -lt 200 -o -e {rigged.folder}/go ]; do sleep 0.1; done"
    )
    page.set_input_files("#files", marked_clip())
    expect(page.locator(".card progress")).to_have_attribute("value", re.compile(r"0\.[3-9]"))
    page.get_by_role("link", name="ntsc.mov").click()
    expect(page.locator(".chunks .done").nth(1)).to_be_visible()
    page.locator("video").evaluate("v => v.playbackRate = 2")
    plays_past(page, 5)
    (rigged.folder / "go").touch()
    plays_past(page, 11)
    assert page.locator("video").evaluate("v => v.buffered.length") == 1
    expect(page.locator("#summary .badge")).to_have_text("Finished")
    with page.expect_download() as download:
        page.get_by_role("link", name="video.mp4").click()
    assert download.value.suggested_filename == "ntsc-video.mp4"
    assert media.tracks(download.value.path(), "video")[0]["nb_frames"] == "420"


# Plays from 2.2 s on the player's clock. Gives each frame's lateness on that clock, and how much
# sound was played before the first tick.
SYNC = """async (video) => {
  const event = (type) => new Promise((resolve) => video.addEventListener(type, resolve));
  if (!video.readyState) await event("loadeddata");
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


@pytest.mark.parametrize("kind", ["web-ready", "late-picture"])
def test_picture_and_sound_agree_in_the_browser(page, service, marked_clip, kind):
    page.goto(service.convert(marked_clip(kind, 9))["embed_url"])
    lateness, seconds = page.locator("video").evaluate(SYNC)
    tick_lateness = 2.2 + seconds - 2.5
    assert abs(statistics.median(lateness) - tick_lateness) < 0.045


def test_the_player_has_menus_and_a_storyboard(page, service, tmp_path):
    tags = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fre"
    media.ffmpeg(
        f"{media.pattern('854x480', seconds=2)} {media.tone(2)} -map 0 -map 1 -map 1 {media.X264} {tags}",
        tmp_path / "in.mp4",
    )
    video = service.convert(tmp_path / "in.mp4")
    srt = b"1\n00:00:00,000 --> 00:00:02,000\nHallo\n"
    service.json(
        "POST", f"/api/videos/{video['id']}/captions", files={"file": srt}, data={"language": "de"}
    )
    page.goto(f"{service.url}/videos/{video['id']}")
    until(lambda: page.locator("video").evaluate("v => v.readyState") == 4)
    page.get_by_label("Quality").select_option("360p")
    page.get_by_label("Language").select_option("French")
    page.get_by_label("Captions").select_option("German")
    until(lambda: page.locator("video").evaluate("v => v.videoHeight") == 360)
    plays_past(page, 0.5)
    cue = "v => [...v.textTracks].find(track => track.mode === 'showing').cues[0]?.text"
    until(lambda: page.locator("video").evaluate(cue) == "Hallo")
    page.get_by_label("Position").hover()
    expect(page.locator(".preview div")).to_have_css(
        "background-image", re.compile("storyboard-0.jpg")
    )
    page.get_by_label("Copy the HLS URL").click()
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()


def test_dash_plays_in_shaka_player_on_another_site(page, service, marked_clip):
    video = service.convert(marked_clip(seconds=9), profile='{"dash": true}')
    with http_server(
        lambda e: e.reply(200, b"<video></video>", {"Content-Type": "text/html"})
    ) as site:
        page.goto(site.url)
        page.add_script_tag(path=CLIENTS / "shaka-player/dist/shaka-player.compiled.js")
        load = "async (url) => { const p = new shaka.Player(); await p.attach(document.querySelector('video')); await p.load(url, 3); }"
        page.evaluate(load, video["dash_url"])
        plays_past(page, 5)
        assert page.locator("video").evaluate("v => v.webkitAudioDecodedByteCount") > 0


def test_an_upload_resumes_after_a_lost_connection_and_a_reload(page, service, clip):
    offsets = []

    def break_after_half(route):
        offsets.append(int(route.request.headers["upload-offset"]))
        if not offsets[-1]:
            requests.patch(
                route.request.url,
                clip.read_bytes()[:9000],
                headers={**route.request.headers, "Authorization": f"Bearer {TOKEN}"},
            )
        route.abort()

    page.route(
        "**/api/uploads/*",
        lambda route: (
            break_after_half(route) if route.request.method == "PATCH" else route.continue_()
        ),
    )
    page.set_input_files("#files", clip)
    until(lambda: page.wait_for_timeout(50) or 9000 in offsets)
    page.unroute_all()
    page.reload()
    expect(page.get_by_text("Interrupted")).to_be_visible()
    with page.expect_request(lambda request: request.method == "PATCH") as resumed:
        page.set_input_files("#files", clip)
    assert resumed.value.headers["upload-offset"] == "9000"
    expect(page.locator(".card", has_text="clip.mp4").locator(".badge")).to_have_text("Finished")
    expect(page.locator("#uploads li")).to_have_count(0)


def test_a_url_can_be_fetched_cancelled_retried_and_deleted(page, service):
    status = [503]
    with http_server(lambda exchange: exchange.reply(status[0])) as server:
        page.get_by_label("Or fetch from a URL").fill(f"{server.url}/far-away.mp4")
        page.get_by_role("button", name="Fetch").click()
        page.get_by_role("link", name="far-away.mp4").click()
        expect(page.get_by_text("Waiting to try again")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        status[0] = 404
        page.get_by_role("button", name="Retry").click()
        expect(page.locator("#summary .notice")).to_contain_text("there is no file at that URL")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/")
    page.get_by_role("searchbox").fill("far-away")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No video matches")).to_be_visible()


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_pages_are_accessible_and_hostile_text_stays_text(
    page, service, clip, tmp_path, width, scheme
):
    (tmp_path / "bad").write_text("no video")
    hostile = {
        "name": HOSTILE,
        "external_id": HOSTILE,
        "metadata": json.dumps({HOSTILE: [HOSTILE]}),
    }
    with serving(clip) as site:
        order = hostile | {"url": site.url, "webhook_url": f"{site.url}/{HOSTILE}"}
        good = service.finished(service.json("POST", "/api/videos", json=order)["id"])["id"]
    bad = service.settled(service.upload(tmp_path / "bad", external_id=HOSTILE))["id"]
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for path in ("/", f"/videos/{good}", f"/videos/{bad}", "/status", "/videos/none", "sign-in"):
        if path == "sign-in":
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("Token")).to_be_visible()
        else:
            page.goto(service.url + path)
        assert page.locator("img[src=x]").count() == 0
        assert (HOSTILE in page.locator("main").inner_text()) == (
            path in ("/", f"/videos/{good}", f"/videos/{bad}")
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate((CLIENTS / "axe-core/axe.min.js").read_text() + ";0")
        found = page.evaluate("axe.run()")["violations"]
        assert [(path, v["id"], v["nodes"][0]["html"]) for v in found] == []


def test_the_dashboard_and_api_docs_work_while_jobs_run(page, service, rigged, marked_clip):
    rigged.slow(0.1)
    video_id = service.upload(marked_clip())
    until(lambda: rigged.starts)
    errors = []
    page.on("response", lambda response: response.status < 400 or errors.append(response.url))
    page.goto(f"{service.url}/rq/0/view/workers")
    expect(page.get_by_text("jobs.chunk.run").first).to_be_visible()
    page.goto(f"{service.url}/rq/")
    expect(page.get_by_role("cell", name="reelq-normal-urgent")).to_be_visible()
    for registry in (
        "queued",
        "failed",
        "deferred",
        "scheduled",
        "canceled",
        "finished",
        "started",
    ):
        with page.expect_response(re.compile(r"/data/jobs/")):
            page.goto(f"{service.url}/rq/0/view/jobs/reelq-normal-urgent/{registry}/8/asc/1")
    with page.expect_response(re.compile(r"/data/job/")):
        page.locator(f"a[href*='{video_id}-web-chunk']").first.click()
    page.goto(f"{service.url}/api/docs")
    expect(page.get_by_text("Upload a file, or give a URL to fetch.")).to_be_visible()
    service.call("DELETE", f"/api/videos/{video_id}")
    assert errors == []


def test_the_example_site_uploads_with_a_ticket_and_embeds_the_player(
    browser, service, rigged, clip
):
    rigged.reset()
    port = free_port()
    env = service.env | {
        "REELQ_URL": service.url,
        "REELQ_WEBHOOK_SECRET": service.cli("secret").stdout.strip(),
    }
    with (
        running(
            [BIN / "flask", "--app", ROOT / "examples/site/app.py", "run", "--port", port], env=env
        ),
        browser.new_page() as page,
    ):
        until(lambda: requests.get(f"http://127.0.0.1:{port}").ok)
        forged = {"webhook-id": "1", "webhook-timestamp": "1", "webhook-signature": "v1,AAAA"}
        assert (
            requests.post(f"http://127.0.0.1:{port}/webhook", json={}, headers=forged).status_code
            == 400
        )
        sent = []
        page.on("request", lambda request: sent.append(f"{request.url} {request.headers}"))
        page.goto(f"http://127.0.0.1:{port}")
        page.set_input_files("input", clip)
        expect(page.get_by_role("status")).to_have_text("Ready.")
        plays_past(page, 0.5, page.frame_locator("iframe"))
    assert not any(TOKEN in request for request in sent)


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
