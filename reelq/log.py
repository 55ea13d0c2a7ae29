"""Logs are lines of key=value on standard error. Lines from work on a video carry its id."""

import logging
import os
from contextlib import suppress
from typing import TextIO, cast

import structlog

from reelq.settings import settings

log = structlog.get_logger()


class _Stderr:
    """Standard error, with write errors ignored.

    If the log's disk is full, logging must not fail requests, such as one that deletes a video to
    free space.
    """

    def write(self, text: str) -> None:
        with suppress(OSError):
            os.write(2, text.encode(errors="replace"))

    def flush(self) -> None:
        """Do nothing, as writes are unbuffered."""


def configure() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings().log_level),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _Stderr())),
    )
    logging.basicConfig(level="WARNING", format='level=warning event="%(message)s"')
    logging.getLogger("urllib3").setLevel("ERROR")  # Its warnings quote whole URLs.
