"""The manual says what the code does."""

import csv
import json
import re
import shutil
import subprocess
from itertools import pairwise

import pytest
import requests
from playwright.sync_api import expect

from reelq.planning.catalog import BUILT_IN
from reelq.planning.profile import Profile
from reelq.settings import Settings
from tests.harness import media, viewer
from tests.harness.servers import running, serving
from tests.harness.service import BIN, ROOT, TOKEN, Service, free_port, until

HOSTS = r"https://video\.example\.com|http://127\.0\.0\.1:8000"
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page):
    """The page's fenced blocks, as (language, text, the JSON reply that follows or None)."""
    found = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [
        (language, text, json.loads(following) if kind == "json" else None)
        for (language, text), (kind, following) in pairwise([*found, ("", "")])
    ]


def of_language(language, page):
    return [(text, reply) for kind, text, reply in blocks(page) if kind == language]


def assert_like(shown, real, where="reply"):
    """A reply in the manual has some of the real one's fields, and its own ids and figures."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert name in real, f"{where}.{name}"
            assert_like(value, real[name], f"{where}.{name}")
    elif isinstance(shown, list):
        assert bool(shown) == bool(real), where
        if shown:
            assert_like(shown[0], real[0], f"{where}[0]")
    elif isinstance(shown, str):
        pattern = re.sub(r"[0-9a-f]*…", "…", re.sub(HOSTS, "…", shown))
        pattern = re.sub(r"^\d{4}(-\d\d)+$", "…", pattern)
        assert re.fullmatch(".*".join(map(re.escape, pattern.split("…"))), real), (where, real)
    elif isinstance(shown, bool) or shown is None:
        assert real is shown, where
    else:
        assert isinstance(real, int | float), where


def run(script, service, **variables):
    script = script.replace("http://127.0.0.1:8000", service.url)
    env = service.env | {"REELQ_URL": service.url} | variables
    return subprocess.check_output(["bash", "-ec", script], cwd=service.folder, env=env, text=True)


@pytest.fixture
def clone(tmp_path_factory, clip):
    """A folder like a user's clone, with a space in its name."""
    folder = tmp_path_factory.mktemp("My videos")
    shutil.copy(clip, folder / "clip.mp4")
    (folder / ".venv").symlink_to(BIN.parent)
    return folder


def test_getting_started_ends_with_a_video_playing_on_the_users_own_page(clone, page):
    upload, poll, ticket, start_site = of_language("sh", "getting-started.md")
    [(site, _)] = of_language("python", "getting-started.md")
    (clone / "mysite.py").write_text(site)
    with Service(clone, workers=1, allow_hosts="127.0.0.1") as service:
        reply, token = run(upload[0] + 'printf "\\n%s" "$TOKEN"', service).split("\n")
        video = json.loads(reply)
        assert_like(upload[1], video)
        service.finished(video["id"])
        for script, shown in (poll, ticket):
            assert_like(shown, json.loads(run(script, service, TOKEN=token, ID=video["id"])))

        port = free_port()
        script = (
            start_site[0]
            .replace("5050", str(port))
            .replace(".venv/bin/flask", "exec .venv/bin/flask")
        )
        env = service.env | {"REELQ_URL": service.url, "TOKEN": token}
        with running(["bash", "-ec", script], cwd=clone, env=env):
            url = f"http://127.0.0.1:{port}"
            until(lambda: requests.get(url).ok)
            assert requests.post(f"{url}/webhook", json={"type": "forged"}).status_code == 400
            page.goto(url)
            page.set_input_files("input", clone / "clip.mp4")
            page.get_by_role("button", name="Upload").click()
            expect(page.get_by_role("status")).to_contain_text("Uploaded")
            until(lambda: "iframe" in requests.get(url).text)
            page.reload()
            viewer.plays_past(page.frame_locator("iframe"), 0.1)


@pytest.mark.long
def test_moving_from_mux_imports_the_list_and_finds_a_video_by_its_old_id(clone, clip):
    [(listing, _)] = of_language("csv", "moving-from-mux.md")
    (import_them, _), (find, shown) = of_language("sh", "moving-from-mux.md")
    with Service(clone, workers=1, allow_hosts="127.0.0.1") as service, serving(clip) as old_host:
        (clone / "videos.csv").write_text(listing.replace("https://old.example.com", old_host.url))
        assert "2 imported" in run(import_them, service)
        assert_like(shown, json.loads(run(find, service, TOKEN=TOKEN)))
    with (clone / "map.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["old_id"], bool(row["hls_url"])) for row in csv.DictReader(file)]
    assert rows == [("asset-1", True), ("asset-2", False)]


@pytest.mark.long
def test_the_commands_to_convert_and_to_add_a_worker(clone):
    [(convert, _)] = of_language("sh", "profiles.md")
    [(worker, _)] = of_language("sh", "operating.md")
    with Service(clone, workers=0) as service:
        run(convert, service)
        video_id = service.upload(clone / "clip.mp4")
        run(f"{worker.strip()} --burst", service)
        assert service.get(video_id)["state"] == "finished"
    assert (clone / "out/clip/master.m3u8").exists()


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """Long enough for the manual's trims, and quick to encode."""
    path = tmp_path_factory.mktemp("talk") / "talk.mp4"
    media.ffmpeg(f"-f lavfi -i testsrc2=s=96x64:r=2:d=70 {media.X264}", path)
    with serving(path) as server:
        yield server.url


@pytest.mark.parametrize("name", [page.name for page in PAGES if "```http" in page.read_text()])
def test_each_request_that_a_page_shows_gets_the_reply_that_it_shows(name, service, talk):
    for video in service.json("GET", "/api/videos")["videos"]:
        service.call("DELETE", f"/api/videos/{video['id']}")
    video = service.finished(
        service.json("POST", "/api/videos", json={"url": f"{talk}/talk.mp4"})["id"]
    )
    requests.post(
        video["report_url"], json={"view": "a-first-view", "watched": [[0, 9]], "startup": 1}
    )
    for text, shown in of_language("http", name):
        service.work()
        text = text.replace("<id>", video["id"]).replace("https://example.com", talk)
        line, _, body = text.partition("\n")
        reply = service.call(*line.split(), json=json.loads(body) if body.strip() else None)
        assert reply.ok != bool(shown and shown.get("error")), reply.text
        if shown:
            assert_like(shown, reply.json())


def test_the_settings_page_has_every_setting_with_its_default():
    def default(field):
        return (
            f"{field.default:g}"
            if isinstance(field.default, float)
            else str(field.default if field.default is not None else "")
        )

    plain = {"redis_url": "REDIS_URL", "port": "PORT"}
    wanted = {
        plain.get(name, f"REELQ_{name.upper()}"): default(field)
        for name, field in Settings.model_fields.items()
    }
    rows = re.findall(
        r"^\| `(\w+)` \|(?: `(.*?)`)? \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE
    )
    assert dict(rows) == wanted


def test_the_profiles_page_has_every_profile_and_option():
    first_cells = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/profiles.md").read_text(), re.MULTILINE
    )
    assert set(re.findall(r"\w+", " ".join(first_cells))) == {
        *BUILT_IN,
        *Profile.model_json_schema()["properties"],
        "extends",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or re.search(
            f"^#+ {anchor.replace('-', ' ')}$", re.sub("[',.]", "", target.read_text()), re.I | re.M
        )
