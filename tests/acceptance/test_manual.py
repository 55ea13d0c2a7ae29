"""The manual says what the code does."""

import json
import re
import shutil
import subprocess

import pytest

from reelq.planning.catalog import BUILT_IN
from reelq.planning.profile import Profile
from reelq.settings import Settings
from tests.harness.service import BIN, ROOT, Service

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_readmes_commands_work_in_a_folder_with_a_space(tmp_path_factory, clip):
    tmp_path = tmp_path_factory.mktemp("My videos")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    runnable = [block for block in blocks if "scripts/" not in block]
    assert len(runnable) == 3
    shutil.copy(clip, tmp_path / "clip.mp4")
    (tmp_path / ".venv").symlink_to(BIN.parent)
    service = Service(tmp_path, workers=0, data=tmp_path / "reelq-data")
    with service:
        (tmp_path / "reelq-data/token").write_text(service.env["REELQ_TOKEN"])

        def run(block):
            script = block.replace(":8000", f":{service.port}").replace(
                "worker.Worker", "worker.Worker --burst"
            )
            return subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=service.env)

        uploaded, *_ = map(run, runnable)
        assert service.get(json.loads(uploaded)["id"])["state"] == "finished"
    assert (tmp_path / "out/clip/master.m3u8").exists()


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
            f"^#+ {anchor.replace('-', ' ')}$", re.sub("[',]", "", target.read_text()), re.I | re.M
        )
