"""What an operator's own step is given, and the process that calls it."""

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
    source: Path  # read only
    trim: tuple[float, float | None]  # the seconds of the source that the outputs show
    outputs: dict[str, Path]  # read only, by name, such as "video.mp4"
    results: Path  # files written here are published with the video
    progress: Callable[[float], None]  # from 0 to 1


def main(call: dict[str, Any]) -> None:
    reports = os.dup(1)
    os.dup2(2, 1)  # stdout carries progress reports, so the step's prints go to stderr.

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
