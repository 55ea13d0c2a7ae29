"""Run a custom step: a Python function that the operator lists under `steps` in a profile.

This module is the subprocess that calls the function. `Job` is the function's argument.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Job:
    video_id: str
    metadata: dict[str, Any]
    source: Path  # The video's original file. The custom step must not change it.
    # The part of the source that the encoded files show: its start and end times, in seconds.
    trim: tuple[float, float | None]
    # The encoded files by name, such as "video.mp4". The custom step must not change them.
    outputs: dict[str, Path]
    results: Path  # A folder. Files that the custom step writes there are published with the video.
    # The custom step calls this to report how much of its work is done, from 0 to 1.
    progress: Callable[[float], None]


def main(call: dict[str, Any]) -> None:
    reports = os.dup(1)
    # The parent process reads progress reports from the original stdout, so send whatever the
    # operator's function prints to stderr.
    os.dup2(2, 1)

    def progress(share: float) -> None:
        os.write(reports, b"%f\n" % min(max(share, 0), 1))

    sys.path.insert(0, call["folder"])
    module, _, name = call["function"].partition(":")
    job = Job(
        video_id=call["video_id"],
        metadata=call["metadata"],
        source=Path(call["source"]),
        trim=(call["trim"][0], call["trim"][1]),
        outputs={name: Path(path) for name, path in call["outputs"].items()},
        results=Path(call["results"]),
        progress=progress,
    )
    getattr(importlib.import_module(module), name)(job)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
