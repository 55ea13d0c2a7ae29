"""Convert between languages' English names and the BCP 47 tags that players use."""

from functools import cache, lru_cache

import langcodes
from babel import Locale

UNKNOWN = "und"


def tag(code: str) -> str:
    """Convert a language code or English name ("fre", "French") to a BCP 47 tag ("fr").

    Players need such tags. Text that names no known language gives "und" (undetermined).
    """
    if langcodes.tag_is_valid(code := code.strip()):
        return langcodes.standardize_tag(code)
    return _tags_by_name().get(code.casefold(), UNKNOWN)


@cache
def _tags_by_name() -> dict[str, str]:
    """Map each language's English name, in lower case, to its BCP 47 tag.

    Both forms of a name are keys, such as "brazilian portuguese" and "portuguese (brazil)".
    """
    known = {code.replace("_", "-"): str(called) for code, called in Locale("en").languages.items()}
    names = ((each, code) for code, called in known.items() for each in (called, name(code)))
    return {
        each.casefold(): langcodes.standardize_tag(code)
        for each, code in names
        if langcodes.tag_is_valid(code)
    }


@lru_cache(1000)
def name(given: str) -> str:
    """The English name of a BCP 47 tag: pt-BR gives "Portuguese (Brazil)".

    Names are in English because the player's menus, which show them, are in English.
    """
    english, (language, *subtags) = Locale("en"), given.split("-")
    details = [english.territories.get(sub) or english.scripts.get(sub, sub) for sub in subtags]
    known = str(english.languages.get(language, language))
    return f"{known} ({', '.join(details)})" if details else known
