"""Viewing figures: what players report, and what the API and the video's page make of it."""

import secrets

import pytest
import requests
from playwright.sync_api import expect

from reelq.durability import counts as totals
from reelq.playback import views
from reelq.settings import settings
from reelq.state import counts
from tests.harness import media, viewer
from tests.harness.service import TOKEN, until


@pytest.fixture(scope="module")
def ten_seconds(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "ten.mp4"
    media.ffmpeg(f"-f lavfi -i testsrc2=s=160x90:r=10:d=10 {media.X264}", path)
    return path


@pytest.fixture
def video(service, ten_seconds):
    return service.convert(ten_seconds, owner=secrets.token_hex(4))


def report(video, *watched, view=None, **more):
    body = {"view": view or secrets.token_hex(8), "watched": watched, **more}
    return requests.post(video["report_url"], json=body).status_code


def figures(service, video):
    return service.json("GET", f"/api/videos/{video['id']}/views")


def test_reports_add_up_and_leave_the_record_alone(service, video):
    record = service.redis.hgetall(f"reelq:video:{video['id']}")
    report(video, [2, 5], [9, 99], view="out of order", stalled=1, continued=True)
    report(video, [0, 4], view="out of order", startup=0.2)
    report(video, view="out of order", startup=0.2)
    report(video, [0, 1], startup=0.5)
    report(video, startup=3)
    found = figures(service, video)
    assert found["retention"] == [0.6667] * 10 + [0.3333] * 40 + [0] * 40 + [0.3333] * 10
    assert (found["views"], found["watched_seconds"], found["stalled_share"]) == (3, 9, 0.1)
    assert [(day["views"], day["watched_seconds"]) for day in found["days"]] == [(3, 9)]
    assert found["median_startup_seconds"] == pytest.approx(0.5, rel=0.03)
    assert service.json("GET", f"/api/owners/{video['owner']}")["months"][0]["watched_seconds"] == 9
    assert service.redis.hgetall(f"reelq:video:{video['id']}") == record


def test_one_client_adds_only_so_much_and_leaves_no_address(service, video):
    for number in range(views.MOST_VIEWS_PER_HOUR + 20):
        report(
            video,
            *[[0, 10]] * 50,
            view=f"view {number:5}",
            stalled=10**6,
            continued=number % 2 == 1,
        )
    found = figures(service, video)
    assert (found["views"], found["watched_seconds"], max(found["retention"])) == (50, 100 * 30, 1)
    assert found["stalled_share"] < 0.7
    stored = (
        service.raw_redis.dump(key) + key for key in service.raw_redis.keys("reelq:[vc][io][eu]*")
    )
    assert not any(b"127.0.0.1" in each or b"python-requests" in each for each in stored)


def test_a_report_needs_a_link_that_plays(service, video):
    private = service.json("PATCH", f"/api/videos/{video['id']}", json={"private": True})
    service.work()
    for_images = service.get(video["id"])["poster_url"].replace("poster.jpg", "views")
    links = [
        video["report_url"],
        for_images,
        f"{service.url}/play/{'0' * 32}/views",
        private["report_url"],
    ]
    assert [report({"report_url": link}) for link in links] == [403, 403, 404, 204]
    assert [report(private, [0, "soon"]), report(private, [-1, 2]), report(private, view="x")] == [
        400
    ] * 3
    assert figures(service, video)["views"] == 1


def test_figures_outlast_a_lost_redis_and_one_that_goes_back_in_time(service, video):
    subject = counts.of_video(video["id"])
    report(video, [0, 5], view="goes on watching")
    key = f"reelq:counts:{subject}"
    before_the_save = service.raw_redis.dump(key)
    for each in (subject, counts.of_owner(video["owner"])):
        service.run(totals.save, each)
    assert service.redis.keys(f"*{subject}*") == []
    service.raw_redis.restore(key, 0, before_the_save)
    assert figures(service, video)["views"] == 1
    service.run(totals.save, subject)
    service.redis.flushall()
    service.work()
    report(video, [5, 7], view="goes on watching", continued=True)
    assert [figures(service, video)[name] for name in ("views", "watched_seconds")] == [1, 7]
    assert service.json("GET", f"/api/owners/{video['owner']}")["months"][0]["watched_seconds"] == 7
    service.call("DELETE", f"/api/videos/{video['id']}")
    assert (service.traces_of(f"{video['id']}/views"), service.redis.keys(f"*{subject}*")) == (
        [],
        [],
    )


def test_retention_follows_a_trim_and_starts_again_with_a_new_source(service, video, clip):
    path, uncut = f"/api/videos/{video['id']}", service.output_id(video["id"])
    report(video, [0, 6])
    service.run(totals.save, counts.of_video(video["id"]))
    service.json("PUT", f"{path}/trim", json={"start": 5})
    service.revised(video["id"])
    assert figures(service, video)["retention"] == [1] * 20 + [0] * 80
    report(video, [4, 5])
    service.json("PUT", f"{path}/trim", json={})
    service.revised(video["id"])
    assert figures(service, video)["retention"] == [1] * 50 + [0.5] * 10 + [0] * 30 + [0.5] * 10
    service.json("PUT", f"{path}/source", files={"file": clip.read_bytes()})
    service.revised(video["id"])
    service.work()
    report(video, [0, 1], output=uncut)
    found = figures(service, video)
    assert [found[name] for name in ("views", "watched_seconds", "retention_views")] == [3, 8, 0]


def test_a_setting_turns_counting_off(service, video, monkeypatch):
    monkeypatch.setattr(settings(), "count_views", False)
    assert (report(video, [0, 5]), service.get(video["id"])["report_url"]) == (204, None)
    assert requests.get(f"{video['embed_url']}/source.json").json()["reports"] is None
    assert figures(service, video)["views"] == 0


def test_a_viewer_watches_seeks_and_leaves_and_the_owner_sees_the_curve(
    page, real_service, tmp_path
):
    service = real_service
    media.ffmpeg(f"-f lavfi -i testsrc2=s=160x90:r=5:d=100 {media.X264}", tmp_path / "long.mp4")
    video = service.convert(tmp_path / "long.mp4", private="true")
    jump = "video => { const from = video.currentTime; video.currentTime = 60; return from }"
    with viewer.site_with(video["embed_html"]) as site:
        page.goto(site.url)
        player = page.frame_locator("iframe")
        viewer.plays_past(player, 3)
        jumped_at = player.locator("video").evaluate(jump)
        viewer.plays_past(player, 63)
        left_at = player.locator("video").evaluate("video => video.currentTime")
        page.goto(f"{service.url}/?token={TOKEN}")
    found = until(lambda: (now := figures(service, video))["retention"][62] and now)
    seen = [second for second, share in enumerate(found["retention"]) if share]
    before, after = ([n for n in seen if n < 60], [n for n in seen if n >= 60])
    assert (before, after) == (list(range(len(before))), list(range(60, 60 + len(after))))
    assert (
        jumped_at - 1 < len(before) < jumped_at + 1,
        len(after) > left_at - 61,
        len(after) < 30,
    ) == (True,) * 3
    assert found["watched_seconds"] == pytest.approx(len(seen), abs=2)
    assert (found["views"], found["median_startup_seconds"] > 0) == (1, True)
    assert [cookie["name"][:6] for cookie in page.context.cookies()] == ["reelq_"], (
        "only the sign-in"
    )

    page.goto(f"{service.url}/videos/{video['id']}")
    viewer.plays_past(page, 2)
    page.reload()
    expect(page.get_by_role("img", name="100% saw the start, 0% the middle")).to_be_visible()
    assert (figures(service, video), viewer.violations(page)) == (found, [])
    assert [report(video, [0, "soon"]), report(video, [0, 1])] == [400, 204]
