"""Languages, as players tag them and as people name them."""

from functools import lru_cache

import langcodes
from babel import Locale

UNKNOWN = "und"


def tag(code: str) -> str:
    """The BCP 47 tag that players want, also for a container's three-letter code."""
    return langcodes.standardize_tag(code) if langcodes.tag_is_valid(code) else UNKNOWN


@lru_cache(1000)
def name(given: str) -> str:
    """In English, as the player's menus are: pt-BR is "Portuguese (Brazil)"."""
    english, (language, *subtags) = Locale("en"), given.split("-")
    details = [english.territories.get(sub) or english.scripts.get(sub, sub) for sub in subtags]
    known = str(english.languages.get(language, language))
    return f"{known} ({', '.join(details)})" if details else known
