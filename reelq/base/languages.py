"""Languages as people name them."""

from functools import lru_cache

from babel import Locale


@lru_cache(1000)
def name(tag: str) -> str:
    """In English, as the player's menus are: pt-BR is "Portuguese (Brazil)"."""
    english, (language, *subtags) = Locale("en"), tag.split("-")
    details = [english.territories.get(sub) or english.scripts.get(sub, sub) for sub in subtags]
    known = str(english.languages.get(language, language))
    return f"{known} ({', '.join(details)})" if details else known
