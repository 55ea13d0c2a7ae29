"""Split text into words for search, and form plurals for messages."""

import itertools
import re
import unicodedata

# Ranges of code points that search ignores: Latin accents, Hebrew and Arabic vowel marks, and emoji
# variation selectors. Other scripts' marks, such as Devanagari's vowels, are part of the spelling,
# so they are not listed.
_MARKS = (
    (0x300, 0x370),
    (0x591, 0x5BE),
    (0x5BF, 0x5C8),
    (0x640, 0x641),
    (0x64B, 0x660),
    (0x670, 0x671),
    (0xFE00, 0xFE10),
)
_ACCENTS = dict.fromkeys(itertools.chain.from_iterable(itertools.starmap(range, _MARKS)))
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
# A search term with fewer bytes of UTF-8 than this matches only at the start of a word. Bytes are
# counted because two Latin letters (2 bytes) occur in almost any text, but one Chinese character (3
# bytes) does not.
_SHORT_BYTES = 3
_FIRST_EMOJI = "\u2600"
_COMPOUND = re.compile(r"[^\W\d_]+(?:[-'\u2019\u2010][^\W\d_]+)+")  # Such as Wi-Fi or O'Brien.
# The most parts that a hyphenated word such as Wi-Fi may have. Text with more parts is taken to be
# a title that uses hyphens for spaces.
_MOST_JOINED = 3


def of(text: str) -> list[str]:
    """The text's words, without case, accents or punctuation. Each emoji is a word."""

    def spaced(sign: str) -> str:
        kind = unicodedata.category(sign)
        if kind[0] in "LNM":  # A letter, a number or a mark.
            return sign
        return f" {sign} " if kind == "So" and sign >= _FIRST_EMOJI else " "

    plain = unicodedata.normalize("NFKD", text).casefold().translate(_ACCENTS | _PLAIN_LETTERS)
    return "".join(map(spaced, unicodedata.normalize("NFC", plain))).split()


def compounds(text: str) -> list[list[str]]:
    """Find the words that have a hyphen or apostrophe, and split each: Wi-Fi gives [wi, fi].

    Search needs these, because people also type such words without the punctuation.
    """
    found = map(of, _COMPOUND.findall(unicodedata.normalize("NFC", text)))
    return [parts for parts in found if len(parts) <= _MOST_JOINED]


def numbers_within(text: str) -> list[str]:
    """Find the numbers of one or two digits inside words, so that search can match them.

    Each is returned both with and without its leading zero: "E07" gives "07" and "7".
    """
    found = (n for word in of(text) for n in re.findall(r"(?<=\D)\d{1,2}(?!\d)", word))
    return [form for number in found for form in (number, number.lstrip("0")) if form]


def is_short(word: str) -> bool:
    """Whether a search term is so short that it matches only at the start of a word."""
    return len(word.encode()) < _SHORT_BYTES


def counted(number: int, noun: str) -> str:
    """A number and a noun in the singular or plural, for messages: "1 frame", "2 frames"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
