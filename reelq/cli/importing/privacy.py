"""Decide whether a CSV row is private. Never guess, as a wrong guess could publish a video."""

from collections.abc import Iterable

from reelq.base.errors import BadInput

# The cell values that mean yes and no. They come in many languages, because a spreadsheet saves
# TRUE and FALSE in the language of its user.
_YES = (
    "true t yes y on 1 1.0 1.00 1,0 1,00 x ✓ ✔ ☑ ✅ ja j oui si sí sì sim tak да wahr vrai "
    "verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz истина"
)
_NO = (
    "false f no n off 0 0.0 0.00 0,0 0,00 ☐ nein nee nej nei non não nie нет falsch faux "
    "falso onwaar falskt usann falsk epätosi fałsz nepravda hamis ложь"
)
# Maps a yes-or-no cell's text to True for yes. An empty cell means no, like an unticked checkbox.
_TICKED = dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)
_NAMED = {"private": True, "privat": True, "public": False}
_MEANS_PRIVATE = {
    "private": _TICKED | _NAMED,
    "public": {word: not ticked for word, ticked in _TICKED.items()} | _NAMED,
    "visibility": _NAMED,
}
ROLES = _MEANS_PRIVATE.keys()


def is_private(cells: Iterable[tuple[str, str]]) -> bool:
    """Whether a CSV row says that its video is private. Raises if its columns disagree.

    `cells` has a pair for each column: what the column means (such as "private", "public" or
    "visibility"), and the row's value in it.
    """
    answers = {_answer(role, value) for role, value in cells if role in ROLES}
    if len(answers) > 1:
        raise BadInput("invalid_csv", "its columns disagree on whether it is private")
    return True in answers


def _answer(role: str, value: str) -> bool:
    answer = _MEANS_PRIVATE[role].get(value.lower())
    if answer is None:
        choices = "private or public" if role == "visibility" else "yes or no"
        raise BadInput("invalid_csv", f"{role} is {value!r:.40}, which is unclear; write {choices}")
    return answer
