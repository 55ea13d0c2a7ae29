"""Languages, as players tag them and as people name them."""

from functools import cache, lru_cache

import langcodes
from babel import Locale

UNKNOWN = "und"


def tag(code: str) -> str:
    """The BCP 47 tag that players want, also for a three-letter code or a name such as French."""
    if langcodes.tag_is_valid(code := code.strip()):
        return langcodes.standardize_tag(code)
    return _tags_by_name().get(code.casefold(), UNKNOWN)


@cache
def _tags_by_name() -> dict[str, str]:
    """Tags by casefolded name, both as "Brazilian Portuguese" and as "Portuguese (Brazil)"."""
    known = {code.replace("_", "-"): str(called) for code, called in Locale("en").languages.items()}
    names = ((each, code) for code, called in known.items() for each in (called, name(code)))
    return {
        each.casefold(): langcodes.standardize_tag(code)
        for each, code in names
        if langcodes.tag_is_valid(code)
    }


@lru_cache(1000)
def name(given: str) -> str:
    """A tag's name in English, as the player's menus are: pt-BR is "Portuguese (Brazil)"."""
    english, (language, *subtags) = Locale("en"), given.split("-")
    details = [english.territories.get(sub) or english.scripts.get(sub, sub) for sub in subtags]
    known = str(english.languages.get(language, language))
    return f"{known} ({', '.join(details)})" if details else known
