"""Run child programs such as ffmpeg, with limits on memory and stalls, and leave none behind."""

import ctypes
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from reelq.base.errors import Crash, DiskFull, Outage
from reelq.log import log
from reelq.settings import settings

LOG_BYTES = 64_000
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_niceness = 10
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Run(NamedTuple):
    command: str
    log: str


# What this process last ran, for the video's timeline. Each step has a process of its own.
history: deque[Run] = deque(maxlen=1)


class ProgramFailed(Crash):
    """The program exited with an error. A program that was killed raises a plain `Crash`."""

    def __init__(self, program: str, log: str) -> None:
        super().__init__("encoder_failed", f"{program} stopped with an error.")
        self.log = log

    @property
    def last_line(self) -> str:
        """The last line of the log. For a Python program, this is the exception."""
        return self.log.strip().rpartition("\n")[2][:300]


def die_with_parent(signum: int = signal.SIGKILL) -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signum)


def set_niceness(niceness: int) -> None:
    """Set the niceness of the programs that this process starts from now on."""
    global _niceness
    _niceness = niceness


def cpu_seconds() -> float:
    """The CPU time used by this process's finished children."""
    return os.times().children_user + os.times().children_system


def _confine(*, holds_signals: bool) -> None:
    """Limit the child process. This runs after the fork, just before the program starts."""
    if holds_signals:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    die_with_parent()
    os.nice(_niceness)
    with suppress(ValueError):  # a lower limit is already in force
        resource.setrlimit(resource.RLIMIT_DATA, (settings().max_memory_bytes,) * 2)


def run(
    command: Sequence[str | Path],
    on_line: Callable[[bytes], object] = lambda line: None,
    *,
    environment: Mapping[str, str] | None = None,
    is_ffmpeg: bool = True,
) -> str:
    """Run a program until it exits, and return the last part of its log.

    `on_line` gets each line of output, and returns true if that line shows progress.

    Two things apply only to ffmpeg and ffprobe. They are killed as stalled if they show no progress
    and use no CPU. And they run with SIGTERM blocked, and are killed when one is pending, because
    an ffmpeg that handles the signal may end with the same errors as for a damaged file.
    """
    pasteable = shlex.join(map(str, command))
    program = Path(command[0]).name
    log.debug("run", command=pasteable)
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment or {k: os.environ[k] for k in _PASSED_ON if k in os.environ},
                preexec_fn=partial(_confine, holds_signals=is_ffmpeg),
            )
        except FileNotFoundError:
            raise Outage("program_missing", f"{program} is not installed.") from None
        try:
            with process:
                try:
                    _follow(process, on_line, settings().stall_seconds if is_ffmpeg else None)
                    process.wait()
                finally:
                    process.kill()
        finally:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - LOG_BYTES))
            text = errors.read().decode(errors="replace")
            history.append(Run(pasteable, text))
    if process.returncode == -signal.SIGTERM:
        _told_to_stop(program)
    if "No space left on device" in text:  # ffmpeg 5 may still exit with 0
        raise DiskFull
    if process.returncode < 0:
        raise Crash("encoder_killed", f"{program} died ({signal.strsignal(-process.returncode)}).")
    if "Cannot allocate memory" in text:
        raise Crash("out_of_memory", f"{program} ran out of memory; see REELQ_MAX_MEMORY_BYTES.")
    if process.returncode:
        raise ProgramFailed(program, text)
    return text


def _follow(
    process: "subprocess.Popen[bytes]", on_line: Callable[[bytes], object], stall: float | None
) -> None:
    """Pass on each line of output. Raise after `stall` seconds with no progress or CPU use."""
    assert process.stdout
    watched, rest = psutil.Process(process.pid), b""
    used, alive_at = 0.0, time.monotonic()
    while True:
        if select.select([process.stdout], [], [], 0.5)[0]:
            if not (data := os.read(process.stdout.fileno(), 2**16)):
                return
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                if on_line(line):
                    alive_at = time.monotonic()
        if _has_a_stop_signal_waiting(process.pid):
            _told_to_stop("The encoder")
        if (total := sum(watched.cpu_times()[:2])) > used + 0.025:
            used, alive_at = total, time.monotonic()
        elif stall and time.monotonic() - alive_at > stall:
            if not wants_a_core(process.pid):
                raise Crash("stalled", f"The encoder did nothing for {stall:g} seconds.")
            alive_at = time.monotonic()


def _has_a_stop_signal_waiting(pid: int) -> bool:
    """Whether SIGTERM or SIGINT is pending for the process.

    Only Linux reports this. Elsewhere, a program that blocks these signals runs to its end.
    """
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        pending = int(status.partition(b"ShdPnd:\t")[2][:16] or b"0", 16)
        return any(pending >> (number - 1) & 1 for number in _STOP_SIGNALS)
    return False


def _told_to_stop(program: str) -> NoReturn:
    """Raise `Crash` for a program that got a stop signal, after waiting a second.

    In a deploy every process gets SIGTERM. The wait lets this process's own signal arrive first,
    which hands the step back without counting a failed attempt.
    """
    time.sleep(1)
    raise Crash("encoder_killed", f"{program} was told to stop.")


def wants_a_core(pid: int) -> bool:
    """Whether any thread of the process is runnable.

    On a busy machine, a program with a high niceness may get no CPU for long without being stalled.
    """
    for thread in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            if thread.read_bytes().rpartition(b") ")[2].startswith(b"R"):
                return True
    return False
