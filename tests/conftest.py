import os
import shutil
from functools import cache
from itertools import count
from unittest import mock

import imageio_ffmpeg
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.harness import marked, media, viewer
from tests.harness.inline import Inline, configured, forget_settings
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import redis_server
from tests.harness.service import Service, environment

USUAL = {"allow_hosts": "127.0.0.1", "backoff_seconds": 0.5}

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    meaning = "convert the marked clips and faulty recordings with a recent ffmpeg as well as with the system's"
    parser.addoption("--each-ffmpeg", action="store_true", help=meaning)


def pytest_assertrepr_compare(op, left, right):
    """Pytest's own diff of two media files takes long, and buries the rest of the report."""
    if op == "==" and isinstance(left, bytes) and isinstance(right, bytes) and left != right:
        at = next(n for n in count() if left[n : n + 1] != right[n : n + 1])
        return [
            f"{len(left)} and {len(right)} bytes differ from byte {at}",
            *(repr(side[at : at + 200]) for side in (left, right)),
        ]
    return None


def pytest_generate_tests(metafunc):
    if "service_of_each_ffmpeg" in metafunc.fixturenames:
        versions = ["system", "recent"] if metafunc.config.option.each_ffmpeg else ["system"]
        metafunc.parametrize("service_of_each_ffmpeg", versions, indirect=True, scope="module")


@pytest.fixture(scope="session", autouse=True)
def system_ffmpeg(tmp_path_factory):
    """Its path. Plain `ffmpeg` is then a recent static one, which starts in a tenth of the time."""
    found, folder = shutil.which("ffmpeg"), tmp_path_factory.mktemp("programs")
    (folder / "ffmpeg").symlink_to(imageio_ffmpeg.get_ffmpeg_exe())
    with mock.patch.dict(os.environ, PATH=f"{folder}{os.pathsep}{os.environ['PATH']}"):
        yield found


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """One second of picture and sound."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    media.ffmpeg(f"{media.pattern()} {media.tone()} {media.X264}", path)
    return path


@pytest.fixture(scope="session")
def marked_clip(tmp_path_factory):
    """Fourteen seconds make three chunks."""

    @cache
    def make(kind="ntsc", seconds=14, width=320):
        return marked.make(tmp_path_factory.mktemp(kind), kind, seconds, width)

    return make


@pytest.fixture(scope="module")
def rigged(tmp_path_factory):
    return RiggedFfmpeg(tmp_path_factory.mktemp("rigged"))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Inline(tmp_path_factory.mktemp("service"), **USUAL) as running:
        yield running


@pytest.fixture(scope="module")
def real_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), **USUAL) as running:
        yield running


@pytest.fixture(scope="module")
def service_of_each_ffmpeg(request, tmp_path_factory, system_ffmpeg):
    program = system_ffmpeg if request.param == "system" else "ffmpeg"
    with Inline(tmp_path_factory.mktemp("service"), ffmpeg=program) as running:
        yield running


@pytest.fixture
def configure(tmp_path):
    """Give the code in this process its settings."""

    def apply(**values):
        os.environ.update(environment(data=tmp_path / "data", **values))
        forget_settings()

    with configured(environment(data=tmp_path / "data")):
        yield apply


@pytest.fixture
def empty_redis(configure, tmp_path):
    with redis_server(tmp_path) as url:
        configure(REDIS_URL=url, log_level="error")
        yield


@pytest.fixture(scope="module")
def browser():
    with viewer.chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with viewer.watched_page(browser) as page:
        yield page


@pytest.fixture
def phone(browser):
    screen = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
    with viewer.watched_page(browser, **screen) as page:
        yield page
