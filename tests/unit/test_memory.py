"""Encoders on one machine share its memory."""

import subprocess
import sys

import pytest

from jobs.runtime import memory
from reelq.base.errors import Later
from tests.harness import plans

HOLD = "from jobs.runtime import memory\nwith memory.reserved({}):\n print(flush=True); input()"


def test_a_small_dyno_gets_fewer_threads(configure):
    plan = plans.plan(plans.profile("web"), size=(1920, 1080))
    configure(DYNO_RAM=512)
    assert memory.threads_that_fit(plan, 4) == 1
    configure(DYNO_RAM=1024)
    assert memory.threads_that_fit(plan, 4) == 4


def test_an_encoder_waits_for_room_and_gets_it_when_another_is_killed(configure, monkeypatch):
    configure(DYNO_RAM=1024)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD.format(500)], **pipes) as other:
        other.stdout.readline()
        monkeypatch.setattr(memory.time, "sleep", lambda _: other.kill())
        with memory.reserved(200):
            assert other.poll() is None
        with memory.reserved(500):
            assert other.wait() == -9


def test_a_step_that_has_waited_long_goes_back_to_the_queue(configure, monkeypatch):
    configure(DYNO_RAM=1024)
    monkeypatch.setattr(memory, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(memory, "_takes", lambda *_: False)
    with pytest.raises(Later), memory.reserved(100):
        pass
