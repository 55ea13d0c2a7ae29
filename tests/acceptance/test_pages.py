"""The pages in Chromium."""

import json
import os
import re

import pytest
import requests
from playwright.sync_api import expect

from tests.harness import media, viewer
from tests.harness.cases import long
from tests.harness.servers import http_server, running, serving
from tests.harness.service import BIN, ROOT, TOKEN, Service, free_port, paused, until
from tests.harness.viewer import plays_past

HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7*7}}"


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    with Service(
        tmp_path_factory.mktemp("service"),
        ffmpeg=rigged.path,
        backoff_seconds=600,
        allow_hosts="127.0.0.1",
    ) as running:
        yield running


@pytest.fixture
def page(page, service, rigged):
    rigged.reset()
    page.goto(f"{service.url}/?token={TOKEN}")
    return page


def test_an_empty_library_says_what_to_do(page):
    expect(page.get_by_text("No videos yet")).to_be_visible()


def test_a_dropped_clip_plays_across_a_seam_while_it_is_encoded(page, service, rigged, marked_clip):
    rigged.each_chunk(
        f"until [ $first_frame -lt 200 -o -e {rigged.folder}/go ]; do sleep 0.1; done"
    )
    page.set_input_files("#files", marked_clip())
    expect(page.locator(".card progress")).to_have_attribute("value", re.compile(r"0\.[3-9]"))
    preview = page.locator(".card img")
    until(lambda: preview.evaluate("image => image.naturalWidth"))
    page.get_by_role("link", name="ntsc.mov").click()
    expect(page.locator(".chunks .done").nth(1)).to_be_visible()
    page.locator("video").evaluate("v => v.playbackRate = 2")
    plays_past(page, 5)
    (rigged.folder / "go").touch()
    plays_past(page, 11)
    assert page.locator("video").evaluate("v => v.buffered.length") == 1
    expect(page.locator("#summary .badge")).to_have_text("Finished")
    expect(page.locator("[slot=poster]")).to_have_attribute("src", re.compile("poster.jpg"))
    page.get_by_label("Copy the HLS URL").click()
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="video.mp4").click()
    assert download.value.suggested_filename == "ntsc-video.mp4"
    assert media.tracks(download.value.path(), "video")[0]["nb_frames"] == "420"


@pytest.mark.parametrize(("width", "scheme"), [long(1280, "light"), (320, "dark")])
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
        for summary in page.locator("#internals > summary").all():
            summary.click()
        assert (HOSTILE in page.locator("main").inner_text()) == (
            path in ("/", f"/videos/{good}", f"/videos/{bad}")
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert viewer.violations(page) == [], path


def test_the_api_docs_upload_form_works_as_it_is_shown(page, service, clip):
    page.goto(f"{service.url}/api/docs")
    page.get_by_text("Upload a file, give a URL to fetch").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("input[type=file]").set_input_files(clip)
    with page.expect_response("**/api/videos") as answer:
        page.get_by_role("button", name="Execute").click()
    assert (answer.value.status, answer.value.json()["name"]) == (201, "clip.mp4")
    page.get_by_label("Request content type").select_option("application/json")
    expect(page.locator(".body-param textarea")).to_have_value(
        re.compile(r'^{\s*"url": "https://[^"]+"\s*}$')
    )


@pytest.mark.long
def test_the_example_site_has_private_lessons_that_resume_and_are_replaced(
    browser, service, rigged, marked_clip, tmp_path
):
    rigged.reset()
    site = f"http://127.0.0.1:{(port := free_port())}"
    key = dict(line.split("=") for line in service.cli("key", "create").stdout.split())
    secret = {"REELQ_WEBHOOK_SECRET": service.cli("secret").stdout.strip()}
    env = service.env | key | secret | {"REELQ_URL": service.url}
    command = [BIN / "flask", "--app", ROOT / "examples/site/app.py", "run", "--port", port]
    with running(command, env=env), viewer.watched_page(browser) as page:
        until(lambda: requests.get(site).ok)
        forged = {"webhook-id": "1", "webhook-timestamp": "1", "webhook-signature": "v1,AAAA"}
        assert requests.post(f"{site}/webhook", json={}, headers=forged).status_code == 400
        sent, player = [], page.frame_locator("iframe")
        page.on("request", lambda request: sent.append(f"{request.url} {request.headers}"))
        page.goto(site)
        page.set_input_files("input", marked_clip(seconds=9))
        page.wait_for_url("**/lessons/*")
        assert service.get(page.url.rpartition("/")[2])["private"]
        with page.expect_response(
            lambda r: "progress" in r.url and r.request.method == "PUT" and r.json()["seconds"] >= 5
        ):
            plays_past(player, 0.1)
            viewer.jump(player, 5)
        lesson = page.url
        page.get_by_role("link", name="All lessons").click()
        (tmp_path / "bad").write_text("no video")
        page.route("**/state", lambda route: route.abort(), times=1)
        page.set_input_files("input", tmp_path / "bad")
        expect(page.get_by_role("status")).to_contain_text("That failed. This is not a video")
        assert requests.get(site).text.count("<li>") == 1
        page.go_back()
        until(lambda: player.locator("video").evaluate("video => video.currentTime") >= 5)
        assert requests.get(f"{lesson}/progress").json()["seconds"] >= 5

        page.set_input_files("input", tmp_path / "bad")
        expect(page.get_by_role("status")).to_contain_text("That failed. This is not a video")
        assert "not a video" not in requests.get(lesson).text
        plays_past(player, 5.2)
    assert not any(TOKEN in request for request in sent)


@pytest.mark.parametrize(("profile", "offset"), [("web", "9000"), ("mp4", "0")])
def test_an_upload_resumes_after_a_reload_unless_its_profile_has_changed(
    page, service, clip, profile, offset
):
    page.on("dialog", lambda dialog: dialog.accept())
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
    other_tab = page.context.new_page()
    other_tab.goto(service.url)
    expect(other_tab.locator("#uploads")).to_contain_text("Uploading in another tab")
    page.reload()
    page.unroute_all()
    for tab in (other_tab, page):
        expect(tab.locator("#uploads")).to_contain_text("Interrupted")
    page.get_by_label("Profile").select_option(profile)
    with page.expect_request(lambda request: request.method == "PATCH") as resumed:
        page.set_input_files("#files", clip)
    assert resumed.value.headers["upload-offset"] == offset
    for tab in (other_tab, page):
        expect(tab.locator("#uploads li")).to_have_count(0)
    assert service.json("GET", "/api/videos?limit=1")["videos"][0]["profiles"] == [profile]


def names_in_library(service, search):
    return sorted(v["name"] for v in service.json("GET", f"/api/videos?search={search}")["videos"])


def drop(page, folder):
    drag = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for stage in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": stage, "x": 200, "y": 150, "data": drag})


def test_a_folders_videos_go_on_uploading_from_page_to_page(page, service, tmp_path):
    videos = [f"trip-{n}.mp4" for n in range(4)] + ["trip-last.MOV"]
    (tmp_path / "folder/inner").mkdir(parents=True)
    for name in (*videos[:4], f"inner/{videos[4]}", "trip.srt", "._trip.mp4"):
        (tmp_path / "folder" / name).write_text(name)
    held = []
    page.get_by_label("Profile").select_option("audio")
    page.route("**/api/uploads", lambda route: held.append(route))
    drop(page, tmp_path / "folder")
    expect(page.locator("#uploads li")).to_have_count(5)

    page.get_by_role("searchbox").fill("nothing like it")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No video matches")).to_be_visible()
    expect(page.get_by_label("Profile")).to_have_value("audio")
    page.get_by_role("link", name="Status").click()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    expect(page.locator("#uploads li", has_text="Waiting")).to_have_count(5)
    until(lambda: page.wait_for_timeout(50) or len(held) == 3)
    other_tab = page.context.new_page()
    other_tab.goto(service.url)
    expect(other_tab.locator("#uploads li", has_text="in another tab")).to_have_count(5)
    other_tab.close()
    page.route("**/api/uploads", lambda route: route.continue_())
    for route in held:
        route.continue_()
    expect(page.locator("#uploads li")).to_have_text([re.compile("5 videosUploaded. Show them")])
    assert names_in_library(service, "trip") == videos


def test_an_unreachable_url_says_why_and_double_clicks_count_once(page, service):
    port = free_port()
    page.get_by_label("Or fetch from a URL").fill(f"http://127.0.0.1:{port}/far-away.mp4")
    page.get_by_role("button", name="Fetch").dblclick(delay=100)
    page.get_by_role("link", name="far-away.mp4").click()
    notice = page.locator("#summary .notice")
    expect(notice).to_contain_text(
        re.compile(r"refused the connection.*Attempt 2 follows in", re.S)
    )
    assert names_in_library(service, "far-away") == ["far-away.mp4"]
    page.get_by_role("link", name="Status").click()
    expect(page.get_by_text("Waiting to try again: 1")).to_be_visible()
    page.get_by_role("button", name="Try now").click()
    page.get_by_role("link", name="far-away.mp4").click()
    expect(notice).to_contain_text("Attempt 3 follows")

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Retry").dblclick(delay=150)
    expect(page.get_by_role("button", name="Try now")).to_be_enabled()
    expect(page.locator("#summary .badge")).to_have_text("Pending")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/")
    assert names_in_library(service, "far-away") == []


def test_a_page_says_what_has_happened_and_catches_up(page, service, tmp_path):
    (tmp_path / "bad").write_text("no video")
    video_id = service.settled(service.upload(tmp_path / "bad"))["id"]
    address, outage = f"{service.url}/videos/{video_id}?kept=1", page.locator("#outage")
    page.goto(address)

    page.context.set_offline(True)
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#trouble")).to_contain_text("That was not done. reelq cannot be reached")
    expect(outage).to_contain_text("reelq cannot be reached")
    expect(page.locator("#summary")).to_have_attribute("inert", "")
    page.context.set_offline(False)
    service.redis.replicaof("127.0.0.1", free_port())
    service.redis.config_set("replica-serve-stale-data", "no")
    try:
        expect(outage).to_contain_text("Redis")
    finally:
        service.redis.replicaof("no", "one")
    expect(outage).to_be_hidden()

    other_tab = page.context.new_page()
    other_tab.goto(service.url)
    other_tab.get_by_role("button", name="Sign out").click()
    expect(other_tab.get_by_label("Token")).to_be_visible()
    assert (
        other_tab.evaluate("fetch('/sign-out', {method: 'POST'}).then(r => r.url)")
        == f"{service.url}/"
    )
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#summary .badge")).to_have_text("Failed")
    assert page.url == address

    service.call("DELETE", f"/api/videos/{video_id}")
    expect(page.get_by_text("It may have been deleted")).to_be_visible()


def test_the_dashboard_names_videos_and_its_requeue_retries_them(page, service, rigged, clip):
    def rows(registry):
        page.goto(f"{service.url}/rq/0/view/jobs/all/{registry}/50/dsc/1")
        return page.locator("#jobs tr", has=page.locator(f"a[href='/videos/{video_id}']"))

    errors = []
    page.on("response", lambda response: response.status < 400 or errors.append(response.url))
    rigged.each_chunk("exit 1")
    video_id = service.upload(clip, name=HOSTILE)
    service.when(video_id, lambda video: video["next_try_at"])
    expect(rows("scheduled")).to_contain_text([HOSTILE])
    expect(rows("failed")).to_contain_text(["web-chunk-0"])
    rows("failed").get_by_role("link", name="web-chunk-0").click()
    expect(page.locator("#job-data")).to_contain_text(HOSTILE)
    assert page.locator("img[src=x]").count() == 0

    rigged.each_chunk("exec sleep 600")
    page.route("**/data/job/*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute_all()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_role("button", name="Requeue").click()
    page.wait_for_url(f"**/videos/{video_id}")
    expect(rows("started")).to_contain_text(["web-chunk-0"])
    page.goto(f"{service.url}/rq/0/view/workers")
    expect(page.get_by_text(f"{HOSTILE}: web-chunk-0")).to_be_visible()
    for registry in ("failed", "scheduled"):
        assert (
            video_id
            not in service.call("GET", f"/rq/0/data/jobs/all/{registry}/50/asc/1.json").text
        )

    with paused(service.processes("worker")):
        waiting = [service.upload(clip, name=f"next {n}") for n in range(6)]
        page.get_by_role("link", name="Jobs").click()
        expect(page.locator("#jobs")).to_contain_text("next 5")
        for each in (*waiting, video_id):
            service.call("DELETE", f"/api/videos/{each}")
    page.get_by_role("link", name="← reelq").click()
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("Upload a file, give a URL to fetch")).to_be_visible()
    page.get_by_role("link", name="Back to the videos").click()
    expect(page.get_by_role("heading", name="Library")).to_be_visible()
    assert [url for url in errors if "/videos/" not in url] == []


def test_the_dashboard_lists_a_failed_revision_until_it_is_discarded(service, clip):
    def is_listed():
        return video_id in service.call("GET", "/rq/0/data/jobs/all/failed/50/asc/1.json").text

    video_id = service.convert(clip, profile="audio")["id"]
    service.json("PUT", f"/api/videos/{video_id}/source", files={"file": b"no video"})
    service.when(video_id, lambda video: video["revision"]["state"] == "failed")
    until(is_listed)
    service.json("DELETE", f"/api/videos/{video_id}/revision")
    until(lambda: not is_listed())


def test_files_of_one_name_size_and_time_are_each_uploaded(page, service, tmp_path):
    for camera in range(5):
        (shot := tmp_path / f"shoot/cam{camera}/shot.avi").parent.mkdir(parents=True)
        shot.write_bytes(bytes([camera]) * 300_000)
        os.utime(shot, (10**9, 10**9))
    drop(page, tmp_path / "shoot")
    until(lambda: len(names_in_library(service, "shot")) == 5)
    videos = service.json("GET", "/api/videos?search=shot")["videos"]
    ids = [service.settled(video["id"])["id"] for video in videos]
    sources = {service.call("GET", f"/api/videos/{each}/source").content for each in ids}
    assert sources == {bytes([camera]) * 300_000 for camera in range(5)}


def test_a_wrong_sign_in_link_is_tried_once(browser, service):
    with viewer.watched_page(browser) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{service.url}/?token=wrong")
        expect(page.get_by_label("Token")).to_be_visible()
        with page.expect_request(lambda request: request.resource_type == "fetch"):
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert len([url for url in asked if "wrong" in url]) == 1


@pytest.mark.parametrize("moment", [long("once shown"), "while loading"])
def test_pages_recover_when_back_meets_an_outage(page, service, clip, moment):
    video_id = service.convert(clip, name=moment)["id"]
    link, held = page.get_by_role("link", name=moment), []
    if moment == "while loading":
        page.route("**/player/player.*", lambda route: held.append(route))
        link.click()
        until(lambda: page.wait_for_timeout(50) or len(held) == 2)  # The script and the stylesheet.
    else:
        link.click()
        plays_past(page, 0.1)
    page.wait_for_url(f"**/{video_id}")
    page.context.set_offline(True)
    page.go_back()
    expect(page.locator("#outage")).to_be_visible()
    for route in held:
        route.abort()
    page.unroute_all()
    expect(page.get_by_role("heading", name=moment)).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_role("heading", name="Library")).to_be_visible()
    link.click()
    plays_past(page, 0.1)


def test_a_page_that_is_cut_off_is_reported_and_the_shown_one_stays_live(page, service, clip):
    headers = {"Content-Type": "text/html", "Content-Length": 9000}
    with http_server(lambda exchange: exchange.reply(200, b"<!doctype html>", headers)) as broken:
        page.route("**/status", lambda route: route.continue_(url=broken.url))
        page.get_by_role("link", name="Status").click()
        expect(page.locator("#outage")).to_be_visible()
    service.upload(clip, name="after the cut")
    expect(page.get_by_role("link", name="after the cut")).to_be_visible()


def test_a_sign_in_can_be_sent_again_after_an_outage(page):
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill(TOKEN)
    page.route(
        "**/sign-in",
        lambda route: route.fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway"),
        times=1,
    )
    page.keyboard.press("Enter")
    expect(page.locator("#outage")).to_be_visible()
    expect(page.locator("#outage")).to_be_hidden()
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Library")).to_be_visible()


def test_signing_out_ends_the_uploads_of_every_tab(page, service, clip):
    page.route("**/api/uploads/*", lambda route: route.abort())
    page.set_input_files("#files", clip)
    expect(page.locator("#uploads")).to_contain_text("Trying again")
    other_tab = page.context.new_page()
    other_tab.goto(service.url)
    other_tab.get_by_role("button", name="Sign out").click()
    expect(page.locator("#uploads li")).to_have_count(0)
    until(
        lambda: (
            not page.evaluate("Object.keys(localStorage).filter((key) => key.startsWith('tus'))")
        )
    )
