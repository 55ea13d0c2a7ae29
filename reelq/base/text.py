"""Decode users' text files, whatever their encoding, and hash strings."""

import hashlib

import charset_normalizer
import langcodes

from reelq.base.errors import BadInput

_WESTERN = "cp1252"
# The legacy Windows encodings to try for a text file that is not Unicode. A key is the code of the
# file's language or, for other languages, of the script that they are written in (such as "Cyrl").
_CODE_PAGES = {
    **dict.fromkeys(("cs", "sk", "pl", "hu", "sl", "hr", "bs", "ro", "sq"), ("cp1250",)),
    **dict.fromkeys(("tr", "az"), ("cp1254",)),
    **dict.fromkeys(("et", "lv", "lt"), ("cp1257",)),
    "sr": ("cp1251", "cp1250"),
    "vi": ("cp1258",),
    "zh": ("gb18030", "cp950"),
    "Hant": ("cp950",),
    "Cyrl": ("cp1251",),
    "Grek": ("cp1253",),
    "Hebr": ("cp1255",),
    "Arab": ("cp1256",),
    "Thai": ("cp874",),
    "Jpan": ("cp932",),
    "Kore": ("cp949",),
}


def decode(data: bytes, language: str = "und") -> str:
    """Decode a file as UTF-8, UTF-16, or a Windows code page for `language`, a BCP 47 tag."""
    tag = langcodes.Language.get(language).maximize()
    pages = _CODE_PAGES.get(tag.language or "") or _CODE_PAGES.get(tag.script or "", (_WESTERN,))
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", *pages]).best()
    if match is None:
        raise BadInput("not_text", "The file is not text that can be read. Save it as UTF-8.")
    return str(match)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
