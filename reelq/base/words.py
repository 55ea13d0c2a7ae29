"""How search reads a text: without case, accents or punctuation."""

import unicodedata

# Other scripts' marks, such as Devanagari's vowels, are not accents, and stay.
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_SHORT_BYTES = 3  # Two Latin letters are found within almost anything; one Chinese sign is not.


def of(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_ACCENTS | _PLAIN_LETTERS)
    signs = unicodedata.normalize("NFC", plain)
    return "".join(s if unicodedata.category(s)[0] in "LNM" else " " for s in signs).split()


def is_short(word: str) -> bool:
    """A short word must begin one of a video's. Any other may be anywhere within one."""
    return len(word.encode()) < _SHORT_BYTES
