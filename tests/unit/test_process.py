"""Telling a program that has failed from one that was stopped, or only waits for a core."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from reelq.base.errors import Crash
from reelq.media import process
from tests.harness.servers import running
from tests.harness.service import is_alive, until


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_program_wants_a_core_while_any_of_its_threads_can_run():
    spinning = (
        "import threading; threading.Thread(target=lambda: [0 for _ in iter(int, 1) if _]).start()"
    )
    with running([sys.executable, "-c", spinning]) as busy, running(["sleep", "600"]) as idle:
        until(lambda: not process.wants_a_core(idle.pid))
        until(lambda: all(process.wants_a_core(busy.pid) for _ in range(1000)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_ffmpeg_is_not_taken_for_a_damaged_file(configure, tmp_path, number):
    """Its input is a pipe that nobody writes to, so the signal comes while it opens that."""
    os.mkfifo(source := tmp_path / "source")

    def interrupt():
        with source.open("wb"):
            [ffmpeg] = (
                child for child in psutil.Process().children() if str(source) in child.cmdline()
            )
            ffmpeg.send_signal(number)
            until(lambda: not is_alive(ffmpeg))

    with ThreadPoolExecutor() as threads:
        threads.submit(interrupt)
        with pytest.raises(Crash) as raised:
            process.run(["ffmpeg", "-i", source, "-f", "null", "-"])
    assert raised.value.code == "encoder_killed"
