"""Content types of what reelq serves and delivers."""

import mimetypes
from pathlib import PurePosixPath

_TYPES = {
    ".m3u8": "application/vnd.apple.mpegurl",
    ".mpd": "application/dash+xml",
    ".m4s": "video/iso.segment",
    ".m4a": "audio/mp4",
    ".flv": "video/x-flv",
    ".webm": "video/webm",
    ".ts": "video/mp2t",
    ".ogg": "video/ogg",
    ".ogv": "video/ogg",
    ".oga": "audio/ogg",
    ".m4v": "video/mp4",
    ".3gp": "video/3gpp",
    ".mkv": "video/x-matroska",
    ".wmv": "video/x-ms-wmv",
    ".vtt": "text/vtt",
}


def content_type(name: str) -> str:
    known = _TYPES.get(PurePosixPath(name).suffix) or mimetypes.guess_type(name)[0]
    return known or "application/octet-stream"
