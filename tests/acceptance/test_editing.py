"""An owner's daily work in Chromium: a video's tabs, and tidying the library."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import media, viewer
from tests.harness.service import TOKEN, Service, until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def page(page, service):
    """Its `asked` lists the questions so far, each of which it has answered with `agrees`."""
    page.asked, page.agrees = [], True

    def answer(dialog):
        page.asked.append(dialog.message)
        dialog.accept() if page.agrees else dialog.dismiss()

    page.on("dialog", answer)
    page.goto(f"{service.url}/?token={TOKEN}")
    return page


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def press(panel, button, outcome):
    panel.get_by_role("button", name=button, exact=True).click()
    expect(panel.locator("output", has_text=outcome)).to_be_in_viewport()


def duration(page):
    return page.locator("video").evaluate("video => Math.round(video.duration)")


def test_details_stay_true_and_keep_what_is_being_typed(page, service, clip):
    video_id = service.convert(clip, webhook_url="http://127.0.0.1:9/hook?key=kept")["id"]
    page.goto(f"{service.url}/videos/{video_id}")
    assert not re.search(r"rung|\(s\)|chunk|1 frames", page.locator("main").inner_text())
    page.get_by_label("Name", exact=True).fill("Renamed")
    service.json("PATCH", f"/api/videos/{video_id}", json={"private": True})
    expect(page.get_by_label("Private")).to_be_checked()
    expect(page.locator("#share")).to_contain_text(
        re.compile(r"work until \d+ \w+ 20\d\d, \d\d:\d\d UTC")
    )
    press(open_tab(page, "Details"), "Save", "Saved")
    assert (page.asked, service.get(video_id)["private"]) == ([], True)
    assert "key=kept" in service.redis.hget(f"reelq:video:{video_id}", "record")
    with page.expect_download() as download:
        page.get_by_role("link", name="The original").click()
    assert download.value.suggested_filename == "Renamed.mp4"

    chapters = open_tab(page, "Chapters")
    chapters.get_by_role("textbox").fill("0:00 One\n0:00.5 - Two")
    press(chapters, "Save chapters", "Saved")
    service.json(
        "PUT",
        f"/api/videos/{video_id}/chapters",
        json={"chapters": [{"time": 0, "title": "Elsewhere"}]},
    )
    expect(chapters.get_by_role("textbox")).to_have_value("0:00 Elsewhere")
    poster = open_tab(page, "Poster")
    before = poster.get_by_role("img").get_attribute("src")
    press(poster, "Use the player's picture", "Saved")
    for image in (poster.get_by_role("img"), page.locator("[slot=poster]")):
        expect(image).not_to_have_attribute("src", before)
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert viewer.violations(page) == []


@pytest.mark.long
def test_a_trim_by_the_handles_is_undone_or_saved_as_a_clip(page, service, marked_clip):
    video_id = service.convert(marked_clip(seconds=7))["id"]
    page.goto(f"{service.url}/videos/{video_id}")
    panel = open_tab(page, "Trim")
    box = page.get_by_label("Start of the trim").bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + 14)
    page.mouse.down()
    page.mouse.move(box["x"] + 8 + (box["width"] - 16) * 2 / 7, box["y"] + 14, steps=3)
    page.mouse.up()
    assert page.locator("video").evaluate(
        "video => [Math.round(video.currentTime), video.paused]"
    ) == [2, True]
    page.get_by_label("End of the trim").press("Shift+ArrowLeft")
    press(panel, "Trim", "The change is live")
    first = service.get(video_id)["trim"]
    assert list(first.values()) == pytest.approx([2, 6], abs=0.05)
    until(lambda: duration(page) == 4)

    panel.get_by_label("Start").fill("0:01")
    press(panel, "Save as a new clip", "The clip is being made")
    clip_id = panel.get_by_role("link", name="Open it").get_attribute("href").rpartition("/")[2]
    assert service.finished(clip_id)["duration"] == pytest.approx(3, abs=0.1)
    panel.get_by_role("button", name="Trim", exact=True).click()
    until(lambda: duration(page) == 3)
    for seconds, trim in ((4, first), (7, {"start": 0, "end": None})):
        panel.get_by_role("button", name="Undo the trim").click()
        until(lambda seconds=seconds: duration(page) == seconds)
        assert service.get(video_id)["trim"] == trim
    expect(panel.get_by_role("button", name="Undo the trim")).to_be_hidden()


def test_a_mistyped_trim_is_named_and_not_mended(page, service, marked_clip):
    video = service.convert(marked_clip(seconds=7))
    page.goto(f"{service.url}/videos/{video['id']}")
    panel = open_tab(page, "Trim")
    for start, end, problem in (
        ("5", "3", "must come after the start"),
        ("2", "30", "ends at 0:07"),
        ("abc", "4", "“abc” should be a time"),
    ):
        panel.get_by_label("Start").fill(start)
        panel.get_by_label("End").fill(end)
        press(panel, "Trim", problem)
    assert service.get(video["id"])["lock_version"] == video["lock_version"]


@pytest.mark.long
def test_captions_are_added_retimed_and_not_replaced_unasked(page, service, clip, tmp_path):
    video_id = service.convert(clip)["id"]
    (tmp_path / "a.srt").write_text("1\n00:00:00,100 --> 00:00:00,900\nSalut\n")
    page.goto(f"{service.url}/videos/{video_id}")
    panel = open_tab(page, "Captions")

    def add(outcome):
        panel.get_by_label("A file").set_input_files(tmp_path / "a.srt")
        panel.get_by_label("Its language").fill("French")
        press(panel, "Add captions", outcome)

    def starts():
        return [
            cue["start"]
            for cue in service.json("GET", f"/api/videos/{video_id}/captions/captions-fr.vtt")[
                "cues"
            ]
        ]

    add("Added")
    panel.get_by_role("button", name="Correct French").click()
    panel.get_by_label("The start of the cue").fill("0:00,95")
    press(panel, "Save corrections", "must end after it starts")
    panel.get_by_label("The start of the cue").fill("0:00.4")
    press(panel, "Save corrections", "Saved")
    assert (page.asked, viewer.violations(page)) == ([], [])
    page.agrees = False
    add("Nothing was changed")
    assert (starts(), "French captions that a person added or corrected" in page.asked[0]) == (
        [0.4],
        True,
    )
    page.agrees = True
    add("Added")
    assert starts() == [0.1]
    panel.get_by_role("button", name="Remove French").click()
    expect(panel.get_by_role("button", name="Save corrections")).to_be_hidden()


@pytest.mark.long
def test_a_replacement_tells_its_outcome_in_its_tab_and_a_drop_says_what_is_lost(
    page, service, clip, tmp_path
):
    video_id = service.convert(clip, profile='["web", "gif"]')["id"]
    (tmp_path / "bad").write_text("no video")
    media.ffmpeg(f"{media.pattern(seconds=2)} {media.X264}", tmp_path / "new.mp4")
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{service.url}/videos/{video_id}")
    panel = open_tab(page, "Replace")
    panel.get_by_label("A new file").scroll_into_view_if_needed()
    panel.get_by_label("A new file").set_input_files(tmp_path / "bad")
    expect(panel.get_by_text("The replacement failed")).to_be_in_viewport()
    page.reload()
    press(panel, "Discard it", "It was discarded")
    panel.get_by_label("A new file").set_input_files(tmp_path / "new.mp4")
    until(lambda: duration(page) == 2)
    expect(panel).to_contain_text("The new video is live")

    page.agrees, panel = False, open_tab(page, "Profiles")
    panel.get_by_role("button", name="Drop web").click()
    panel.get_by_label("web Streaming").uncheck()
    press(panel, "Encode", "Nothing was changed")
    assert ["shared links to them stop working" in question for question in page.asked[2:]] == [
        True,
        True,
    ]
    assert service.get(video_id)["profiles"] == ["web", "gif"]


@pytest.mark.long
def test_the_library_is_filtered_paged_and_tidied(page, service, clip, tmp_path):
    (tmp_path / "bad").write_text("no video")
    ids = [service.upload(tmp_path / "bad", name=f"tidy {n:02}", owner="tidy") for n in range(50)]
    service.settled(ids[-1])
    page.get_by_role("link", name="Status").click()
    page.get_by_role("link", name=re.compile(r"Show all \d+ in the library")).click()
    page.get_by_label("Owner").fill("tidy")
    page.keyboard.press("Enter")
    page.wait_for_url("**owner=tidy*")
    expect(page.locator("#total")).to_have_text("50")
    for link, first in (("Older", 25), ("Older", 1), ("Newer", 25)):
        page.get_by_role("link", name=link).click()
        expect(page.locator(".card h3").first).to_have_text(f"tidy {first:02}")
    place, bar = page.url, page.locator("#selection")
    page.get_by_role("link", name="tidy 25").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".card h3").first).to_have_text("tidy 24")
    assert page.url == place

    for number in (24, 23):
        page.get_by_label(f"Select tidy {number}").check()
    service.json("PATCH", f"/api/videos/{ids[22]}", json={"name": "refreshed"})
    expect(page.get_by_text("refreshed")).to_be_visible()
    press(bar, "Make private", "Made private: 2 videos")
    page.get_by_label("Privacy").select_option("Private")
    expect(page.locator(".card")).to_have_text([re.compile(r"Private\s*8 Bytes")] * 2)
    page.get_by_label("Select all").check()
    assert viewer.violations(page) == []
    press(bar, "Retry", "Retrying: 2 videos")
    for number in (24, 23):  # They leave this list of failed videos until they have failed again.
        service.settled(ids[number])
    page.reload()
    page.get_by_label("Select all").check()
    press(bar, "Delete", "Deleted: 2 videos")
    assert service.json("GET", "/api/owners/tidy")["videos"] == 47

    page.set_input_files("#files", clip)
    page.locator("#uploads").get_by_role("link", name="Open it").click()
    expect(page.get_by_role("heading", name="clip.mp4")).to_be_visible()
    expect(page.locator("#uploads li")).to_have_count(0)
