"""Users' text files."""

import charset_normalizer

from reelq.base.errors import BadInput


def decode(data: bytes) -> str:
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise BadInput("not_text", "The file is not text that can be read. Save it as UTF-8.")
    return str(match)
