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


# The command and log of the last program that this process ran. The job runner attaches them to the
# events that it records for a video. Each job runs in its own process, so the entry cannot come
# from another job.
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
    """Run a program until it exits, and return the end of what it wrote to stderr.

    `on_line` gets each line of stdout, and returns true if that line shows progress.

    Set `is_ffmpeg` for ffmpeg and ffprobe. It has two effects. First, the program is killed as
    stalled if it shows no progress and uses no CPU. Second, it runs with SIGTERM and SIGINT
    blocked, and this function kills it if either is sent to it. An ffmpeg that handled the signal
    itself could log the same errors as for a damaged file, and the upload would be reported as
    damaged.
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
    if "No space left on device" in text:
        # The log is checked even on success, as ffmpeg 5 may exit with 0 when the disk is full.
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
    """Call `on_line` with each line of the child's stdout, until the child closes its stdout.

    `on_line` returns true if the line shows progress. Raise `Crash` if the child shows no progress
    and uses no CPU for `stall` seconds.
    """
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
    """Raise `Crash` for a child program that got SIGTERM or SIGINT, after waiting a second.

    In a deploy, this process gets SIGTERM at about the same time as its child. The wait lets that
    signal interrupt us first, so that the job is queued again instead of counting as failed.
    """
    time.sleep(1)
    raise Crash("encoder_killed", f"{program} was told to stop.")


def wants_a_core(pid: int) -> bool:
    """Whether any thread of the process is running or waiting for a CPU core.

    On a busy machine, a low-priority program may get no CPU for a long time. It differs from a hung
    program in that it is waiting for a core.
    """
    for thread in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            if thread.read_bytes().rpartition(b") ")[2].startswith(b"R"):
                return True
    return False
