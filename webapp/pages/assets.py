"""Static files, compressed once. Their URLs are versioned, so browsers cache them for a year."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request

from webapp.playback.playlists import Text
from webapp.playback.replies import YEAR, respond

FOLDER = Path(__file__).parents[1] / "static"


@cache
def _files() -> dict[str, Path]:
    paths = sorted(path for path in FOLDER.rglob("*") if path.is_file())
    return {path.relative_to(FOLDER).as_posix(): path for path in paths}


@cache
def _version() -> str:
    """One hash of all static files, which serves as a cache buster.

    The hash goes in the path of each file's URL, not in the query, so that scripts' relative
    imports inherit it.
    """
    return hashlib.sha256(b"".join(map(Path.read_bytes, _files().values()))).hexdigest()[:10]


@cache
def _text(filename: str) -> Text:
    return Text.of(filename, _files()[filename].read_bytes())


def _serve(version: str, filename: str) -> Response:
    if filename not in _files():
        abort(404)
    # During a rolling upgrade, a page from one release may request a static file from a process
    # that runs another release. That process can only send its own version of the file, which must
    # not be cached under the URL of the version that was requested.
    seconds = YEAR if version == _version() else 0
    return respond(_text(filename).reply(request.headers.get("Accept-Encoding", ""), seconds, None))


def _add_version(endpoint: str, values: dict[str, Any]) -> None:
    if endpoint == "static":
        values["version"] = _version()
        if values["filename"] == "favicon.ico":  # rq-dashboard's pages link to favicon.ico.
            values["filename"] = "icon.svg"


def register(app: Flask) -> None:
    app.add_url_rule("/static/<version>/<path:filename>", "static", _serve)
    app.url_defaults(_add_version)
