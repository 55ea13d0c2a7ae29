"""Telling a program that is stalled from one that only waits for a core."""

import sys

import pytest

from reelq.media import process
from tests.harness.servers import running
from tests.harness.service import until


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_program_wants_a_core_while_any_of_its_threads_can_run():
    spinning = (
        "import threading; threading.Thread(target=lambda: [0 for _ in iter(int, 1) if _]).start()"
    )
    with running([sys.executable, "-c", spinning]) as busy, running(["sleep", "600"]) as idle:
        until(lambda: not process.wants_a_core(idle.pid))
        until(lambda: all(process.wants_a_core(busy.pid) for _ in range(1000)))
